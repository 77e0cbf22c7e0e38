"""Quantized networks give the same bits on `reference` and on every target, whatever the algorithm."""

import numpy as np
import pytest

from lamina.dialects.tensor import dims, layers, quantized
from lamina.scalars import F32
from tests.passes.tensor.quantized_networks import I8, I16, I32, U8, U16, has_same_bits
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


@pytest.mark.parametrize("write", NETWORKS)
def test_one_compile_has_the_same_bits_at_every_size(write):
    element, channels = NETWORKS[write]
    shapes = [(*pixels, channels) for pixels in [(1, 4, 3), (0, 9, 9), (3, 6, 10), (2, 37, 50)]]
    assert has_same_bits(write, (N, H, W, channels), element, ["cpu"], shapes)


@pytest.mark.parametrize("write", NETWORKS)
def test_each_target_has_the_same_bits(write):
    element, channels = NETWORKS[write]
    assert has_same_bits(write, (1, 28, 30, channels), element, TARGETS, seed=1)


@pytest.mark.parametrize("write", [separable, awkward])
def test_fixed_point_has_the_same_bits(write):
    element, channels = NETWORKS[write]
    assert has_same_bits(write, (2, 7, 9, channels), element, TARGETS, seed=2, fixed_point=True)
