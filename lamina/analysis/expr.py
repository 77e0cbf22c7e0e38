"""Hash-consed expressions: equal ones are one object, so a program is a DAG and `is` compares it.

Analyses run on these rather than on ops. Each knows its range and what it depends on from the moment it is made.
Integers are ideal 64-bit values, and sums of them have one normal form. `+`, `-` and `*` work on expressions and
Python numbers; every other operation is built, and simplified, by `lamina.analysis.algebra.apply`.

Besides the operations of `lamina.scalars`, an expression's `op` is one of:

| `op`        | `args`                    | `data`                  | Meaning                                         |
| ----------- | ------------------------- | ----------------------- | ----------------------------------------------- |
| `const`     |                           | the number              |                                                 |
| `symbol`    |                           | a `Name`                | a value that is fixed in the code at hand       |
| `variable`  |                           | a `Name`                | a value that a loop carries                     |
| `index`     | least, greatest           | a `Name`                | a loop's counter                                |
| `sum`       | terms                     | coefficients, constant  | a linear combination of integers                |
| `load`      | indices                   | an `Array`              | an element, which is safe to read               |
| `reduce`    | term, condition, *indices | the kind                | see `lamina.analysis.reductions`                |
| `assume`    | an integer                | a `Range`               | the same, known to lie in that range            |
| `truncate`  | a float                   |                         | the integer part of a float known to fit        |
| `fma`       | a, b, c                   |                         | `a * b + c`, rounded once                       |
| `to_bits`   | a float                   |                         | its bits, as a signed integer                   |
| `from_bits` | an integer                | the float type          | the float with its low bits                     |
| `rarely`    | condition, slow, usual    |                         | a `select` that computes `slow` only when asked |
"""

from __future__ import annotations

import itertools
import math
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, wraps
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from lamina.analysis import ranges
from lamina.analysis.ranges import FULL, Range
from lamina.integers import wrapped
from lamina.scalars import BOOL, F32, I64, OPERATIONS, Element

T = TypeVar("T")
_P = ParamSpec("_P")


@dataclass(eq=False)
class Name:
    """The identity of a leaf. Its label is for people, and for ordering terms."""

    label: str


@dataclass(eq=False)
class Array(Name):
    """Something to load from."""

    element: Element
    range: Range

    def element_at(self, indices: tuple[int, ...]) -> float | None:
        """The element, if it is known at compile time."""
        return None


class Expr:
    __slots__ = ("__weakref__", "args", "arrays", "data", "free", "height", "key", "op", "range", "type")

    op: str
    type: Element
    args: tuple[Expr, ...]
    data: Any
    range: Range
    free: frozenset[Expr]  # the indices and variables that it depends on
    arrays: frozenset[Array]  # those that it loads from
    height: int
    key: int  # a hash of its structure, the same in every process, which orders commuting operands

    @property
    def is_constant(self) -> bool:
        return self.op == "const"

    def like(self, value: Expr | float) -> Expr:
        """The value, as an expression of this one's type."""
        return value if isinstance(value, Expr) else const(value, self.type)

    def __add__(self, other: Expr | float) -> Expr:
        other = self.like(other)
        return linear([(self, 1), (other, 1)]) if self.type is I64 else operation("add", self, other)

    def __sub__(self, other: Expr | float) -> Expr:
        other = self.like(other)
        return linear([(self, 1), (other, -1)]) if self.type is I64 else operation("sub", self, other)

    def __mul__(self, other: Expr | float) -> Expr:
        a, b = sorted((self, self.like(other)), key=lambda operand: (operand.is_constant, operand.key))
        return linear([(a, b.data)]) if self.type is I64 and b.is_constant else operation("mul", a, b)

    def __neg__(self) -> Expr:
        return linear([(self, -1)]) if self.type is I64 else operation("neg", self)

    def __rsub__(self, other: float) -> Expr:
        return self.like(other) - self

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        if self.op == "sum":
            terms = [f"{c}*{term}" if c != 1 else f"{term}" for term, c in terms_of(self)[0].items()]
            return f"({' + '.join([*terms, str(self.data[1])] if self.data[1] else terms)})".replace("+ -", "- ")
        if self.op == "load":
            return f"{self.data.label}{list(self.args)}"
        if isinstance(self.data, Name):
            return self.data.label
        return str(self.data) if self.is_constant else f"{self.op}({', '.join(map(repr, self.args))})"


_interned: weakref.WeakValueDictionary[tuple[Any, ...], Expr] = weakref.WeakValueDictionary()
_REMEMBERED = 1 << 13
_MAX_BLENDED = 3
_NEVER_PRODUCTS = ("const", "to_f32", "to_f64", "floor", "ceil", "round")
_NOTHING: frozenset[Any] = frozenset()


@cache
def _text_key(text: str) -> int:
    return zlib.crc32(text.encode())


def _union(a: frozenset[T], b: frozenset[T]) -> frozenset[T]:
    return a if b <= a else b if a <= b else a | b


