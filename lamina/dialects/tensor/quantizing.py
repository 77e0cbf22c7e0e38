"""Writes a requantization from real multipliers, in floating or in fixed point."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import SSAValue

from lamina.dialects.tensor.building import Builder
from lamina.dialects.tensor.quantized import Requantize
from lamina.scalars import F32, Element, Values

_MULTIPLIER_BITS = 24  # as many as an `f32` has, which leaves the sum room for an accumulator of 38
_MOST_SHIFT = 62


class Term(NamedTuple):
    """`(x - zero) * multiplier`, in steps of the result."""

    x: SSAValue
    zero: ArrayLike
    multiplier: ArrayLike


def requantized(
    build: Builder,
    terms: Sequence[Term],
    zero: ArrayLike,
    element: Element,
    fixed_point: bool = False,
    limits: tuple[ArrayLike | None, ArrayLike | None] = (None, None),
) -> SSAValue:
    """`limits` are the least and the greatest integer that the result may be, as after a ReLU."""

    def constant(values: ArrayLike, element: Element) -> SSAValue:
        return build.constant(shortest(np.asarray(values)), element)

    multipliers, shift = [np.asarray(term.multiplier, np.float64) for term in terms], list[SSAValue]()
    if fixed_point:
        _, exponent = np.frexp(reduce(np.maximum, map(np.abs, multipliers)))
        bits = np.clip(_MULTIPLIER_BITS - exponent, 0, _MOST_SHIFT)
        multipliers = [np.clip(np.rint(np.ldexp(each, bits)), *Element.i32.limits) for each in multipliers]
        shift = [constant(bits, Element.u8)]
    operands: list[SSAValue] = []
    for (x, own, _), multiplier in zip(terms, multipliers, strict=True):
        operands += x, constant(own, Element.i32), constant(multiplier, Element.i32 if fixed_point else F32)
    result = build.add(Requantize(element, fixed_point), *operands, constant(zero, Element.i32), *shift)
    for function, limit, end in zip(("max", "min"), limits, element.limits, strict=True):
        if limit is not None and ((inside := np.clip(limit, *element.limits)) != end).any():
            result = build.map(function, result, constant(inside, element))
    return result


def shortest(values: Values) -> Values:
    """One number, if all are the same."""
    return np.asarray(values.flat[0]) if values.size and (values == values.flat[0]).all() else values
