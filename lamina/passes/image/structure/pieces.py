"""Ways to split a loop into two counters, for loops that the lowering does not open one by one."""

from typing import NamedTuple

from lamina.analysis.algebra import apply, floordiv, maximum, minimum
from lamina.analysis.bounds import is_modest
from lamina.analysis.expr import TRUE, ZERO, Expr, const, index
from lamina.dialects.directives import Directive

_FEW_IDLE_ROUNDS = 64  # a longer piece is cut to the length of the whole loop


class Pieces(NamedTuple):
    outer: Expr
    inner: Expr
    value: Expr  # of the loop that they replace, and always within its bounds
    is_new: Expr = TRUE  # false where a round only repeats the last value


def nested(loop: Expr, split: Directive) -> Pieces:
    """The inner piece's bounds follow the outer piece."""
    (lo, hi), (outer_name, inner_name, factor) = loop.args, _arguments(loop, split)
    outer = index(outer_name, ZERO, floordiv(hi - lo, factor))
    inner = index(inner_name, lo + factor * outer, minimum(lo + factor * outer + (factor - 1), hi))
    return Pieces(outer, inner, inner)


def rectangular(loop: Expr, split: Directive) -> Pieces:
    """The pieces can be swapped, at the price of a few idle rounds at the end."""
    (lo, hi), (outer_name, inner_name, factor) = loop.args, _arguments(loop, split)
    last = const(factor - 1) if factor <= _FEW_IDLE_ROUNDS else minimum(factor - 1, hi - lo)
    outer, inner = index(outer_name, ZERO, floordiv(hi - lo, factor)), index(inner_name, ZERO, last)
    value = lo + factor * outer + inner
    return Pieces(outer, inner, minimum(value, hi), apply("le", value, hi))


def whole_groups(loop: Expr, split: Directive) -> tuple[Pieces, Expr]:
    """Pieces for the groups that are full, and a loop over what is left."""
    (lo, hi), (outer_name, inner_name, factor) = loop.args, _arguments(loop, split)
    groups = floordiv(maximum(hi - lo + 1, 0), factor)
    outer, inner = index(outer_name, ZERO, groups - 1), index(inner_name, ZERO, const(factor - 1))
    return Pieces(outer, inner, lo + factor * outer + inner), index("rest", lo + factor * groups, hi)


def _arguments(loop: Expr, split: Directive) -> tuple[str, str, int]:
    old, outer, inner, factor = split.args
    if not is_modest(loop):
        raise split.error(f"the bounds of `{old}` are too wide to split it", "`clamp` them in the program")
    return str(outer), str(inner), int(factor)
