"""Builds expressions in their simplest form. Every rule keeps the exact value, NaN and the sign of zero included."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce

from lamina.analysis import ranges
from lamina.analysis.expr import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Array,
    Expr,
    assume,
    const,
    divisor_of,
    from_bits,
    index,
    linear,
    load,
    may_overflow,
    node,
    operation,
    postorder,
    remembering,
    terms_of,
)
from lamina.analysis.proofs import at_most
from lamina.analysis.ranges import FULL, Range
from lamina.scalars import BOOL, DOT_PRODUCTS, I64, Element

Operand = Expr | float


def apply(name: str, *operands: Operand) -> Expr:
    """An operation of `lamina.scalars`, or `fma`, `to_bits` or `rarely`. Python numbers take the others' type."""
    conditions = 1 if name in ("select", "rarely") else 0
    model = next((operand for operand in operands[conditions:] if isinstance(operand, Expr)), ZERO)
    return _simplified(name, *map(model.like, operands))


@remembering
def _simplified(name: str, *args: Expr) -> Expr:
    rule = _RULES.get(name) or (_convert if name.startswith(("to_", "wrap_")) and name != "to_bits" else None)
    return (rule and rule(name, *args)) or operation(name, *args)


def select(condition: Expr, chosen: Operand, otherwise: Operand) -> Expr:
    return apply("select", condition, chosen, otherwise)


def minimum(*values: Operand) -> Expr:
    return reduce(lambda a, b: apply("min", a, b), values[1:], ZERO.like(values[0]))


def maximum(*values: Operand) -> Expr:
    return reduce(lambda a, b: apply("max", a, b), values[1:], ZERO.like(values[0]))


def clamp(value: Expr, lo: Operand, hi: Operand) -> Expr:
    return minimum(maximum(value, lo), hi)


def floordiv(a: Operand, b: Operand) -> Expr:
    return apply("floordiv", a, b)


def ceildiv(a: Expr, positive: Operand) -> Expr:
    return floordiv(a + positive - 1, positive)


