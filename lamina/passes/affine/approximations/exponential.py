"""`exp`, and the functions that are made from it: `tanh` and `erf`."""

import math
from typing import NamedTuple

from lamina.analysis.algebra import apply, floordiv, select
from lamina.analysis.expr import Expr
from lamina.passes.affine.approximations.arithmetic import Arithmetic, less
from lamina.passes.affine.approximations.coefficients import ERF, ERF_TAIL, EXP, EXPM1, LN2
from lamina.scalars import F32, F64

# From here on, the result rounds to 1.
_TANH_END = {F32: 10.0, F64: 20.0}
_ERF_END = {F32: 4.0, F64: 6.0}


class _Reduced(NamedTuple):
    """`x = k log(2) + rest`. The low bits of `exponent` are `k` plus the bias."""

    exponent: Expr
    rest: Expr


def _reduce(on: Arithmetic, x: Expr) -> _Reduced:
    k = on.round_product(x, 1 / math.log(2), on.bias)
    for part in LN2[on.type]:
        x = on.mul_add(k.value, -part, x)
    return _Reduced(k.bits, x)


def _near_one(on: Arithmetic, rest: Expr) -> Expr:
    return on.mul_add(rest, on.polynomial(rest, EXP), 1.0)


def normal_exp(on: Arithmetic, x: Expr) -> Expr:
    """`exp(x)`, where that is known to be well within the normal floats."""
    exponent, rest = _reduce(on, x)
    return _near_one(on, rest) * on.power_of_two(exponent)


def exp(on: Arithmetic, x: Expr, correction: Expr | None = None) -> Expr:
    """`exp(x + correction)`, for a correction in the last place of `x`."""
    exponent, rest = _reduce(on, x)
    mantissa = _near_one(on, rest + correction if correction else rest)
    # At the ends of the range 2^k is no normal float, so it is applied in two halves.
    twice_biased = apply("and", exponent + on.bias, 4 * on.bias + 3)
    half = floordiv(twice_biased, 2)
    scaled = mantissa * on.power_of_two(half) * on.power_of_two(twice_biased - half)
    beyond = (on.bias + on.mantissa_bits + 2) * math.log(2)
    extreme = select(less(beyond, x), math.inf, select(less(x, -beyond), 0.0, scaled))
    is_extreme = less((on.bias - 2) * math.log(2), apply("abs", x))
    return apply("rarely", is_extreme, extreme, mantissa * on.power_of_two(exponent))


def tanh(on: Arithmetic, x: Expr) -> Expr:
    """`q / (q + 2)`, where `q = exp(2 |x|) - 1` is computed without cancellation."""
    size = apply("min", _TANH_END[on.type], apply("abs", x))
    exponent, rest = _reduce(on, size + size)
    scale = on.power_of_two(exponent)
    q = on.mul_add(on.mul_add(rest * rest, on.polynomial(rest, EXPM1), rest), scale, scale - 1.0)
    return on.times_sign(apply("div", q, q + 2.0), x)


def erf(on: Arithmetic, x: Expr) -> Expr:
    size = apply("min", _ERF_END[on.type], apply("abs", x))
    near = on.mul_add(size, on.polynomial(size * size, ERF), size)
    far = 1.0 - normal_exp(on, on.polynomial(size - 1.0, ERF_TAIL))
    return on.times_sign(select(less(1.0, size), far, near), x)
