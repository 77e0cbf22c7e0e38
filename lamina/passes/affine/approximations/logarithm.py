"""`log` and `log2`, and the more precise logarithm that `pow` needs."""

import math
from collections.abc import Callable
from typing import NamedTuple

from lamina.analysis.algebra import all_of, apply, floordiv, select
from lamina.analysis.expr import Expr, from_bits
from lamina.passes.affine.approximations.arithmetic import Arithmetic, Pair, bits, equal, exact_sum, less
from lamina.passes.affine.approximations.coefficients import ATANH, ATANH_TAIL, LN2, LOG, TWO_THIRDS
from lamina.scalars import F32


class Split(NamedTuple):
    """`mantissa * 2^exponent`, with the mantissa within a factor of `sqrt(2)` of 1."""

    exponent: Expr
    mantissa: Expr


def split_normal(on: Arithmetic, x: Expr) -> Split:
    """Splits the magnitude of a normal float."""
    unit = 1 << on.mantissa_bits
    carry = round((2 - math.sqrt(2)) * unit)  # takes a mantissa from sqrt(2) up into the next exponent
    shifted = apply("and", bits(x), ~on.sign_bit) + carry
    exponent = apply("and", floordiv(shifted, unit), 4 * on.bias + 3) - on.bias
    mantissa = from_bits(apply("mod", shifted, unit) + (on.bias * unit - carry), on.type)
    return Split(apply(f"to_{on.type.name}", exponent), mantissa)


def split(on: Arithmetic, x: Expr) -> Split:
    """Splits a positive float, which may be denormal."""
    tiny = less(x, on.least_normal)
    exponent, mantissa = split_normal(on, select(tiny, x * 2.0**on.mantissa_bits, x))
    return Split(select(tiny, exponent - on.mantissa_bits, exponent), mantissa)


def is_positive_normal(on: Arithmetic, x: Expr) -> Expr:
    return all_of([less(on.least_normal, x), less(x, math.inf)])


def _log_near_one(on: Arithmetic, m: Expr) -> Expr:
    r = m - 1.0
    if on.type is F32:
        return on.mul_add(r * r, on.polynomial(r, LOG), r)
    # log(m) = 2 atanh(s), and 2 s = r - s r, which keeps the rounding of s out of the leading term.
    s = apply("div", r, m + 1.0)
    return on.mul_add(s, on.mul_add(s * s, on.polynomial(s * s, ATANH), -r), r)


def log_of_split(on: Arithmetic, x: Split) -> Expr:
    return on.mul_add(x.exponent, math.log(2), _log_near_one(on, x.mantissa))


def _log2_of_split(on: Arithmetic, x: Split) -> Expr:
    return on.mul_add(_log_near_one(on, x.mantissa), 1 / math.log(2), x.exponent)


def _everywhere(on: Arithmetic, x: Expr, logarithm: Callable[[Arithmetic, Split], Expr]) -> Expr:
    positive = select(less(x, math.inf), logarithm(on, split(on, x)), x)
    unusual = select(less(x, 0.0), math.nan, select(equal(x, 0.0), -math.inf, positive))
    return apply("rarely", apply("not", is_positive_normal(on, x)), unusual, logarithm(on, split_normal(on, x)))


def log(on: Arithmetic, x: Expr) -> Expr:
    return _everywhere(on, x, log_of_split)


def log2(on: Arithmetic, x: Expr) -> Expr:
    return _everywhere(on, x, _log2_of_split)


def precise_log(on: Arithmetic, x: Split) -> Pair:
    """A logarithm with about 11 more bits: `2 s + 2 s^3 / 3` in pairs, and the rest of `2 atanh(s)` in floats."""
    r, divisor = x.mantissa - 1.0, exact_sum(on.number(1.0), x.mantissa)
    s = apply("div", r, divisor.hi)
    back = on.exact_product(s, divisor.hi)
    twice_s_lo = on.mul_add(-s, divisor.lo, (r - back.hi) - back.lo) * (1.0 - s)  # 1 - s is 2 / divisor

    square = on.exact_product(s, s)
    cube = on.exact_product(square.hi, s)
    two_thirds = TWO_THIRDS[on.type]
    third = on.exact_product(cube.hi, two_thirds[0])
    third_lo = on.mul_add(
        on.mul_add(square.lo, s, cube.lo), two_thirds[0], on.mul_add(cube.hi, two_thirds[1], third.lo)
    )

    ln2_hi, ln2_lo = LN2[on.type]
    first = exact_sum(x.exponent * ln2_hi, s + s)
    second = exact_sum(first.hi, third.hi)
    slope = on.mul_add(square.hi, square.hi + 1.0, 1.0)  # of atanh
    small = on.mul_add(x.exponent, ln2_lo, on.mul_add(twice_s_lo, slope, third_lo) + (first.lo + second.lo))
    return exact_sum(second.hi, on.mul_add(cube.hi * square.hi, on.polynomial(square.hi, ATANH_TAIL), small))