def all_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(lambda a, b: apply("and", a, b), conditions, TRUE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(lambda a, b: apply("or", a, b), conditions, FALSE)


def reduction(kind: str, term: Expr, indices: Sequence[Expr], condition: Expr = TRUE) -> Expr:
    """Combines the term over the indices, where the condition holds. See `lamina.analysis.reductions`."""
    if kind == "max" and term is ZERO:
        return ZERO

    def values() -> Range:
        if kind in ("argmin", "argmax"):
            return indices[0].range
        if kind in ("min", "max", "median") and not term.type.is_float:
            return term.range
        if kind == "wrapping_sum":
            return FULL[Element.i32]
        if kind == "sum" and not term.type.is_float:
            count = most_points(indices)
            return ranges.wrapping(min(term.range.lo * count, 0), max(term.range.hi * count, 0))
        return FULL[term.type]

    return node("reduce", I64 if kind.startswith("arg") else term.type, (term, condition, *indices), kind, values)


def most_points(indices: Iterable[Expr]) -> int:
    """An upper bound on how many points the indices cover together."""
    return math.prod(_most_values(*counter.args) for counter in indices)


def _most_values(lo: Expr, hi: Expr) -> int:
    if hi.op == "min":
        return min(_most_values(lo, end) for end in hi.args)
    width = hi.range.hi - lo.range.lo
    return max(min(width, (hi - lo).range.hi) + 1 if width < 2**62 else width + 1, 0)


def rebuilt(expr: Expr, args: Sequence[Expr]) -> Expr:
    """The same operation on other operands, simplified."""
    if tuple(args) == expr.args:
        return expr
    match expr.op:
        case "sum":
            return linear(zip(args, expr.data[0], strict=True), expr.data[1])
        case "index":
            return index(expr.data, *args)
        case "load":
            return load(expr.data, args)
        case "reduce":
            return reduction(expr.data, args[0], args[2:], args[1])
        case "assume":
            return assume(args[0], expr.data)
        case "from_bits":
            return from_bits(args[0], expr.data)
        case _:
            return apply(expr.op, *args)


def rewrite(roots: Sequence[Expr], rule: Callable[[Expr], Expr]) -> list[Expr]:
    """Applies the rule to every expression under the roots, once its operands have been rewritten."""
    new: dict[Expr, Expr] = {}
    for expr in postorder(roots):
        new[expr] = rule(rebuilt(expr, [new[arg] for arg in expr.args]))
    return [new[root] for root in roots]


def replace(roots: Sequence[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    """Puts other expressions in the place of some. An index is left alone in a reduction that runs over it."""
    only_counters = all(old in old.free for old in replacements)

    def operands(expr: Expr) -> Sequence[Expr]:
        return () if expr in replacements or (only_counters and expr.free.isdisjoint(replacements)) else expr.args

    new: dict[Expr, Expr] = {}
    for expr in postorder(roots, operands):
        args = operands(expr)
        new[expr] = rebuilt(expr, [new[arg] for arg in args]) if args else replacements.get(expr, expr)
    return [new[root] for root in roots]


def redirected(roots: Sequence[Expr], stand_ins: Mapping[Array, Array]) -> list[Expr]:
    """With the loads of some arrays made from others."""
    return rewrite(roots, lambda e: load(stand_ins[e.data], e.args) if e.op == "load" and e.data in stand_ins else e)


def _arithmetic(name: str, a: Expr, b: Expr) -> Expr:
    if name == "mul" and (one := a.like(1)) in (a, b):
        return b if a is one else a
    if name == "add" and a.type.is_float and a is not b:
        # Adding 0.0 changes only -0.0, so once is enough: last, where it keeps no terms apart.
        zero = a.like(0)
        kept = [next(e for e in term.args if e is not zero) if _adds_zero(term) else term for term in (a, b)]
        if kept != [a, b] or zero in kept:
            terms = [term for term in kept if term is not zero]
            return sum(terms[1:], terms[0]) + zero
    return a + b if name == "add" else a - b if name == "sub" else a * b


def _adds_zero(value: Expr) -> bool:
    return value.op == "add" and value.args.count(value.like(0)) == 1


def _extreme(name: str, a: Expr, b: Expr) -> Expr | None:
    if a is b:
        return a
    if a.type.is_float:
        if a.range.nan or b.range.nan or not (a.range.hi < b.range.lo or b.range.hi < a.range.lo):
            return None
        return a if (a.range.hi < b.range.lo) == (name == "min") else b
    for low, high in ((a, b), (b, a)):
        if at_most(low, high):
            return low if name == "min" else high
    for nest, other in ((a, b), (b, a)):
        # In min(min(p, q), r), one of p and q may be no less than r.
        for kept, dropped in (nest.args, nest.args[::-1]) if nest.op == name and not nest.arrays else ():
            if at_most(other, dropped) if name == "min" else at_most(dropped, other):
                return apply(name, kept, other)
    return _commuted(name, a, b)


def _commuted(name: str, a: Expr, b: Expr) -> Expr:
    return operation(name, *sorted((a, b), key=lambda operand: (operand.is_constant, operand.key)))


def _compare(name: str, a: Expr, b: Expr) -> Expr | None:
    if a.type.is_float:
        return const(name in ("le", "eq"), BOOL) if a is b and not a.range.nan else None
    if name in ("lt", "le"):
        strict = name == "lt"
        return TRUE if at_most(a, b, -strict) else FALSE if at_most(b, a, strict - 1) else None
    if a is b or at_most(a, b, -1) or at_most(b, a, -1):
        return const((a is b) == (name == "eq"), BOOL)
    if b is ZERO and a.op == "to_i64" and a.args[0].type is BOOL:
        return a.args[0] if name == "ne" else apply("not", a.args[0])
    return None


def _divide(name: str, a: Expr, b: Expr) -> Expr | None:
    """(d * q + r) // d is q + r // d, and its remainder is that of r."""
    if a.type.is_float or not b.is_constant or (d := b.data) <= 0:
        return None
    if name == "floordiv" and (first := divisor_of(a)) and first * d < 2**62:
        return floordiv(a.args[0], first * d)
    whole = ZERO
    if d == 1:
        whole, a = a, ZERO
    elif not a.arrays:
        survives_overflow = name == "mod" and d.bit_count() == 1
        terms, constant = terms_of(a)
        rest = {term: c for term, c in terms.items() if c % d}
        remainder = linear(rest.items(), constant % d)
        if survives_overflow or not (may_overflow(a) or may_overflow(remainder)):
            whole, a = linear([(t, c // d) for t, c in terms.items() if c % d == 0], constant // d), remainder
    if name == "floordiv":
        return whole + operation(name, a, b)
    return a - a.range.lo // d * d if a.range.lo // d == a.range.hi // d else operation(name, a, b)


def _shift(name: str, a: Expr, count: Expr) -> Expr | None:
    if not count.is_constant:
        return None
    bits = min(max(count.data, 0), 63)
    if name == "shl":
        return a * (1 << bits)
    return floordiv(a, 1 << bits) if bits < 63 else select(apply("lt", a, 0), -1, 0)


def _bitwise(name: str, a: Expr, b: Expr) -> Expr:
    if a.is_constant:
        a, b = b, a
    ones = TRUE if a.type is BOOL else const(-1)
    if a is b:
        return a.like(0) if name == "xor" else a
    if b.data == 0 and b.is_constant:
        return b if name == "and" else a
    if b is ones:
        return a if name == "and" else b if name == "or" else apply("not", a)
    if name == "and" and b.is_constant and b.data < 2**62 and b.data > 0 and (b.data + 1).bit_count() == 1:
        return apply("mod", a, b + 1)
    return _commuted(name, a, b)


def _neg(_: str, a: Expr) -> Expr:
    return -a


def _not(_: str, a: Expr) -> Expr | None:
    if a.type is I64:
        return -1 - a
    if a.op in ("lt", "le") and a.args[0].type is I64:
        return apply("le" if a.op == "lt" else "lt", *reversed(a.args))
    return a.args[0] if a.op == "not" else None


def _abs(_: str, a: Expr) -> Expr | None:
    if a.type is not I64:
        return None
    return a if a.range.lo >= 0 else -a if a.range.hi <= 0 else None


def _select(name: str, condition: Expr, a: Expr, b: Expr) -> Expr | None:
    if condition.is_constant or a is b:
        return b if condition is FALSE else a
    if a.type is BOOL and name == "select":
        if b.is_constant:
            return apply("and", condition, a) if b is FALSE else apply("or", apply("not", condition), a)
        if a.is_constant:
            return apply("or", condition, b) if a is TRUE else apply("and", apply("not", condition), b)
    if a is ONE and b is ZERO:
        return apply("to_i64", condition)
    if condition.op == "lt" and condition.args in ((a, b), (b, a)):
        return apply("min" if condition.args[0] is a else "max", a, b)
    return None


def _convert(name: str, a: Expr) -> Expr | None:
    element = Element[name.partition("_")[2]]
    if a.type is element:
        return a
    if element is BOOL:
        return apply("ne", a, 0)
    if a.type is BOOL:
        return operation("to_i64", a) if element.is_integer else select(a, const(1, element.reads_as), 0)
    if a.type is I64 and element.is_integer:
        if a.range.within(FULL[element]):
            return a
        if name == "wrap_i32" and a.op == "reduce" and a.data == "sum" and a.args[0].op in DOT_PRODUCTS:
            return reduction("wrapping_sum", a.args[0], a.args[2:], a.args[1])
        return clamp(a, *element.limits) if name.startswith("to_") else None
    return a if element is Element.f16 and (a.op == name or (a.op == "load" and a.data.element is element)) else None


_RULES: dict[str, Callable[..., Expr | None]] = {
    **dict.fromkeys(("add", "sub", "mul"), _arithmetic),
    **dict.fromkeys(("min", "max"), _extreme),
    **dict.fromkeys(("lt", "le", "eq", "ne"), _compare),
    **dict.fromkeys(("floordiv", "mod"), _divide),
    **dict.fromkeys(("shl", "shr"), _shift),
    **dict.fromkeys(("and", "or", "xor"), _bitwise),
    **dict.fromkeys(("select", "rarely"), _select),
    "neg": _neg,
    "not": _not,
    "abs": _abs,
}
