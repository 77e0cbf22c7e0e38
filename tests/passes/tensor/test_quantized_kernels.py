"""Quantized networks give the same bits on `reference` and on every target, whatever the algorithm."""

import re

import numpy as np
import pytest

import lamina
from lamina import api, compiler
from lamina.dialects.tensor import dims, layers, quantized
from lamina.scalars import F32
from tests.passes.tensor.quantized_networks import I8, I16, I32, U8, U16, Layers, has_same_bits
from tests.passes.tensor.random_quantized import check
from tests.passes.tensor.test_awkward_networks import at_image_level, source
from tests.programs.support import COMPILED_TARGETS

N, H, W = map(dims.size, "NHW")
TARGETS = [name for name in COMPILED_TARGETS if name in ("cpu", "cpu:haswell")]


def residual(q, x):
    x = q.build.add(quantized.Quantize(U8), x, q.build.constant(40, F32), q.build.constant(120, U8))
    x = q.rounded(U8, q.conv(x, 32, 3, stride=2), relu=True)
    x = q.build.add(layers.Pool((2, 2), (1, 1), ((1, 1), (1, 1)), (3, 3), "max"), x)
    x = q.rounded(U8, q.conv(x, 32, 3), x, relu=True)
    sums, _ = q.dense(q.build.add(layers.Reduce("mean", (1, 2)), x), 10)
    return q.build.add(quantized.Dequantize(), sums, q.build.constant(0, I32), q.build.constant(1e-3, F32))


def separable(q, x):
    y = q.rounded(U8, q.conv(x, 48, 1), relu=True)
    y = q.rounded(U8, q.conv(y, 48, 3, groups=48))
    return q.rounded(U8, q.conv(y, 24, 1), x)


def gated(q, x):
    table = q.build.constant(np.cumsum(q.random.integers(0, 300, 65)) - 5000, I32)
    y = q.build.add(quantized.Lookup(-16384, 9), q.rounded(I16, q.conv(x, 16, 5, stride=2, groups=16)), table)
    y = q.build.add(layers.Convert(I16), y)
    gate = q.rounded(U8, q.dense(q.build.add(layers.Reduce("mean", (1, 2)), y), 16))
    gate = q.build.add(quantized.Lookup(), gate, q.build.constant(q.random.permutation(256), U8))
    product = q.build.map("mul", *(q.build.add(layers.Convert(I32), each) for each in (y, gate)))
    return q.rounded(U16, (product, 2e6))


def awkward(q, x):
    x = q.rounded(U16, q.conv(x, 10, 2, groups=2, dilation=2, weights=I16))
    return q.rounded(I8, q.conv(x, 7, 3, padding=0))


def tiled(q, x):
    return q.rounded(U8, q.conv(q.rounded(I8, q.conv(x, 64, 3), relu=True), 64, 3), x)


NETWORKS = {tiled: (U8, 64), residual: (F32, 3), separable: (U8, 24), gated: (I16, 16), awkward: (I8, 6)}


@pytest.mark.parametrize("write", [separable, tiled])
def test_one_compile_has_the_same_bits_at_every_size(write):
    element, channels = NETWORKS[write]
    shapes = [(*pixels, channels) for pixels in [(1, 4, 3), (0, 9, 9), (3, 6, 10), (2, 37, 50)]]
    assert has_same_bits(write, (N, H, W, channels), element, ["cpu"], shapes)


@pytest.mark.parametrize("write", NETWORKS)
def test_each_cpu_has_the_same_bits(write):
    element, channels = NETWORKS[write]
    assert has_same_bits(write, (1, 28, 32, channels), element, TARGETS, seed=1, fixed_point=write is awkward)


@pytest.mark.parametrize(("seed", "target"), list(enumerate(COMPILED_TARGETS)))
def test_random_networks(seed, target):
    assert check(seed, [target])


@pytest.mark.opencl
@pytest.mark.parametrize(("write", "target"), [(residual, "opencl"), (gated, "opencl:gpu")])
def test_opencl_has_the_same_bits(write, target):
    element, channels = NETWORKS[write]
    assert has_same_bits(write, (1, 9, 7, channels), element, [target], seed=1)


@pytest.mark.opencl
def test_a_gpu_thread_past_the_last_pixel_reads_nothing():
    def write(q, x):
        return q.rounded(U8, q.conv(x, 8, 5))

    assert has_same_bits(write, (3, 29, 14, 5), U8, ["opencl:gpu"])


@pytest.mark.parametrize(("channels", "is_tiled"), [(112, True), (128, False)])
def test_winograd_is_exact_as_far_as_it_is_used(channels, is_tiled, tmp_path):
    """With the 36 products of a large tile, sums have 26 bits."""

    def write(build, x):
        operands = np.full((3, 3, channels, 32), -128, np.int8), np.int32(0), np.zeros(32, np.int32)
        return build.add(quantized.QuantizedConv((1, 1), (1, 1), ((0, 0),) * 2), x, *map(build.constant, operands))

    (path := tmp_path / "net.mlir").write_text(source(write, (1, 34, 34, channels), element=U8))
    text = compiler.emit(api.request_for_file(path, None, "cpu:haswell", False, None), "image")
    assert ("36" in re.findall(r"\d+", text[text.index("module @kernel") :].partition("\n")[0])) == is_tiled
    assert (lamina.load(path)(np.full((1, 34, 34, channels), 255, np.uint8)) == 9 * channels * 255 * -128).all()


@pytest.mark.parametrize(
    ("target", "element", "wanted"),
    [
        ("cascadelake", U8, r"vpdpbusd\t.*zmm"),
        ("alderlake", U8, r"\{vex\}\s+vpdpbusd"),
        ("cascadelake", I16, "vpdpwssd"),
        ("haswell", U8, "vpmaddwd"),
    ],
)
def test_the_instruction_is_selected(target, element, wanted, tmp_path):
    program = source(lambda build, x: Layers(build).dense(x, 32)[0], (4, 64), element=element)
    (path := tmp_path / "net.mlir").write_text(program)
    text = compiler.emit(api.request_for_file(path, None, f"x86_64-linux-gnu:{target}", False, None), "asm")
    kernel = text[text.index("kernel.product") :]
    assert re.search(wanted, kernel)
    assert not re.search("vpmaddubsw|vpmulld|movzbl", kernel)


def test_no_sums_are_stored_and_conversions_go_with_their_readers(tmp_path):
    def write(build, x):
        q = Layers(build)
        shortcut = q.rounded(U8, q.conv(x, 16, 1))
        y = q.rounded(U8, shortcut, q.conv(x, 16, 1))
        mean = build.add(layers.Reduce("mean", (1, 2)), build.add(layers.Convert(U16), y))
        return q.rounded(U8, q.conv(q.rounded(U8, y, mean), 16, 1))

    launches = re.findall(r"image.launch.*", at_image_level(source(write, (1, 8, 8, 16), element=U8), tmp_path))
    assert [re.findall(r"array<(\w+)", line)[-1] for line in launches] == ["ui8", "ui8", "ui16", "ui8"]
