"""Expressions of OpenCL C, with their types, and with no more casts or parentheses than a reader wants."""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import groupby, takewhile
from typing import Literal, NamedTuple

import numpy as np

from lamina.target import OPENCL_LANES

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_FLOATS = {16: "half", 32: "float", 64: "double"}


class Type(NamedTuple):
    """A scalar has one lane. A vector of truth values is `signed`, and holds -1 for true."""

    kind: Literal["bool", "signed", "unsigned", "float"]
    bits: int
    lanes: int = 1

    def __str__(self) -> str:
        if self.kind == "bool":
            return "bool"
        name = _FLOATS[self.bits] if self.kind == "float" else "u" * (self.kind == "unsigned") + _INTEGERS[self.bits]
        return name if self.lanes == 1 else f"{name}{self.lanes}"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def mask(self) -> "Type":
        """The type of a comparison of these."""
        return BOOL if self.lanes == 1 else self._replace(kind="signed")

    def signed(self, is_signed: bool = True) -> "Type":
        return self._replace(kind="signed" if is_signed else "unsigned") if self.is_integer else self

    def times(self, lanes: int) -> "Type":
        return self._replace(lanes=lanes)


BOOL, INT, UINT, LONG = Type("bool", 1), Type("signed", 32), Type("unsigned", 32), Type("signed", 64)
Binding = IntEnum("Binding", "CHOICE OR AND BIT_OR XOR BIT_AND EQUALITY ORDER SHIFT SUM PRODUCT PREFIX POSTFIX")
_OPERATORS = {
    operator: Binding[name]
    for name, operators in {
        "OR": "||",
        "AND": "&&",
        "BIT_OR": "|",
        "XOR": "^",
        "BIT_AND": "&",
        "EQUALITY": "== !=",
        "ORDER": "< <= > >=",
        "SHIFT": "<< >>",
        "SUM": "+ -",
        "PRODUCT": "* / %",
    }.items()
    for operator in operators.split()
}
# Operands that bind more loosely than these get parentheses, though C would do without some.
_LOOSEST_OPERANDS = {
    **dict.fromkeys((Binding.OR, Binding.AND), Binding.EQUALITY),
    **dict.fromkeys((Binding.BIT_OR, Binding.XOR, Binding.BIT_AND, Binding.SHIFT), Binding.PREFIX),
    **dict.fromkeys((Binding.EQUALITY, Binding.ORDER), Binding.SHIFT),
}


class Term(NamedTuple):
    text: str
    type: Type
    binding: Binding = Binding.POSTFIX
    source: "Term | None" = None  # the integer that this one converts, or the scalar that it repeats
    number: float | None = None  # in every lane

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    @property
    def is_light(self) -> bool:
        """Whether it is too slight to be worth a variable."""
        is_free = self.source is not None and self.source.type.lanes == 1 and self.source.is_light
        return is_free or self.number is not None or self.text.isidentifier()


def literal(number: float, type: Type) -> Term:
    """An integer keeps its low bits."""
    if type.kind == "bool":
        return Term("true" if number else "false", type, number=bool(number))
    if type.lanes > 1:
        scalar = literal(number, type.times(1))
        return Term(f"({type})({implicit(scalar, type).text})", type, Binding.PREFIX, scalar, scalar.number)
    if type.kind == "float":
        text = _float_text(number, type)
        return Term(text, type, Binding.PREFIX if text[0] in "-(" else Binding.POSTFIX, number=number)
    least = -(1 << type.bits - 1) if type.kind == "signed" else 0
    number = (int(number) - least) % (1 << type.bits) + least
    source = literal(number, INT) if type != INT and abs(number) < 1 << 31 else None
    if type.bits < 32:
        return Term(f"({type}){number}", type, Binding.PREFIX, source, number)
    if number == least < 0:
        return Term(f"{str(type).upper()}_MIN", type, number=number)
    text = f"{number:#x}" if number >> 30 > 0 else str(number)
    text += "u" * (type.kind == "unsigned") + "L" * (type.bits == 64)
    return Term(text, type, Binding.PREFIX if number < 0 else Binding.POSTFIX, source, number)


def _float_text(number: float, type: Type) -> str:
    if math.isfinite(number):
        return repr(float(number)) if type.bits == 64 else f"{np.float32(number)!s}f"
    return "(double)" * (type.bits == 64) + "-" * (number < 0) + ("NAN" if math.isnan(number) else "INFINITY")


def convert(term: Term, type: Type) -> Term:
    """As C converts each lane. A scalar is repeated."""
    old = term.type
    if old == type:
        return term
    are_integers = old.is_integer and type.is_integer
    if term.number is not None and (are_integers or (old.kind == "bool" and type.is_integer)):
        return literal(term.number, type)
    if term.source and are_integers and (old.bits == type.bits or term.source.type.lanes < old.lanes):
        return convert(term.source, type)
    if type.kind == "float" and _is_extension(term):
        return convert(term.source or term, type)
    if old.lanes < type.lanes:
        scalar = convert(term, type.times(1))
        return Term(f"({type})({implicit(scalar, type).text})", type, Binding.PREFIX, scalar, term.number)
    source = term if type.is_integer and old.kind != "float" else None
    if type.lanes == 1:
        return Term(f"({type}){term.within(Binding.PREFIX)}", type, Binding.PREFIX, source)
    function = "as" if are_integers and old.bits == type.bits else "convert"
    return Term(f"{function}_{type}({term.text})", type, source=source)


def _is_extension(term: Term) -> bool:
    """Whether it has the same value as its source."""
    old, new = term.source and term.source.type, term.type
    return bool(old and old.is_integer and old.bits < new.bits and (old.kind, new.kind) != ("signed", "unsigned"))


