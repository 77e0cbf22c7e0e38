"""The NEON rules give exact results, under QEMU. The programs that test x86's rules serve here too."""

import numpy as np
import pytest

import lamina
from lamina.scalars import Element
from tests.c.linked import ARM, ARM_WITH_DOT_PRODUCTS, Linked
from tests.c.sweep import check_example
from tests.passes.llvm.x86 import test_lookups, test_packs
from tests.passes.tensor import test_quantized_kernels as networks
from tests.passes.tensor.quantized_networks import Layers, integers
from tests.passes.tensor.test_awkward_networks import source

pytestmark = pytest.mark.c
RANDOM = np.random.default_rng(0)
WITH_MIXED_SIGNS = ARM._replace(target=f"{ARM.target}:neoverse-v1", emulator=ARM.emulator.replace("cortex-a53", "max"))


@pytest.fixture
def check(tmp_path):
    def run(parameters, arguments, stages):
        outputs = ", ".join(f"out{number}: {declared}" for number, (declared, _, _) in enumerate(stages))
        body = "\n".join(f"out{number}[x] = {value}" for number, (_, value, _) in enumerate(stages))
        results = Linked(f"pipeline p({parameters}) -> ({outputs}) {{\n{body}\n}}", ARM, tmp_path)(**arguments)
        for found, (_, value, wanted) in zip(results if stages[1:] else [results], stages, strict=True):
            np.testing.assert_array_equal(found, wanted, value, strict=True)

    return run


def test_conversions_saturate(check):
    test_packs.test_conversions_saturate(check)


@pytest.mark.parametrize("element", ["u8", "i16", "f32"])
def test_every_entry_of_a_table_is_found(check, element):
    test_lookups.test_every_entry_is_found(check, element)


def test_quotients_fixed_point_products_and_clamps(check):
    s = np.arange(-32768, 32768).astype(np.int16)
    w = np.concatenate([[-(2**31), 2**31 - 1], integers(RANDOM, Element.i32, len(s) - 2)]).astype(np.int32)
    names = {
        "s": s.astype(int),
        "t": np.roll(s, 7).astype(int),
        "w": w.astype(int),
        "u": w.astype(np.uint32).astype(int),
    }
    names["clamp"], values = np.clip, []
    for d in (3, 7, 25, 1000):
        values += f"(s & 4095) // {d}", f"(s & 32767) // {d}", f"((s & 65535) * 3) // {d * 3}", f"(w >> 12) // {d * 9}"
    values += "s * t >> 15", "s * s + 16384 >> 15", "s * 77 + 128 >> 8", "s * 30001 + 65536 >> 17", "s * -5 >> 20"
    values += (
        "w * 1234567891 + 2**45 >> 46",
        "w * 99991 >> 33",
        "clamp(w, -9, 999)",
        "clamp(u, 0, 40)",
        "clamp(s, 7, 99)",
    )
    stages = []
    for value in values:
        indexed = "".join(f"{c}[x]" if c in "stwu" else c for c in value)
        stages.append(("i16[N]", indexed, eval(value, names).clip(-32768, 32767).astype(np.int16)))
    arguments = {"s": s, "t": np.roll(s, 7), "w": w, "u": w.astype(np.uint32)}
    check("s: i16[N], t: i16[N], w: i32[N], u: u32[N]", arguments, stages)


def test_sums_across_lanes(tmp_path):
    text = """pipeline p(a: u8[N], b: i16[N]) -> (x: i64, y: i64) {
      x = sum(a[k] for k in range(N))
      y = sum(b[k] for k in range(N))
    }"""
    a, b = np.full(70001, 255, np.uint8), np.full(70001, -32768, np.int16)
    assert Linked(text, ARM, tmp_path)(a, b) == (70001 * 255, 70001 * -32768)


@pytest.mark.parametrize("name", ["gray", "box", "unsharp"])
def test_examples(name, tmp_path):
    check_example(name, ARM, tmp_path, [(0, 5), (3, 33), (20, 131)])


@pytest.mark.parametrize("machine", [ARM, ARM_WITH_DOT_PRODUCTS, WITH_MIXED_SIGNS], ids=["smlal", "sdot", "usdot"])
def test_quantized_layers_have_the_same_bits(machine, tmp_path):
    shape, element = (1, 7, 9, 24), Element.u8
    text = source(
        lambda build, x: networks.separable(Layers(build, fixed_point=machine is ARM), x), shape, element=element
    )
    (path := tmp_path / "net.mlir").write_text(text)
    image = integers(RANDOM, element, shape)
    np.testing.assert_array_equal(Linked(path, machine, tmp_path)(image), lamina.load(path, target="reference")(image))
