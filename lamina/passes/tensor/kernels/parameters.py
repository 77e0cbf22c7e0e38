"""The constants of quantized layers, as a kernel reads them."""

from collections.abc import Callable

import numpy as np
from xdsl.ir import SSAValue

from lamina.analysis.algebra import apply
from lamina.analysis.expr import ZERO, Expr, load
from lamina.analysis.ranges import FULL, Range
from lamina.dialects.tensor import meaning
from lamina.dialects.tensor.building import known_values
from lamina.dialects.tensor.quantized import Lookup
from lamina.dialects.tensor.types import type_of
from lamina.integers import power_of_two_above
from lamina.passes.tensor.kernels.kernel import Kernel, Point, simplest
from lamina.scalars import Element, Values

# The ranges that a kernel may assume of its parameters. They are few, so that equal layers still share a kernel.
_INTEGER_RANGES = [Range(0, 63), Range(-(2**16), 2**16), Range(-(2**24), 2**24), Range(-(2**30), 2**30)]
_FLOAT_RANGES = [Range(-(2.0**bits), 2.0**bits) for bits in (-2, 12)]


def parameter(kernel: Kernel, values: Values, point: Point) -> Expr:
    """An element of constants that are broadcast. Even one number is an argument of the kernel, unless it is 0."""
    element, values = Element(values.dtype.name), values.reshape(values.shape or 1)
    if element.is_integer and not values.any():
        return ZERO
    known = Range(values.min().item(), values.max().item())
    if not element.is_integer:
        within = next((each for each in _FLOAT_RANGES if known.within(each)), None)
    else:
        choices = _INTEGER_RANGES[values.dtype != np.uint8 :]  # a shift is a byte
        within = next((each for each in choices if known.within(each)), None)
        values = values.astype(np.int32) if known.within(FULL[Element.i32]) else values
    return load(kernel.weights(values, within), simplest((ZERO, *point)[-values.ndim :], values.shape))


def looked_up(kernel: Kernel, layer: Lookup, value: Expr, table: SSAValue, entry: Callable[[Expr], Expr]) -> Expr:
    element, (entries,) = type_of(table).element, type_of(table).fixed_shape
    if layer.shift == 0 and value.range.within(Range(layer.first, layer.first + entries - 1)):
        return entry(value - layer.first)
    segment, known = layer.segment(apply, value, entries), known_values(table)
    if known is None:
        return layer.on_line(apply, value, *layer.line(apply, segment, entry), element)
    lines = layer.line(meaning.apply, np.arange(entries - 1), known.astype(np.int64).__getitem__)
    slope, offset = (load(kernel.weights(*_in_few_bits(each)), [segment]) for each in lines)
    return layer.on_line(apply, value, slope, offset, element)


def _in_few_bits(values: Values) -> tuple[Values, Range]:
    most = power_of_two_above(max(int(values.max()), -int(values.min())) + 1)
    return (values.astype(np.int32), Range(-most, most)) if most < 2**31 else (values, FULL[Element.i64])
