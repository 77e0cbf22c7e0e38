"""Builds small quantized networks with random weights, and compares their bits on each target."""

import numpy as np

import lamina
from lamina.dialects.tensor import quantized
from lamina.dialects.tensor.quantizing import Term, requantized
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.scalars import Element
from tests.passes.tensor.test_awkward_networks import source
from tests.programs.guard_pages import call_guarded

U8, I8, U16, I16, I32 = (Element[name] for name in ("u8", "i8", "u16", "i16", "i32"))


def integers(random, element, shape):
    lo, hi = element.limits
    return random.integers(lo, hi, shape, element.dtype, endpoint=True)


class Layers:
    """Adds layers whose results fill their types, and sometimes saturate."""

    def __init__(self, build, seed=0, fixed_point=False):
        self.build, self.random, self.fixed_point = build, np.random.default_rng(seed), fixed_point

    def zeros(self, x):
        """A zero point for each channel, in the middle half of the type."""
        element = type_of(x).element
        return (integers(self.random, element, shape_of(x)[-1]) // 2 + sum(element.limits) // 4).astype(element.dtype)

    def product(self, layer, x, shape, weights=I8):
        values = integers(self.random, weights, shape)
        bias = self.random.integers(-5000, 5000, shape[-1], np.int32)
        sums = self.build.add(layer, x, *map(self.build.constant, (values, self.zeros(x), bias)))
        return sums, np.sqrt(values[..., 0].size) * _span(type_of(x).element) * _span(weights) / 2

    def conv(self, x, filters, side, stride=1, groups=1, padding=None, dilation=1, weights=I8):
        """The sums, and about how far apart they are."""
        rank, padding = type_of(x).rank - 2, side // 2 if padding is None else padding
        layer = quantized.QuantizedConv((stride,) * rank, (dilation,) * rank, ((padding, padding),) * rank, groups)
        return self.product(layer, x, (*[side] * rank, shape_of(x)[-1] // groups, filters), weights)

    def dense(self, x, filters):
        return self.product(quantized.QuantizedDense(), x, (shape_of(x)[-1], filters))

    def rounded(self, element, *parts, relu=False):
        """The sum of quantized tensors, and of pairs from `conv` and `dense`."""
        terms, (lo, hi) = [], element.limits
        for part in parts:
            x, span = part if isinstance(part, tuple) else (part, _span(type_of(part).element))
            multipliers = self.random.uniform(0.5, 1.5, shape_of(x)[-1]) * _span(element) / span
            terms.append(Term(x, 0 if isinstance(part, tuple) else self.zeros(x), multipliers))
        zero = self.random.integers(lo + _span(element) // 4, hi - _span(element) // 4, shape_of(x)[-1])
        return requantized(self.build, terms, zero, element, self.fixed_point, (zero if relu else None, None))


def _span(element):
    return element.limits[1] - element.limits[0]


def has_same_bits(write, shape, element, targets, given=None, seed=0, fixed_point=False):
    """`write(layers, x)` gives the result. `given` has the shapes to call it with, if its own has sizes.

    Tells whether the result is varied, and so has not merely saturated.
    """
    program = source(lambda build, x: write(Layers(build, seed, fixed_point), x), shape, element=element)
    random, reference = np.random.default_rng(seed), lamina.compile(program, target="reference")
    inputs = [
        random.normal(size=each).astype(element.dtype) if element.is_float else integers(random, element, each)
        for each in given or [shape]
    ]
    expected = [*map(reference, inputs)]
    for target in targets:
        compiled = lamina.compile(program, target=target, threads=3)
        for x, wanted in zip(inputs, expected, strict=True):
            (found,) = call_guarded(compiled, {"x0": x}, [wanted], "end")
            np.testing.assert_array_equal(found, wanted, err_msg=f"{target} {x.shape}")
    return len(np.unique(expected[-1])) > min(expected[-1].size, 40) // 2
