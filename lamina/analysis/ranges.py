"""Range analysis: the values that an operation can give, from those that its operands can have."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina.scalars import BOOL, DOT_PRODUCTS, F32, I64, OPERATIONS, WORD_BITS, Element


class Range(NamedTuple):
    """Every value lies in `lo..hi`, both ends included, or is NaN if `nan`. The ends are Python numbers."""

    lo: Any
    hi: Any
    nan: bool = False

    def within(self, other: "Range") -> bool:
        return other.lo <= self.lo and self.hi <= other.hi and (other.nan or not self.nan)

    @property
    def finite(self) -> bool:
        return not self.nan and -math.inf < self.lo and self.hi < math.inf

    @property
    def magnitude(self) -> Any:
        return max(-self.lo, self.hi)


FULL = {
    element: Range(-math.inf, math.inf, True) if element.is_float else Range(*element.limits) for element in Element
}
_INTEGER_ELEMENTS = [element for element in Element if element.is_integer]


def hull(ranges: Iterable[Range]) -> Range:
    los, his, nans = zip(*ranges, strict=True)
    return Range(min(los), max(his), any(nans))


def narrowest(values: Range) -> Element:
    """The smallest integer type that holds the values, unsigned where both would."""
    return next(element for element in _INTEGER_ELEMENTS if values.within(FULL[element]))


def wrapping(lo: int, hi: int) -> Range:
    """The range of an `i64` whose value, were there no overflow, would lie in `lo..hi`."""
    return Range(lo, hi) if lo >= -(2**63) and hi < 2**63 else FULL[I64]


def of_operation(name: str, type: Element, operand_type: Element, operands: Sequence[Range]) -> Range:
    """The range of an operation's result, which has the given type."""
    if name in ("select", "rarely"):
        return hull(operands[1:])
    if type is BOOL:
        return FULL[BOOL]
    if name in ("to_bits", "truncate", "divide"):
        return FULL[Element.i32 if name == "to_bits" and operand_type is F32 else I64]
    if name in DOT_PRODUCTS and type is I64:
        a, b = DOT_PRODUCTS[name]
        product, count = _integer("mul", FULL[a], FULL[b]), WORD_BITS // (8 * a.dtype.itemsize)
        known = Range(product.lo * count, product.hi * count)
        return known if known.within(FULL[Element.i32]) else FULL[Element.i32]
    if name.startswith("bf16_"):
        return FULL[F32 if type is F32 else Element.u16]
    if name.startswith("to_"):
        return _converted(name, operand_type, operands[0])
    return _floating(name, type, *operands) if type.is_float else _integer(name, *operands)


def _at_corners(name: str, type: Element, operands: Sequence[Range]) -> Range:
    corners = np.array(list(itertools.product(*((r.lo, r.hi) for r in operands))), type.dtype)
    results = OPERATIONS[name](*corners.T).tolist()
    return Range(min(results), max(results))


def _converted(name: str, source: Element, a: Range) -> Range:
    result = _at_corners(name, source, [a])
    if OPERATIONS[name].gives is I64:
        return hull([result, Range(0, 0)]) if a.nan else result
    return Range(result.lo, result.hi, a.nan)


def _floating(name: str, type: Element, a: Range, b: Range | None = None, c: Range | None = None) -> Range:
    if name == "fma" and b and c:
        return _floating("add", type, unrounded(_floating("mul", type, a, b), type), c)
    if name in ("min", "max") and b:  # a NaN in `a` gives `b`
        pick = min if name == "min" else max
        ordered = Range(pick(a.lo, b.lo), pick(a.hi, b.hi), b.nan)
        return hull([ordered, b]) if a.nan else ordered
    if name == "abs":
        return Range(max(a.lo, -a.hi, 0.0), a.magnitude, a.nan)
    if name in ("neg", "floor", "ceil", "round"):
        return _at_corners(name, type, [a])._replace(nan=a.nan)
    if name == "sqrt":
        return _at_corners(name, type, [Range(max(a.lo, 0.0), max(a.hi, 0.0))])._replace(nan=a.nan or a.lo < 0)
    if name in ("sin", "cos", "tanh", "erf"):
        return Range(-1.001, 1.001, not a.finite)  # the approximations may pass 1 by a few ulp
    if (
        name in ("add", "sub", "mul", "div")
        and b
        and a.finite
        and b.finite
        and not (name == "div" and b.lo <= 0 <= b.hi)
    ):
        return _at_corners(name, type, [a, b])
    return FULL[type]


def unrounded(product: Range, type: Element) -> Range:
    """A product's range as a fused multiply-add sees it, before it is rounded."""
    info = np.finfo(type.dtype)
    slack = 2 * float(info.eps)
    if not product.finite or product.magnitude * (1 + slack) >= float(info.max):
        return FULL[type]
    return Range(product.lo - slack * abs(product.lo), product.hi + slack * abs(product.hi))


def _integer(name: str, a: Range, b: Range = FULL[I64]) -> Range:
    match name:
        case "mul":
            products = [x * y for x in a[:2] for y in b[:2]]
            return wrapping(min(products), max(products))
        case "min" | "max":
            pick = min if name == "min" else max
            return Range(pick(a.lo, b.lo), pick(a.hi, b.hi))
        case "abs":
            return wrapping(max(a.lo, -a.hi, 0), a.magnitude)
        case "floordiv":
            divisors = [d for d in (b.lo, -1, 1, b.hi) if d and b.lo <= d <= b.hi]
            quotients = [x // d for x in a[:2] for d in divisors] + ([0] if b.lo <= 0 <= b.hi else [])
            return wrapping(min(quotients), max(quotients))
        case "mod":
            top = max(b.hi - 1, 0)
            return Range(min(b.lo + 1, 0), min(top, a.hi) if a.lo >= 0 else top)
        case "shl" | "shr":
            counts = [min(max(count, 0), 63) for count in b[:2]]
            shifted = [x << count if name == "shl" else x >> count for x in a[:2] for count in counts]
            return wrapping(min(shifted), max(shifted))
        case "and" if a.lo >= 0 or b.lo >= 0:
            return Range(0, min(r.hi for r in (a, b) if r.lo >= 0))
        case "and" | "or" | "xor":
            bits = max(end.bit_length() if end >= 0 else (~end).bit_length() for end in (*a[:2], *b[:2]))
            return Range(0 if min(a.lo, b.lo) >= 0 else -(1 << bits), (1 << bits) - 1)
        case "popcount":
            return Range(0, a.hi.bit_length() if a.lo >= 0 else 64)
        case _:
            return FULL[Element[name.removeprefix("wrap_")]]
