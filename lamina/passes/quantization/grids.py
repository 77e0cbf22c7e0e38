"""The integers that stand for a tensor's values: `(q - zero) * scale`."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor.building import Builder
from lamina.dialects.tensor.quantized import Dequantize, Quantize
from lamina.dialects.tensor.quantizing import shortest
from lamina.passes.quantization.marks import Ranges
from lamina.scalars import F32, Element, Values

_HEADROOM = 4  # 16 bits can spare two for values beyond those that calibration saw
_LEAST_SCALE = 2.0**-60  # so that the product of two, and its reciprocal, are normal in `f32`
_MOST_BIAS = 2**30
_MOST_WEIGHT = 127


class Grid(NamedTuple):
    """`scale` and `zero` have one value, or one for each channel."""

    element: Element
    scale: Values
    zero: Values

    @property
    def bits(self) -> int:
        return 8 * self.element.dtype.itemsize

    def quantize(self, build: Builder, x: SSAValue) -> SSAValue:
        multiplier, zero = constant(build, 1 / self.scale, F32), constant(build, self.zero, Element.i32)
        return build.add(Quantize(self.element), x, multiplier, zero)

    def dequantize(self, build: Builder, q: SSAValue) -> SSAValue:
        return dequantized(build, q, self.zero, self.scale)


def constant(build: Builder, values: Values, element: Element) -> SSAValue:
    return build.constant(shortest(np.asarray(values)), element)


def dequantized(build: Builder, q: SSAValue, zero: Values, scale: Values) -> SSAValue:
    return build.add(Dequantize(), q, constant(build, zero, Element.i32), constant(build, scale, F32))


def grid_for(ranges: Ranges, bits: int) -> Grid:
    """Zero is always on it, since padding and ReLU need that."""
    low, high = np.broadcast_arrays(np.minimum(ranges.low, 0), np.maximum(ranges.high, 0))
    if bits == 16:
        scale = _usable(np.maximum(high, -low) * _HEADROOM / Element.i16.limits[1])
        return Grid(Element.i16, scale, np.zeros(scale.shape))
    scale = _usable((high - low) / Element.u8.limits[1])
    return Grid(Element.u8, scale, np.rint(-low / scale))


def table_grid(ranges: Ranges) -> Grid:
    """For what a curve is looked up by. With a power of two as its scale, kinks at round numbers fall on entries."""
    element, scale, zero = grid_for(ranges.merged(), 16)
    return Grid(element, np.exp2(np.floor(np.log2(scale))), zero)


def _usable(scale: Values) -> Values:
    """Where calibration saw only zeros, it is a guess."""
    guess = scale.max() or 1 / Element.u8.limits[1]
    return np.maximum(np.where(scale > 0, scale, guess), _LEAST_SCALE).astype(np.float32).astype(np.float64)


def rounded_weights(weights: Values, bias: Values, is_per_channel: bool) -> tuple[Values, Values]:
    """As `i8`, and their scale, which is coarse enough for the bias to fit 32 bits."""
    greatest = np.abs(weights).reshape(-1, weights.shape[-1]).max(0)
    scale = np.maximum(greatest / _MOST_WEIGHT, np.abs(bias) / _MOST_BIAS)
    scale = _usable(scale if is_per_channel else scale.max(keepdims=True))
    taps = (weights / scale.astype(np.float32)).reshape(-1, *weights.shape[-2:])
    return _balanced(taps).astype(np.int8).reshape(weights.shape), scale


def _balanced(taps: Values) -> Values:
    """Neighbouring pixels are alike, so it is the sum of a window's errors that matters. This keeps it within a half,
    by rounding the other way those weights that were closest to that.
    """
    rounded = np.rint(taps, order="C")
    if len(taps) == 1:
        return rounded
    errors = (taps - rounded).reshape(len(taps), -1)
    owed = np.rint(errors.sum(0))
    while (windows := np.flatnonzero(owed)).size:
        signs = np.sign(owed[windows])
        places = (errors[:, windows] * signs).argmax(0), windows
        rounded.reshape(errors.shape)[places] += signs
        errors[places] -= signs
        owed[windows] -= signs
    return np.clip(rounded, -_MOST_WEIGHT, _MOST_WEIGHT)
