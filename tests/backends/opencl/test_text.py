"""What the source of a kernel looks like."""

import numpy as np
import pytest

import lamina
from tests.backends.opencl.kernels import run, source

pytestmark = pytest.mark.opencl


def test_users_names_are_safe():
    names = ["kernel", "float4", "half", "max", "vload4", "M_PI", "NAN", "get_local_id", "size_t", "barrier", "t1", "_"]
    parameters = ", ".join(f"{name}_in: f32[N]" if name in ("max", "_") else f"{name}: f32[N]" for name in names)
    total = " + ".join(part.partition(":")[0] + "[int]" for part in parameters.split(", "))
    program = lamina.compile(
        f"pipeline dot({parameters}) -> (step: f32[N]) {{ step[int] = {total} }}", target="opencl:gpu"
    )
    assert program(*[np.float32([1, 2, 3, 4, 5])] * len(names)).tolist() == [12, 24, 36, 48, 60]


def test_a_long_chain_nests_no_deeper_than_a_short_one():
    steps = [f"%{k + 1} = arith.{('subi', 'muli')[k % 2]} %x, %{k} : i32" for k in range(1500)]
    kernel = "\n".join([
        "gpu.func @k(%m: memref<?xi32>) kernel {",
        "%i = gpu.global_id x",
        *(f"%{name} = memref.load %m[%i] : memref<?xi32>" for name in ("x", 0)),
        *steps,
        "memref.store %1500, %m[%i] : memref<?xi32>\ngpu.return\n}",
    ])  # fmt: skip
    wanted = x = np.array([3, -77777], np.int32)
    for k in range(1500):
        wanted = x * wanted if k % 2 else x - wanted
    assert max(map(len, source(kernel).splitlines())) <= 120
    assert run(kernel, 2, x)[0].tolist() == wanted.tolist()


@pytest.mark.parametrize(
    ("line", "limits", "complaint"),
    [
        (
            "%old = memref.atomic_rmw maxs %v, %m[%i] : (i64, memref<?xi64>) -> i64",
            {"has_wide_atomics": False},
            "64 bits",
        ),
        ("memref.copy %m, %m : memref<?xi64> to memref<?xi64>", {}, "`memref.copy` cannot run"),
    ],
)
def test_a_refusal_names_its_place(line, limits, complaint):
    kernel = f"gpu.func @k(%m: memref<?xi64>, %v: i64, %i: index) kernel {{\n{line}\ngpu.return\n}}"
    with pytest.raises(lamina.Error, match=f"(?s){complaint}.*in.mlir:3"):
        source(kernel, **limits)