def implicit(term: Term, type: Type) -> Term:
    """The term where C converts it to the type unasked. A cast that drops bits stays, for the reader."""
    term = convert(term, type.times(term.type.lanes))
    source = term.source
    is_plain = source and term.type.lanes == 1 and (source.type.bits <= type.bits or source.number is not None)
    return source if source and is_plain else term


def _usual(a: Type, b: Type) -> Type:
    """C's usual arithmetic conversions, for scalar integers."""
    return max((INT if type.bits < 32 else type for type in (a, b)), key=lambda t: (t.bits, t.kind == "unsigned"))


def scalar_of(term: Term) -> Term:
    """What all the lanes are, if that is plain, and otherwise the term itself."""
    return term.source if term.source and term.source.type.lanes < term.type.lanes else term


def infix(operator: str, a: Term, b: Term, type: Type) -> Term:
    """The operands as they stand. `type` is that of the result."""
    binding = _OPERATORS[operator]
    loosest = _LOOSEST_OPERANDS.get(binding, binding)
    is_chain = a.binding is binding and binding not in (Binding.EQUALITY, Binding.ORDER, Binding.SHIFT)
    return Term(
        f"{a.text if is_chain else a.within(loosest)} {operator} {b.within(max(loosest, binding + 1))}", type, binding
    )


def binary(operator: str, a: Term, b: Term, type: Type) -> Term:
    """Computed in the type, or for a narrow scalar as if it were."""
    a, b = convert(a, type), convert(b, type)
    is_test = _OPERATORS[operator] in (Binding.EQUALITY, Binding.ORDER)
    wide = type
    if type.lanes > 1:
        a, b = (a, scalar_of(b)) if scalar_of(b) is not b else (scalar_of(a), b)
        a, b = (implicit(term, type) if term.number is not None and type.bits >= 32 else term for term in (a, b))
    elif type.is_integer:
        wide = type if type.bits >= 32 else UINT if operator == "*" else INT  # two `ushort`s can overflow an `int`
        a, b = convert(a, wide), convert(b, wide)
        bare_a, bare_b = implicit(a, wide), implicit(b, wide)
        a, b = next(pair for pair in ((bare_a, bare_b), (bare_a, b), (a, b)) if _usual(*(t.type for t in pair)) == wide)
    return infix(operator, a, b, type.mask) if is_test else convert(infix(operator, a, b, wide), type)


def prefix(operator: str, term: Term) -> Term:
    return Term(operator + term.within(Binding.POSTFIX), term.type, Binding.PREFIX)


def choice(condition: Term, a: Term, b: Term, type: Type) -> Term:
    """Lane by lane, if the condition has lanes."""
    if condition.type.lanes > 1:
        condition = convert(condition, type.mask)
    a, b = convert(a, type), convert(b, type)
    if type.lanes == 1 and type.is_integer and _usual(implicit(a, type).type, implicit(b, type).type) == type:
        a, b = implicit(a, type), implicit(b, type)
    text = f"{condition.within(Binding.OR)} ? {a.within(Binding.OR)} : {b.within(Binding.OR)}"
    chosen = Term(text, type, Binding.CHOICE)
    return convert(chosen._replace(type=INT), type) if type.lanes == 1 and 1 < type.bits < 32 else chosen


def call(function: str, arguments: Iterable[Term | str], type: Type) -> Term:
    return Term(f"{function}({', '.join(a if isinstance(a, str) else a.text for a in arguments)})", type)


def swizzle(vector: Term, lanes: Sequence[int]) -> Term:
    type, everything = vector.type, list(range(vector.type.lanes))
    if list(lanes) == everything:
        return vector
    if (scalar := scalar_of(vector)) is not vector:
        return convert(scalar, type.times(len(lanes)))
    half = type.lanes // 2
    if type.lanes > OPENCL_LANES[0]:  # whose lanes have no names
        first = 0 if lanes[0] < half else half
        part = Term(f"{vector.within(Binding.POSTFIX)}.{'hi' if first else 'lo'}", type.times(half))
        return swizzle(part, [lane - first for lane in lanes])
    halves = {"lo": everything[:half], "hi": everything[half:], "even": everything[::2], "odd": everything[1::2]}
    name = next((name for name, picks in halves.items() if type.lanes > 3 and picks == list(lanes)), None)
    name = name or "s" + "".join(f"{lane:x}" for lane in lanes)
    return Term(f"{vector.within(Binding.POSTFIX)}.{name}", type.times(len(lanes)))


def _swizzled_together(picks: list[int]) -> int:
    """How many of the first. In a long vector they must be a whole half, or in one group of 16."""
    for count in (64, 32):
        if picks[0] % count == 0 and picks[:count] == list(range(picks[0], picks[0] + count)):
            return count
    near = len(list(takewhile(lambda lane: lane // 16 == picks[0] // 16, picks)))
    return next(count for count in OPENCL_LANES if count <= near)


def assembled(lanes: Sequence[tuple[Term, int]]) -> Term:
    """A vector of these lanes of other terms, all of one element type."""
    parts: list[Term] = []
    for vector, group in groupby(lanes, lambda lane: lane[0]):
        picks = [lane for _, lane in group]
        while picks:
            count = _swizzled_together(picks) if vector.type.lanes > 1 else 1
            parts.append(swizzle(vector, picks[:count]))
            picks = picks[count:]
    type = parts[0].type.times(len(lanes))
    listed = ", ".join(implicit(part, type).text for part in parts)
    return parts[0] if len(parts) == 1 else Term(f"({type})({listed})", type, Binding.PREFIX)
