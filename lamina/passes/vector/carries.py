"""Means, distances and saturated sums of two integers, in forms that need no wider lanes than the integers do.

LLVM knows each form, and has one or two instructions for it.
"""

from lamina.analysis.expr import ZERO, Expr, assume, const, kept_whole, operation, terms_of
from lamina.analysis.ranges import FULL, hull, narrowest
from lamina.scalars import I64


def without_carry(expr: Expr) -> Expr:
    if expr.op not in ("floordiv", "abs", "min", "max") or expr.type is not I64 or len(expr.args[0].args) != 2:
        return expr
    terms, constant = terms_of(expr.args[0])
    if len(terms) != 2:
        return expr
    a, b = sorted(terms, key=terms.__getitem__, reverse=True)
    element, bound = narrowest(hull([a.range, b.range])), expr.args[-1]
    is_unsigned = a.range.lo >= 0 and b.range.lo >= 0
    if element.dtype.itemsize > 4:
        return expr
    match expr.op, terms[a], terms[b], constant:
        case "floordiv", 1, 1, (0 | 1) if is_unsigned and bound is const(2):
            half = operation("floordiv", operation("xor", a, b), bound)
            found = operation("or", a, b) - half if constant else operation("and", a, b) + half
        case "abs", 1, -1, 0 if narrowest(expr.args[0].range).dtype.itemsize > element.dtype.itemsize:
            found = operation("max", a, b) - operation("min", a, b)
        case "max", 1, -1, 0 if is_unsigned and bound is ZERO:
            found = operation("max", a, b) - kept_whole(b)
        case "min", 1, 1, 0 if is_unsigned and bound is const(FULL[element].hi):
            found = kept_whole(a) + operation("min", b, bound - a)
        case _:
            return expr
    return assume(found, expr.range)
