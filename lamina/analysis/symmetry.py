"""Sees that a difference matters only by its size."""

from lamina.analysis.algebra import apply, rebuilt, replace, rewrite
from lamina.analysis.expr import Expr, linear, terms_of
from lamina.scalars import I64


def oriented(value: Expr) -> Expr:
    """The same value, in which `a - b` and `b - a` are written alike wherever they are squared or lose their sign."""

    def rule(expr: Expr) -> Expr:
        if expr.op != "abs" and not (expr.op == "mul" and expr.args[0] is expr.args[1]):
            return expr
        either = min(expr.args[0], _opposite(expr.args[0]), key=lambda operand: operand.key)
        return rebuilt(expr, [either] * len(expr.args))

    return rewrite([value], rule)[0]


def is_even(value: Expr, integer: Expr) -> bool:
    return oriented(replace([value], {integer: _opposite(integer)})[0]) is oriented(value)


def _opposite(value: Expr) -> Expr:
    """Negated term by term. A float that is no difference stays as it is."""
    if value.type is not I64:
        return apply("sub", *value.args[::-1]) if value.op == "sub" else value
    terms, constant = terms_of(value)
    return linear(((term, -factor) for term, factor in terms.items()), -constant)