def remembering(function: Callable[_P, T]) -> Callable[_P, T]:
    """Keeps the latest results for operands that load nothing. The same bounds come up for stage after stage.

    What a load gives may change with its array, and keeping one would keep its whole pipeline.
    """
    remembered = cast(Callable[_P, T], lru_cache(_REMEMBERED)(function))

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> T:
        for arg in args:
            if type(arg) is Expr and arg.arrays:
                return function(*args, **kwargs)
        return remembered(*args, **kwargs)

    return call


def node(op: str, type: Element, args: tuple[Expr, ...], data: Any, values: Callable[[], Range]) -> Expr:
    """The one expression with these parts. An integer that has only one possible value is that constant."""
    identity = (op, type, args, repr(data) if isinstance(data, float) else data)  # 0.0 is not -0.0, and NaN is NaN
    if (found := _interned.get(identity)) is not None:
        return found
    known = values()
    if known.lo == known.hi and not type.is_float and op not in ("const", "index"):
        return const(known.lo, type)
    made = _interned[identity] = Expr()
    made.op, made.type, made.args, made.data, made.range = op, type, args, data, known
    made.free, made.arrays, made.height = _NOTHING, _NOTHING, 1
    for arg in args:
        made.free, made.arrays = _union(made.free, arg.free), _union(made.arrays, arg.arrays)
        made.height = max(made.height, arg.height + 1)
    if op in ("index", "variable"):
        made.free |= {made}
    elif op == "reduce":
        made.free -= frozenset(args[2:])
    elif op == "load":
        made.arrays |= frozenset([cast(Array, data)])
    detail = zlib.crc32((data.label if isinstance(data, Name) else repr(data)).encode())
    made.key = hash((_text_key(op), detail, *[arg.key for arg in args]))
    return made


@lru_cache(maxsize=4096)
def _integer(value: int) -> Expr:
    value = wrapped(value)
    return node("const", I64, (), value, lambda: Range(value, value))


def const(value: float, type: Element = I64) -> Expr:
    if type is I64:
        return _integer(int(value))
    if type is F32:
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
    number = float(value) if type.is_float else wrapped(int(value))
    return node("const", type, (), number, lambda: FULL[type] if math.isnan(number) else Range(number, number))


ZERO, ONE, FALSE, TRUE = const(0), const(1), const(0, BOOL), const(1, BOOL)


def symbol(label: str, type: Element, values: Range | None = None) -> Expr:
    return node("symbol", type, (), Name(label), lambda: values or FULL[type])


def variable(label: str, type: Element, values: Range | None = None) -> Expr:
    return node("variable", type, (), Name(label), lambda: values or FULL[type])


def index(name: str | Name, lo: Expr, hi: Expr) -> Expr:
    """A counter that takes the values `lo..hi`. Whatever uses it may assume that there is at least one."""
    name = Name(name) if isinstance(name, str) else name
    return node("index", I64, (lo, hi), name, lambda: Range(lo.range.lo, max(lo.range.lo, hi.range.hi)))


def load(array: Array, indices: Iterable[Expr]) -> Expr:
    indices, type = tuple(indices), array.element.reads_as
    if all(i.is_constant for i in indices) and (known := array.element_at(tuple(i.data for i in indices))) is not None:
        return const(known, type)
    return node("load", type, indices, array, lambda: array.range)


def assume(value: Expr, values: Range) -> Expr:
    return value if value.range.within(values) else node("assume", I64, (value,), values, lambda: values)


def from_bits(bits: Expr, type: Element) -> Expr:
    return node("from_bits", type, (bits,), type, lambda: FULL[type])


def operation(name: str, *args: Expr) -> Expr:
    """The operation as it stands, or its value if every operand is constant."""
    known, operand_type = OPERATIONS.get(name), args[-1].type
    type = I64 if name in ("to_bits", "truncate") else (known and known.gives) or operand_type
    if known and all(arg.is_constant for arg in args):
        return const(known(*(arg.type.dtype.type(arg.data) for arg in args)).item(), type)

    def values() -> Range:
        # Inlining may yet put a product in the place of any summand, and the two may then be fused.
        fuses = [name in ("add", "sub") and arg.op not in _NEVER_PRODUCTS for arg in args]
        operands = [ranges.unrounded(a.range, type) if f else a.range for a, f in zip(args, fuses, strict=True)]
        return ranges.of_operation(name, type, operand_type, operands)

    return node(name, type, args, None, values)


def kept_whole(value: Expr) -> Expr:
    """The same integer, which no sum will take apart."""
    return node("assume", I64, (value,), value.range, lambda: value.range) if value.op == "sum" else value


def with_args(expr: Expr, args: Sequence[Expr]) -> Expr:
    """The same expression from other operands of equal value. Its range stands, and nothing is simplified."""
    return node(expr.op, expr.type, tuple(args), expr.data, lambda: expr.range)


