"""`pow`. An error in `y log(x)` grows with its size, so the logarithm needs more bits than the result has."""

import math

from lamina.analysis.algebra import all_of, any_of, apply, select
from lamina.analysis.expr import Expr
from lamina.passes.affine.approximations.arithmetic import Arithmetic, bits, equal, is_nan, less, limited
from lamina.passes.affine.approximations.coefficients import EXP2, LOG2, LOG2_E_F32
from lamina.passes.affine.approximations.exponential import exp, normal_exp
from lamina.passes.affine.approximations.logarithm import (
    is_positive_normal,
    log_of_split,
    precise_log,
    split,
    split_normal,
)
from lamina.scalars import F32, F64

_MODEST_EXPONENT = 16.0  # up to here, `f32` arithmetic gives the logarithm enough bits
_HUGE_EXPONENT = 2.0**70  # any base but 1 has overflowed or underflowed by here


def power(on: Arithmetic, x: Expr, y: Expr) -> Expr:
    if y.is_constant and (simple := _simple_power(x, y.data)):
        return simple
    size = _magnitude(on, apply("abs", x), y)
    general = _with_special_cases(on, x, y, size)
    if on.type is F32 and on.fma and y.range.lo < _MODEST_EXPONENT and y.range.hi > -_MODEST_EXPONENT:
        usual, is_usual = _modest_power(on, x, y)
    else:
        usual, is_usual = size, all_of([less(0.0, x), less(x, math.inf), apply("not", is_nan(y))])
    is_black = all_of([equal(x, 0.0), apply("eq", bits(x), 0), less(0.0, y)])  # too common in images to be slow
    return apply("rarely", apply("not", any_of([is_usual, is_black])), general, select(is_black, 0.0, usual))


def _simple_power(x: Expr, y: float) -> Expr | None:
    """The powers that take at most three roundings."""
    if y == 0.5:
        return select(equal(x, -math.inf), math.inf, apply("abs", apply("sqrt", x)))
    if y in (-1, -2):
        return _simple_power(apply("div", 1.0, x), -y)
    return {0.0: x.like(1), 1.0: x, 2.0: x * x, 3.0: x * x * x, 4.0: (x * x) * (x * x)}.get(y)


def _modest_power(on: Arithmetic, x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """The power in `f32` lanes, and whether it is right."""
    exponent, mantissa = split_normal(on, x)
    r = mantissa - 1.0
    slope, bend = LOG2_E_F32[0], on.mul_add(r, on.polynomial(r, LOG2), LOG2_E_F32[1])
    log_hi = on.mul_add(r, slope, r * bend)
    log_lo = on.mul_add(r, bend, on.mul_add(r, slope, -log_hi))
    whole = on.round_product(y, exponent + log_hi, on.bias)
    rest = -whole.value
    for part in (exponent, log_hi, log_lo):
        rest = on.mul_add(y, part, rest)
    result = on.mul_add(rest, on.polynomial(rest, EXP2), 1.0) * on.power_of_two(whole.bits)
    in_range = less(apply("abs", whole.value), on.bias - 1.0)
    return result, all_of([is_positive_normal(on, x), in_range, less(apply("abs", y), _MODEST_EXPONENT)])


def _magnitude(on: Arithmetic, x: Expr, y: Expr) -> Expr:
    """The power of a positive, finite base."""
    y = limited(y, _HUGE_EXPONENT)
    if on.type is F32 and on.widens:
        wide = Arithmetic(F64, on.fma)
        logarithm = log_of_split(wide, split_normal(wide, apply("to_f64", x)))
        return apply("to_f32", normal_exp(wide, limited(apply("to_f64", y) * logarithm, 200.0)))
    logarithm = precise_log(on, split(on, x))
    product = on.exact_product(logarithm.hi, y)
    return exp(on, product.hi, on.mul_add(logarithm.lo, y, product.lo))


def _with_special_cases(on: Arithmetic, x: Expr, y: Expr, size: Expr) -> Expr:
    """C99's rules for zeros, infinities, NaN and negative bases."""
    is_zero, is_infinite = equal(x, 0.0), equal(apply("abs", x), math.inf)
    grows = apply("xor", is_zero, less(0.0, y))
    size = select(any_of([is_zero, is_infinite]), select(grows, on.number(math.inf), 0.0), size)
    is_odd = all_of([_is_integer(y), apply("not", _is_integer(y * 0.5))])
    is_complex = all_of([less(x, 0.0), apply("not", is_infinite), apply("not", _is_integer(y))])
    result = select(any_of([is_complex, is_nan(x), is_nan(y)]), math.nan, select(is_odd, on.times_sign(size, x), size))
    return select(any_of([equal(x, 1.0), equal(y, 0.0)]), 1.0, result)


def _is_integer(y: Expr) -> Expr:
    return apply("eq", apply("floor", y), y)
