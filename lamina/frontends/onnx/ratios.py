"""Numbers that depend on a network's sizes, as exporters compute them from shapes. The arithmetic is exact."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from lamina.dialects.tensor import dims
from lamina.dialects.tensor.dims import Dim, Size


@dataclass(frozen=True)
class Ratio:
    """An integer or a `bool` has the denominator 1."""

    numerator: Dim
    denominator: Dim = 1
    """It is positive."""
    is_natural: bool = False
    """Whether it is made from extents in a way that keeps it from being negative, which its bounds may not show."""

    @staticmethod
    def of(number: Any) -> Ratio:
        """A NumPy float stands for a simple fraction that rounds to it, such as 7 / 10 for 0.7."""
        if isinstance(number, Ratio):
            return number
        exact = Fraction(number.item())
        near = (exact.limit_denominator(2**bits) for bits in range(0, 32, 2))
        simple = next((each for each in near if type(number)(each) == number), exact)
        return Ratio(simple.numerator, simple.denominator, simple >= 0)

    @staticmethod
    def reduced(numerator: Dim, denominator: Dim, is_natural: bool = False) -> Ratio:
        if (whole := numerator // denominator) * denominator == numerator:
            return Ratio(whole, 1, is_natural)
        common = math.gcd(numerator, denominator) if isinstance(numerator, int) and isinstance(denominator, int) else 1
        return Ratio(numerator // common, denominator // common, is_natural)

    @property
    def fraction(self) -> Fraction | None:
        """If it does not depend on the sizes."""
        if isinstance(self.numerator, Size) or isinstance(self.denominator, Size):
            return None
        return Fraction(self.numerator, self.denominator)

    def __add__(self, other: Ratio) -> Ratio:
        total = self.numerator * other.denominator + other.numerator * self.denominator
        return Ratio.reduced(total, self.denominator * other.denominator, self.is_natural and other.is_natural)

    def __neg__(self) -> Ratio:
        return Ratio(-self.numerator, self.denominator, dims.bounds(self.numerator)[1] <= 0)

    def __sub__(self, other: Ratio) -> Ratio:
        return self + -other

    def __mul__(self, other: Ratio) -> Ratio:
        is_natural = self.is_natural and other.is_natural
        return Ratio.reduced(self.numerator * other.numerator, self.denominator * other.denominator, is_natural)

    def __truediv__(self, other: Ratio) -> Ratio:
        if other.numerator == 0:
            raise ZeroDivisionError
        sign = 1 - 2 * other.negative().numerator
        return self * Ratio(sign * other.denominator, sign * other.numerator, other.is_natural)

    def negative(self) -> Ratio:
        """1 if it is, and 0 if it is not."""
        return _truth(0 if self.is_natural else dims.minimum(dims.maximum(-self.numerator, 0), 1))

    def floor(self) -> Ratio:
        return Ratio(self.numerator // self.denominator, 1, self.is_natural)

    def ceil(self) -> Ratio:
        return Ratio(dims.ceildiv(self.numerator, self.denominator), 1, self.is_natural)

    def truncated(self) -> Ratio:
        if self.is_natural or self.denominator == 1:
            return self.floor()
        above, below = (dims.maximum(part, 0) // self.denominator for part in (self.numerator, -self.numerator))
        return Ratio(above - below)


ZERO, ONE = Ratio(0, 1, True), Ratio(1, 1, True)


def _truth(zero_or_one: Dim) -> Ratio:
    return Ratio(zero_or_one, 1, True)


def _less(a: Ratio, b: Ratio) -> Ratio:
    return ONE if b.is_natural and a.negative() == ONE else (a - b).negative()


def _not(a: Ratio) -> Ratio:
    return _truth(1 - a.numerator)


def _differs(a: Ratio, b: Ratio) -> Ratio:
    return _less(a, b) + _less(b, a)


def _select(condition: Ratio, a: Ratio, b: Ratio) -> Ratio:
    return a if condition == ONE else b if condition == ZERO else condition * a + _not(condition) * b


def _chosen(choose: Callable[[Dim, Dim], Dim], a: Ratio, b: Ratio, is_natural: bool) -> Ratio:
    numerator = choose(a.numerator * b.denominator, b.numerator * a.denominator)
    return Ratio.reduced(numerator, a.denominator * b.denominator, is_natural)


def minimum(a: Ratio, b: Ratio) -> Ratio:
    return _chosen(dims.minimum, a, b, a.is_natural and b.is_natural)


def maximum(a: Ratio, b: Ratio) -> Ratio:
    return _chosen(dims.maximum, a, b, a.is_natural or b.is_natural)


def _remainder(a: Ratio, b: Ratio) -> Ratio:
    rest = a - (a / b).floor() * b
    return Ratio(rest.numerator, rest.denominator, b.is_natural)


_UNARY: dict[str, Callable[[Ratio], Ratio]] = {
    "neg": Ratio.__neg__,
    "floor": Ratio.floor,
    "ceil": Ratio.ceil,
    "abs": lambda a: a if a.is_natural else _chosen(dims.maximum, a, -a, True),
    "relu": lambda a: maximum(a, ZERO),
}
_BINARY: dict[str, Callable[[Ratio, Ratio], Ratio]] = {
    "add": Ratio.__add__,
    "sub": Ratio.__sub__,
    "mul": Ratio.__mul__,
    "div": Ratio.__truediv__,
    "mod": _remainder,
    "fmod": lambda a, b: a - (a / b).truncated() * b,
    "min": minimum,
    "max": maximum,
    "lt": _less,
    "le": lambda a, b: _not(_less(b, a)),
    "eq": lambda a, b: _not(_differs(a, b)),
    "ne": _differs,
}
_TERNARY: dict[str, Callable[[Ratio, Ratio, Ratio], Ratio]] = {
    "clip": lambda a, lo, hi: minimum(maximum(a, lo), hi),
    "select": _select,
}
FUNCTIONS: dict[str, Callable[..., Ratio]] = {**_UNARY, **_BINARY, **_TERNARY}
"""Those of `tensor.map` that keep a ratio a ratio. An integer result is then truncated."""

LOGIC: dict[str, Callable[..., Ratio]] = {
    "not": _not,
    "and": minimum,
    "or": maximum,
    "xor": _differs,
    "select": _select,
}
"""Those that take `bool`."""
