"""Extents that depend on a network's sizes. Arithmetic keeps one form, so most equal ones compare equal."""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeVar

from lamina.scalars import MAX_EXTENT

T = TypeVar("T")
_MAX_TERMS = 64
_MAX_TEXT = 4096


class Applied(NamedTuple):
    """A factor that is no polynomial."""

    operation: Literal["floordiv", "min", "max"]
    left: Dim
    right: Dim

    def __str__(self) -> str:
        if self.operation != "floordiv":
            return f"{self.operation}({self.left}, {self.right})"
        left, right = (text if text.isalnum() else f"({text})" for text in map(str, self[1:]))
        return f"({left} // {right})"


Product = tuple[str | Applied, ...]


@dataclass(frozen=True)
class Size:
    """A sum of products with integer coefficients, which is not a constant. Make one with `size` and arithmetic."""

    terms: tuple[tuple[Product, int], ...]

    def __add__(self, other: Dim) -> Dim:
        return _sum([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        return _sum((tuple(sorted(p + q, key=str)), a * b) for p, a in self.terms for q, b in _terms(other))

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _quotient(self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return _quotient(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: int) -> Dim:
        return other - other // self * self

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        terms = (" * ".join(map(str, product if c == 1 and product else (c, *product))) for product, c in self.terms)
        return " + ".join(terms).replace("+ -", "- ").replace("- 1 * ", "- ")

    @property
    def name(self) -> str | None:
        """If it is just one of the network's sizes."""
        return factor if isinstance(factor := _only_factor(self), str) else None


Dim = int | Size


def size(name: str) -> Dim:
    """The name must be an identifier."""
    return _factor(name)


def _factor(factor: str | Applied) -> Size:
    if len(str(factor)) > _MAX_TEXT // 2:
        raise OverflowError("an extent depends on the sizes in too intricate a way")
    return Size((((factor,), 1),))


def _only_factor(dim: Dim) -> str | Applied | None:
    match _terms(dim):
        case [((factor,), 1)]:
            return factor
        case _:
            return None


def _terms(dim: Dim) -> tuple[tuple[Product, int], ...]:
    return dim.terms if isinstance(dim, Size) else (((), int(dim)),)


def _sum(terms: Iterable[tuple[Product, int]]) -> Dim:
    totals = Counter[Product]()
    for product, coefficient in terms:
        totals[product] += coefficient
    kept = sorted(((p, c) for p, c in totals.items() if c), key=lambda term: (not term[0], [*map(str, term[0])]))
    if len(kept) > _MAX_TERMS:
        raise OverflowError(f"an extent has more than {_MAX_TERMS} terms")
    return Size(tuple(kept)) if any(product for product, _ in kept) else totals[()]


def _quotient(dividend: Dim, divisor: Dim) -> Dim:
    """A size that cancels is taken not to be zero."""
    if dividend == divisor != 0:
        return 1
    if len(_terms(divisor)) > 1 or divisor == 0:
        return _factor(Applied("floordiv", dividend, divisor)) if divisor else 0
    ((factors, scale),) = _terms(divisor)
    whole: list[tuple[Product, int]] = []
    for product, coefficient in _terms(dividend):
        if Counter(factors) <= Counter(product) and (coefficient % scale == 0 or not product):
            whole.append((tuple((Counter(product) - Counter(factors)).elements()), coefficient // scale))
    quotient = _sum(whole)
    rest = dividend - quotient * divisor
    if isinstance(rest, int) and (not factors or not rest):
        return quotient
    if factors or scale < 0:
        return quotient + _factor(Applied("floordiv", rest, divisor))
    constant = dict(_terms(rest)).get((), 0)
    if (common := math.gcd(scale, *(c for product, c in _terms(rest) if product))) > 1:
        return quotient + _sum((product, c // common) for product, c in _terms(rest)) // (scale // common)
    match _only_factor(rest - constant):
        case Applied("floordiv", inner, int(earlier)) if earlier > 0:  # (a // j + c) // k = (a + c * j) // (j * k)
            return quotient + (inner + constant * earlier) // (earlier * scale)
        case _:
            return quotient + _factor(Applied("floordiv", rest, divisor))


def _remainder(dividend: Dim, divisor: Dim) -> Dim:
    return dividend - _quotient(dividend, divisor) * divisor if divisor != 0 else 0


def ceildiv(dividend: Dim, positive: Dim) -> Dim:
    return (dividend + positive - 1) // positive


def product(dims: Iterable[Dim]) -> Dim:
    return functools.reduce(OPERATIONS["mul"], dims, 1)


def minimum(a: Dim, b: Dim) -> Dim:
    lo, hi = bounds(a - b)
    return a if hi <= 0 else b if lo >= 0 else _factor(Applied("min", *sorted((a, b), key=str)))


def maximum(a: Dim, b: Dim) -> Dim:
    lo, hi = bounds(a - b)
    return b if hi <= 0 else a if lo >= 0 else _factor(Applied("max", *sorted((a, b), key=str)))


def folded(dim: Dim, leaf: Callable[[int | str], T], combine: Callable[[str, T, T], T]) -> T:
    """The dim as a tree of `add`, `mul`, `floordiv`, `min` and `max` over numbers and names."""

    def factor(part: int | str | Applied) -> T:
        if isinstance(part, Applied):
            return combine(part.operation, folded(part.left, leaf, combine), folded(part.right, leaf, combine))
        return leaf(part)

    def chain(operation: str, parts: list[T]) -> T:
        return combine(operation, chain(operation, parts[:-1]), parts[-1]) if parts[1:] else parts[0]

    products = (product if c == 1 and product else (*product, c) for product, c in _terms(dim))
    return chain("add", [chain("mul", [*map(factor, parts)]) for parts in products])


OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": _quotient,
    "mod": _remainder,
    "neg": operator.neg,
    "min": minimum,
    "max": maximum,
}


def substituted(dim: Dim, sizes: Mapping[str, Dim]) -> Dim:
    def leaf(part: int | str) -> Dim:
        return sizes.get(part, size(part)) if isinstance(part, str) else part

    return dim if isinstance(dim, int) else folded(dim, leaf, lambda name, a, b: OPERATIONS[name](a, b))


def names_in(dim: Dim) -> set[str]:
    return folded(dim, lambda part: {part} if isinstance(part, str) else set[str](), lambda _, a, b: a | b)


@lru_cache(maxsize=4096)
def bounds(dim: Dim) -> tuple[int, int]:
    """Numbers that it never lies outside."""
    lo, hi = _bounds_by_parts(dim)
    varying = [term for term in _terms(dim) if term[0]]
    for factors, c in sorted(varying, key=lambda term: -len(str(term[0]))) if varying[1:] else ():
        match factors:
            case (Applied("floordiv", dividend, int(k)) as quotient,) if k > 0:
                # Terms may cancel once a quotient is written as (dividend - remainder) / k.
                least, most = bounds((dim - _factor(quotient) * c) * k + dividend * c)
                return max(lo, -((max(c, 0) * (k - 1) - least) // k)), min(hi, (most - min(c, 0) * (k - 1)) // k)
            case _:
                pass
    return lo, hi


_ON_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {**OPERATIONS, "min": min, "max": max, "floordiv": int.__floordiv__}


def _bounds_by_parts(dim: Dim) -> tuple[int, int]:
    def combine(name: str, a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
        if name == "floordiv" and b[0] <= 0:
            return 0 if min(a[0], b[0]) >= 0 else -max(map(abs, a)), max(map(abs, a))
        corners = [_ON_NUMBERS[name](x, y) for x in a for y in b]
        return min(corners), max(corners)

    return folded(dim, lambda part: (0, MAX_EXTENT) if isinstance(part, str) else (part, part), combine)


_OPERATORS: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv"}


def parsed(text: str) -> Dim:
    """The inverse of `str`. It raises `ValueError` for any other text."""

    def value(node: ast.expr) -> Dim:
        match node:
            case ast.Constant(int(number)):
                return int(number)
            case ast.Name(name):
                return size(name)
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return OPERATIONS[_OPERATORS[type(sign)]](value(left), value(right))
            case ast.Call(ast.Name("min" | "max" as name), [left, right], []):
                return OPERATIONS[name](value(left), value(right))
            case _:
                raise SyntaxError

    try:
        return value(ast.parse(text if len(text) <= _MAX_TEXT else "", mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError, OverflowError):
        raise ValueError(text) from None
