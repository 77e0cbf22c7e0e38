"""Reduces an angle modulo `pi / steps`, keeping full relative precision however near it is to a multiple.

If `centred`, it is `x + pi / 2` that is reduced, which turns a cosine into a sine.
"""

import math
from itertools import pairwise
from typing import NamedTuple

from lamina.analysis.algebra import apply, clamp, floordiv, select
from lamina.analysis.expr import ZERO, Expr, const
from lamina.passes.affine.approximations.arithmetic import Arithmetic, Pair, bits, exact_sum
from lamina.passes.affine.approximations.coefficients import INVERSE_TURN, PI, PI_SHORT, TURN_BITS
from lamina.scalars import F64

_LIMB = 30  # bits: two products of limbs and a carry fit in an `i64`
_WORD = 2 * _LIMB
_WINDOW = 3  # words: 53 bits for the mantissa, 62 for the worst cancellation, and 53 for the result


class Angle(NamedTuple):
    """`multiple` steps, and at most half a step more or less. Only the lowest bit of `multiple` means anything."""

    multiple: Expr
    rest: Expr


def reduce_modest(on: Arithmetic, x: Expr, steps: int, centred: bool) -> Angle:
    """Cody and Waite's method: subtracts the multiple of each part of pi in turn."""
    if centred:
        nearest = on.round_product(on.mul_add(x, 1 / math.pi, 0.5), 1.0)
        multiple = nearest.value - 0.5
    else:
        nearest = on.round_product(x, steps / math.pi)
        multiple = nearest.value
    wide, parts = (on, PI[on.type]) if on.fma else (Arithmetic(F64, False), PI_SHORT[on.type])
    rest, multiple = (apply(f"to_{wide.type.name}", value) for value in (x, multiple))
    for part in parts:
        rest = wide.mul_add(multiple, -part / steps, rest)
    return Angle(nearest.bits, apply(f"to_{on.type.name}", rest))


def reduce_huge(on: Arithmetic, x: Expr, steps: int, centred: bool) -> Angle:
    """Payne and Hanek's method: multiplies by just those bits of `1 / (2 pi)` that reach the fraction of a turn."""
    wide = Arithmetic(F64, on.fma)
    *lower, top = _fraction_of_turn(apply("to_f64", x), greatest_exponent=on.bias)
    step = 2**_LIMB // (2 * steps)
    top += step // 2 + (step // 2 if centred else 0)
    turns = Pair(apply("to_f64", apply("mod", top, step) - step // 2), wide.number(0.0))
    for limb in reversed(lower[1:]):
        longer = exact_sum(turns.hi * 2.0**_LIMB, apply("to_f64", limb))
        turns = Pair(longer.hi, wide.mul_add(turns.lo, 2.0**_LIMB, longer.lo))
    turn_hi, turn_lo, _ = (2 * part / 2.0 ** (_LIMB * len(lower)) for part in PI[F64])
    product = wide.exact_product(turns.hi, turn_hi)
    rest = product.hi + wide.mul_add(turns.hi, turn_lo, wide.mul_add(turns.lo, turn_hi, product.lo))
    rest = on.mul_add(x, 0.0, apply(f"to_{on.type.name}", rest))  # NaN for an infinite angle
    return Angle(floordiv(top, step), rest if centred else on.times_sign(rest, x))


def _fraction_of_turn(x: Expr, greatest_exponent: int) -> list[Expr]:
    """The fractional part of `|x| / (2 pi)`, for an `f64` of at least 1, as limbs from the least significant."""
    mantissa = apply("mod", bits(x), 2**52) + 2**52
    exponent = clamp(apply("mod", floordiv(bits(x), 2**52), 2**11) - 1023, 0, greatest_exponent)
    factor = [limb for word in reversed(_window(exponent - 52 + _WORD)) for limb in _limbs(word)]
    low, high = _limbs(mantissa)
    product: list[Expr] = []
    carry = ZERO
    for limb, below in zip(factor, [ZERO, *factor], strict=False):
        digit, carry = _limbs(low * limb + high * below + carry)
        product.append(digit)
    return product


def _limbs(word: Expr) -> tuple[Expr, Expr]:
    return apply("mod", word, 2**_LIMB), floordiv(word, 2**_LIMB)


def _window(start: Expr) -> list[Expr]:
    """The words of `1 / (2 pi)`, with a word of zeros in front, from bit `start` on."""
    first, offset = floordiv(start, _WORD), apply("mod", start, _WORD)
    words = [const((INVERSE_TURN >> TURN_BITS - _WORD * k) % 2**_WORD) for k in range(first.range.hi + _WINDOW + 1)]
    for level in reversed(range(first.range.hi.bit_length())):  # a barrel shifter, so that no table is needed
        distance = 1 << level
        moves = apply("ne", apply("and", first, distance), 0)
        moved = [select(moves, later, word) for word, later in zip(words, words[distance:], strict=False)]
        words = [*moved, *words[len(moved) :]][: _WINDOW + distance]
    return [
        apply("mod", apply("shl", word, offset), 2**_WORD) + apply("shr", following, _WORD - offset)
        for word, following in pairwise(words[: _WINDOW + 1])
    ]
