"""Integer division in lanes, which no vector unit has: by multiplication, or through floats, exactly for each range."""

from collections.abc import Callable

from lamina.analysis.algebra import apply, floordiv, select
from lamina.analysis.expr import Expr, assume, const, kept_whole, linear, operation, terms_of
from lamina.analysis.ranges import FULL, Range
from lamina.scalars import F32, F64, Element

_SHORT = FULL[Element.u16]
_MAX_SHORT_TERMS = 5


def without_division(expr: Expr, is_uniform: Callable[[Expr], bool] = lambda _: False, doubles: bool = False) -> Expr:
    """`is_uniform` says whether a leaf is the same in all lanes, and `doubles` is `Target.doubles_high_products`."""
    if expr.op != "floordiv":
        return expr
    a, b = expr.args
    if not b.is_constant or b.data <= 0:
        by_product = all(map(is_uniform, b.free)) and _by_reciprocal(expr, a, b)
        return by_product or _through_floats(expr, a, b) or expr
    return assume(_by_constant(a, b.data, doubles), expr.range) if a.range.magnitude + b.data < 2**62 else expr


def _shifted(a: Expr, bits: int) -> Expr:
    return operation("floordiv", a, const(1 << bits)) if bits else a


def _high_half(a: Expr, factor: int) -> Expr:
    """Of the product of two 16-bit numbers, which is one instruction."""
    return _shifted(operation("mul", a, const(factor)), 16)


def _by_constant(a: Expr, d: int, doubles: bool = False) -> Expr:
    if not doubles and (short := _in_short_lanes(a, d)):
        return short
    if d.bit_count() == 1:
        return _shifted(a, d.bit_length() - 1)
    if a.range.lo < 0:
        multiple = -(a.range.lo // d)
        return _by_constant(a + multiple * d, d, doubles) - multiple
    if doubles and (product := _by_doubled_product(a, d)):
        return product
    top = a.range.hi
    for shift in range(16, 32):
        factor = -(-(1 << shift) // d)
        if (factor * d - (1 << shift)) * top < 1 << shift and factor * top < 2**32:
            if top <= _SHORT.hi and factor <= _SHORT.hi:
                return _shifted(_high_half(a, factor), shift - 16)
            return _shifted(operation("mul", a, const(factor)), shift)
    if _SHORT.hi < top < 2**21:  # the half keeps the rounded product inside the right unit interval
        return assume(operation("truncate", (apply("to_f32", a) + 0.5) * (1 / d)), Range(0, top // d))
    return floordiv(a, d)


def _by_doubled_product(a: Expr, d: int) -> Expr | None:
    """For factors that leave the sign bit of 16 or 32 bits clear, and a shift that takes that bit too."""
    bits = 15 if a.range.hi <= _SHORT.hi else 31
    for shift in range(bits, bits + d.bit_length()):
        factor = -(-(1 << shift) // d)
        if max(a.range.hi, factor) >> bits == 0 and (factor * d - (1 << shift)) * a.range.hi < 1 << shift:
            return _shifted(_shifted(operation("mul", a, const(factor)), bits), shift - bits)
    return None


def _in_short_lanes(a: Expr, d: int) -> Expr | None:
    """A mean of 16-bit values whose sum needs 32 bits.

    Dividing each term gives a quotient that is a little short. What is left over is small, so 16 bits hold it exactly.
    """
    terms, constant = terms_of(a)
    if a.range.hi <= _SHORT.hi or a.range.hi // d > _SHORT.hi or constant < 0 or len(terms) > _MAX_SHORT_TERMS:
        return None
    if not all(0 < c < d and term.range.within(_SHORT) for term, c in terms.items()):
        return None
    if d.bit_count() == 1 and all(term.range.within(FULL[Element.i16]) for term in terms):
        return None  # a dot product and a shift are cheaper
    most = constant + sum((c << 16) % d + d for c in terms.values())
    if most > _SHORT.hi:
        return None
    low = linear((_high_half(term, (c << 16) // d), 1) for term, c in terms.items())
    low = kept_whole(low)
    return low + _by_constant(assume(a - d * low, Range(0, most)), d)


def _through_floats(expr: Expr, a: Expr, b: Expr) -> Expr | None:
    """A correctly rounded quotient of integers that a float holds exactly never crosses an integer."""
    largest = max(a.range.magnitude, b.range.magnitude)
    if largest >= 2**53:
        return None
    convert = f"to_{(F32 if largest < 2**24 else F64).name}"
    quotient = operation("floor", operation("div", apply(convert, a), apply(convert, b)))
    return assume(operation("truncate", quotient), expr.range)


def _by_reciprocal(expr: Expr, a: Expr, b: Expr) -> Expr | None:
    """A product with `1 / b`, which LLVM hoists. Half a step from `a` keeps its rounding from crossing an integer."""
    if a.range.magnitude >= 2**50:
        return None
    convert = f"to_{(F32 if a.range.magnitude < 2**21 else F64).name}"
    half, divisor = apply(convert, select(apply("lt", b, 0), -1, 1)) * 0.5, apply(convert, b)
    quotient = (apply(convert, a) + half) * operation("div", divisor.like(1), divisor)
    is_positive = min(a.range.lo, b.range.lo) >= 0
    return assume(operation("truncate", quotient if is_positive else operation("floor", quotient)), expr.range)
