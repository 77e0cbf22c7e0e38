"""A quick share of what random_kernels.py checks, and the limits on the optimizer's effort."""

import numpy as np
import pytest

import lamina
from examples.loops.kernels import KERNELS
from lamina.passes.loops.automatic import effort
from lamina.passes.remarks import heard_by
from tests.passes.loops.automatic.random_kernels import check, check_example, run, unoptimized


@pytest.mark.parametrize("seed", range(6))
def test_a_random_kernel_keeps_every_bit(seed):
    check(seed)


@pytest.mark.parametrize("name", KERNELS)
def test_an_example_keeps_its_results_at_any_size_and_on_any_threads(name):
    kernel = KERNELS[name]
    small = [] if kernel.fixed else [kernel.small(first) for first in (0, 1, 7, 23)]
    check_example(kernel, False, [*small, kernel.medium])


@pytest.mark.parametrize("name", ["atax", "lu", "seidel_2d"])
def test_strict_fp_keeps_every_bit_of_an_example(name):
    check_example(KERNELS[name], True, [KERNELS[name].small(first) for first in (1, 50)])


def remarks_on(text):
    remarks = []
    with heard_by(lambda severity, op, text: remarks.append(text)):
        return lamina.compile(text), remarks


@pytest.mark.parametrize(
    ("limit", "count", "reason"),
    [("_ALLOWANCE", 150, "the function would take too long"), ("_MAX_ISL_OPERATIONS", 20_000, "its analysis would")],
)
def test_loops_stay_as_written_when_the_effort_runs_out_halfway(limit, count, reason, monkeypatch):
    monkeypatch.setattr(effort, limit, count)
    kernel = KERNELS["gemm"]
    text, arguments = f"// {limit}\n{kernel.path.read_text()}", kernel.arguments(*kernel.small(20))
    program, remarks = remarks_on(text)
    assert any(remark.startswith(f"not optimized: {reason}") for remark in remarks)
    np.testing.assert_allclose(run(program, arguments)[0], run(unoptimized(text), arguments)[0], rtol=1e-12)


def test_only_the_inner_loops_of_a_deep_nest_are_optimized():
    loops = "".join(f"affine.for %i{depth} = 0 to 2 {{\n" for depth in range(12))
    body = """%v = affine.load %x[%i11] : memref<2xi32>
              %w = arith.addi %v, %a : i32
              affine.store %w, %x[%i11] : memref<2xi32>"""
    program, remarks = remarks_on(f"func.func @f(%x: memref<2xi32>, %a: i32) {{\n{loops}{body}{'}' * 12} return }}")
    assert remarks.count("not optimized: it is more than 10 loops deep") == 2
    assert run(program, [np.zeros(2, np.int32), 1])[0].tolist() == [2048, 2048]