def terms_of(expr: Expr) -> tuple[dict[Expr, int], int]:
    """An integer as coefficients of terms, and a constant."""
    if expr.op == "sum":
        terms = dict.fromkeys(expr.args, 0)
        for term, coefficient in zip(expr.args, expr.data[0], strict=True):
            terms[term] += coefficient
        return terms, expr.data[1]
    return ({}, expr.data) if expr.is_constant else ({expr: 1}, 0)


def span(terms: Mapping[Expr, int], constant: int) -> tuple[int, int]:
    """The least and greatest value of a linear combination, were there no overflow."""
    lo = hi = constant
    for term, c in terms.items():
        lo += c * (term.range.lo if c > 0 else term.range.hi)
        hi += c * (term.range.hi if c > 0 else term.range.lo)
    return lo, hi


def linear(parts: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    """The sum of integers times coefficients. An inner sum of several loaded values stays whole: it may be shared."""
    terms: dict[Expr, int] = {}
    for part, scale in parts:
        if part.op == "sum" and part.arrays and sum(bool(term.arrays) for term in part.args) > 1:
            inner, offset = {part: 1}, 0
        else:
            inner, offset = terms_of(part)
        constant += scale * offset
        for term, c in inner.items():
            terms[term] = terms.get(term, 0) + scale * c
    ordered = sorted(terms.items(), key=lambda item: item[0].key)
    terms, constant = {term: wrapped(c) for term, c in ordered if wrapped(c)}, wrapped(constant)
    if not terms:
        return const(constant)
    if not constant and list(terms.values()) == [1]:
        return next(iter(terms))
    data = (tuple(terms.values()), constant)
    return node("sum", I64, tuple(terms), data, lambda: ranges.wrapping(*_blend_span(terms, constant)))


def _blend_span(terms: Mapping[Expr, int], constant: int) -> tuple[int, int]:
    """As `span`, but tight for a blend such as `a * t + b * (255 - t)`, whose extremes are at corners."""
    if len(terms) > _MAX_BLENDED or not any(term.op == "mul" for term in terms):
        return span(terms, constant)

    def parts(factor: Expr) -> tuple[dict[Expr, int], int]:
        factor = factor.args[0] if factor.op == "assume" and factor.args[0].range == factor.range else factor
        is_simple = len(factor.args) <= 2 and not may_overflow(factor) and all(a.op != "mul" for a in factor.args)
        return terms_of(factor) if is_simple else ({factor: 1}, 0)

    products = {term: [parts(factor) for factor in (term.args if term.op == "mul" else [term])] for term in terms}
    uses = [atom for factors in products.values() for atoms, _ in factors for atom in atoms]
    atoms = list(dict.fromkeys(uses))
    has_square = any(len(factors) > 1 and factors[0][0].keys() & factors[1][0] for factors in products.values())
    if has_square or len(atoms) == len(uses) or len(atoms) > _MAX_BLENDED:
        return span(terms, constant)
    corners = (dict(zip(atoms, ends, strict=True)) for ends in itertools.product(*(atom.range[:2] for atom in atoms)))
    values = [
        sum(c * math.prod(sum(k * at[a] for a, k in f.items()) + n for f, n in products[t]) for t, c in terms.items())
        for at in corners
    ]
    lo, hi = span(terms, constant)
    return max(min(values) + constant, lo), min(max(values) + constant, hi)


def may_overflow(expr: Expr) -> bool:
    """Whether an integer may have wrapped round, so that its parts say nothing of its order."""
    return expr.range == FULL[I64]


def postorder(roots: Iterable[Expr], operands: Callable[[Expr], Sequence[Expr]] = lambda e: e.args) -> Iterator[Expr]:
    """Each expression under the roots once, operands first. `operands` may leave out what is of no interest."""
    seen: set[Expr] = set()
    stack: list[tuple[Expr | None, Iterator[Expr]]] = [(None, iter(list(roots)))]
    while stack:
        for expr in stack[-1][1]:
            if expr not in seen:
                seen.add(expr)
                if args := operands(expr):
                    stack.append((expr, iter(args)))
                    break
                yield expr
        else:
            if done := stack.pop()[0]:
                yield done


def loads_in(roots: Iterable[Expr]) -> list[Expr]:
    return [expr for expr in postorder(roots, lambda e: e.args if e.arrays else ()) if expr.op == "load"]


def reductions_in(roots: Iterable[Expr]) -> list[Expr]:
    """Inner ones first."""
    return [expr for expr in postorder(roots) if expr.op == "reduce"]


def arrays_in(roots: Iterable[Expr]) -> frozenset[Array]:
    return frozenset[Array]().union(*(expr.arrays for expr in roots))


def conjuncts(condition: Expr) -> list[Expr]:
    return [e for e in postorder([condition], lambda e: e.args if e.op == "and" else ()) if e.op != "and"]


def divisor_of(expr: Expr, op: str = "floordiv") -> int | None:
    """The constant, if this is a quotient (or else that op) of a division by a positive one."""
    return expr.args[1].data if expr.op == op and expr.args[1].is_constant and expr.args[1].data > 0 else None
