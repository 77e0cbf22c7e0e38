"""What the quantized layers give, worked out by hand, on `reference` and on each target."""

import numpy as np
import pytest

import lamina
from lamina.dialects.tensor import layers, quantized
from lamina.dialects.tensor.quantizing import Term, requantized
from lamina.scalars import F32, Element
from tests.passes.tensor.quantized_networks import I8, I16, I32, U8
from tests.passes.tensor.test_awkward_networks import source
from tests.programs.support import COMPILED_TARGETS

TARGETS = ["reference", *(name for name in COMPILED_TARGETS if name in ("cpu", "cpu:haswell"))]


def assert_gives(write, x, expected):
    program = source(write, x.shape, element=Element(x.dtype.name))
    for target in TARGETS:
        np.testing.assert_array_equal(lamina.compile(program, target=target)(x), expected, err_msg=target)


def product(build, layer, x, weights, zero=0, bias=0):
    biases = np.broadcast_to(bias, np.shape(weights)[-1])
    return build.add(layer, x, build.constant(weights, I8), build.constant(zero, I32), build.constant(biases, I32))


@pytest.mark.parametrize("filters", [1, 32])
def test_padding_is_the_zero_point(filters):
    def write(build, x):
        return product(build, quantized.QuantizedConv((1,), (1,), ((1, 1),)), x, np.ones((3, 1, filters)), zero=128)

    assert_gives(write, np.uint8([[[138], [148]]]), np.full((1, 2, filters), 30))


@pytest.mark.parametrize(("terms", "weight"), [(2, 127), (64, -128)])
def test_products_of_bytes_do_not_saturate(terms, weight):
    def write(build, x):
        return product(build, quantized.QuantizedDense(), x, np.full((terms, 32), weight))

    assert_gives(write, np.full((1, terms), 255, np.uint8), np.full((1, 32), terms * 255 * weight))


@pytest.mark.parametrize(("x", "terms"), [(np.int16(-32768), 1200), (np.uint8(255), 70_000)])
def test_sums_do_not_overflow(x, terms):
    def write(build, x):
        return product(build, quantized.QuantizedDense(), x, np.full((terms, 16), -128), zero=7, bias=2**31 - 1)

    assert_gives(write, np.full((2, terms), x), np.full((2, 16), (int(x) - 7) * -128 * terms + 2**31 - 1))


def test_a_dead_channel_keeps_its_bias():
    def write(build, x):
        sums = product(build, quantized.QuantizedDense(), x, np.zeros((4, 1)), zero=9, bias=2**20)
        return build.add(quantized.Dequantize(), sums, build.constant(0, I32), build.constant(2.0**-21, F32))

    assert_gives(write, np.uint8([[1, 2, 3, 255]]), [[0.5]])


@pytest.mark.parametrize(("element", "zero"), [(U8, 3), (U8, 0), (I16, -1)])
def test_quantizing_rounds_to_even_and_saturates(element, zero):
    def write(build, x):
        return build.add(quantized.Quantize(element), x, build.constant(0.5, F32), build.constant(zero, element))

    lo, hi = element.limits
    x = np.float32([1, 3, 5, 5.001, 1e30, np.inf, -np.inf, np.nan])
    assert_gives(write, np.tile(x, 8), [zero, zero + 2, zero + 2, zero + 3, hi, hi, lo, lo] * 8)


@pytest.mark.parametrize(("fixed_point", "expected"), [(False, [10, 12, 8, 127]), (True, [11, 12, 9, 127])])
def test_a_sum_is_rounded_once(fixed_point, expected):
    def write(build, x):
        return requantized(build, [Term(x, 0, 0.25), Term(x, 0, 0.25)], 10, I8, fixed_point)

    assert_gives(write, np.int16([1, 3, -3, 999] * 8), expected * 8)


def test_a_table_is_linear_between_its_entries_and_beyond():
    def write(build, x):
        return build.add(quantized.Lookup(first=-4, shift=2), x, build.constant([10, 0, 2, 100], U8))

    assert_gives(
        write, np.int16([-8, -4, -1, 0, 1, 3, 8, 12, 999, -999] * 4), [20, 10, 3, 0, 1, 2, 100, 198, 255, 255] * 4
    )


def test_means_of_integers_are_the_nearest():
    def write(build, x):
        pooled = build.add(layers.Pool((1,), (1,), ((1, 1),), (3,), "mean"), x)
        resized = build.add(layers.Resize("linear", 1, 3, 1, 0, 4), x)
        return build.add(layers.Concatenate(1), pooled, resized, build.add(layers.Reduce("mean", (1,)), x))

    expected = [-1, 41, 63, -3, -2, -1, 41]
    assert_gives(
        write, np.int8([-3, 0, 126]).reshape(1, 3, 1).repeat(16, 2), np.repeat([expected], 16).reshape(1, 7, 16)
    )
