"""The building blocks of the approximations: polynomials, exact sums and products, and a float's bits.

A plain product that feeds a sum may later be fused with it. Whatever must be exact here is exact either way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lamina.analysis.algebra import Operand, apply
from lamina.analysis.expr import FALSE, TRUE, Expr, const, from_bits
from lamina.scalars import Element


class Pair(NamedTuple):
    """A number with twice the precision: a float, and the little that it leaves out."""

    hi: Expr
    lo: Expr


class Rounded(NamedTuple):
    """A whole number, as a float and as the low bits of an integer."""

    value: Expr
    bits: Expr


@dataclass(frozen=True)
class Arithmetic:
    """Floats of one type, on a processor with or without a fused multiply-add."""

    type: Element
    fma: bool
    widens: bool = True  # an `f32` may take a slow path through `f64`

    @property
    def _info(self) -> Any:
        return np.finfo(self.type.dtype)

    @property
    def mantissa_bits(self) -> int:
        return self._info.nmant

    @property
    def bias(self) -> int:
        return self._info.maxexp - 1

    @property
    def sign_bit(self) -> int:
        """As a negative number, which keeps an `f32`'s bits within a signed 32-bit lane."""
        return -(1 << self._info.bits - 1)

    @property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    def number(self, value: Operand) -> Expr:
        return value if isinstance(value, Expr) else const(value, self.type)

    def mul_add(self, a: Expr, b: Operand, c: Operand) -> Expr:
        return apply("fma", a, b, c) if self.fma else a * b + c

    def polynomial(self, x: Expr, coefficients: Mapping[Element, Sequence[float]]) -> Expr:
        *lower, top = coefficients[self.type]
        total = self.number(top)
        for coefficient in reversed(lower):
            total = self.mul_add(total, x, coefficient)
        return total

    def round_product(self, a: Expr, b: Operand, offset: int = 0) -> Rounded:
        """The integer nearest to `a * b`, which must be small. Its `bits` have `offset` added."""
        shifter = 1.5 * 2**self.mantissa_bits + offset  # floats of this size are the integers
        shifted = self.mul_add(a, b, shifter)
        return Rounded(shifted - shifter, bits(shifted))

    def power_of_two(self, biased_exponent: Expr) -> Expr:
        field = apply("and", biased_exponent, 4 * self.bias + 3)  # only the bits that the shift would drop are cleared
        return from_bits(field * (1 << self.mantissa_bits), self.type)

    def negate_if_odd(self, x: Expr, count: Expr) -> Expr:
        return from_bits(apply("xor", bits(x), apply("and", count, 1) * self.sign_bit), self.type)

    def times_sign(self, x: Expr, signed: Expr) -> Expr:
        if signed.range.lo > 0:
            return x
        return from_bits(apply("xor", bits(x), apply("and", bits(signed), self.sign_bit)), self.type)

    def exact_product(self, a: Expr, b: Operand) -> Pair:
        """Without a fused multiply-add it is only nearly exact, with half as many bits again as a float."""
        b = self.number(b)
        if self.fma:
            product = apply("fma", a, b, 0.0)  # a plain product could be fused, and so lose its rounding
            return Pair(product, apply("fma", a, b, -product))
        a_hi, b_hi = self._upper_half(a), self._upper_half(b)
        return exact_sum(a_hi * b_hi, a_hi * (b - b_hi) + (a - a_hi) * b)

    def _upper_half(self, x: Expr) -> Expr:
        return from_bits(apply("and", bits(x), -(2 << self.mantissa_bits // 2)), self.type)


def exact_sum(larger: Expr, smaller: Expr) -> Pair:
    """`larger` may also be zero. Neither may be an inexact plain product."""
    total = larger + smaller
    return Pair(total, (larger - total) + smaller)


def bits(x: Expr) -> Expr:
    return apply("to_bits", x)


def less(a: Operand, b: Operand) -> Expr:
    """`a < b`, which is a constant where the ranges decide it, so that cases that cannot occur drop out."""
    model = next(operand for operand in (a, b) if isinstance(operand, Expr))
    a, b = model.like(a), model.like(b)
    if a.range.lo >= b.range.hi:
        return FALSE
    return TRUE if a.range.hi < b.range.lo and not (a.range.nan or b.range.nan) else apply("lt", a, b)


def equal(a: Expr, b: Operand) -> Expr:
    b = a.like(b)
    return FALSE if a.range.hi < b.range.lo or b.range.hi < a.range.lo else apply("eq", a, b)


def is_nan(x: Expr) -> Expr:
    return apply("ne", x, x)


def limited(x: Expr, bound: float) -> Expr:
    """`x` clamped to `-bound..bound`. NaN stays NaN."""
    return apply("min", bound, apply("max", -bound, x))
