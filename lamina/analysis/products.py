"""Finds matrix products and their kin: long reductions of one value that all rows share and one that all columns do."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lamina.analysis.cost import LONG_LOOP, SHORT_LOOP, rounds
from lamina.analysis.expr import Expr, postorder, reductions_in
from lamina.analysis.stages import Definition


class Product(NamedTuple):
    """Loops go by their position. A block of rows and columns needs only a load for each, not one for each point."""

    row: int
    column: int
    terms: int


def product_in(typical: Definition) -> Product | None:
    """The columns are the last axis, and the rows the one before."""
    if len(typical.indices) < 2 or not all(index in typical.loops for index in typical.indices[-2:]):
        return None
    y, x = typical.indices[-2:]
    reductions = reductions_in([typical.value])
    counters = [counter for reduce in reductions for counter in reduce.args[2:]]
    if not reductions or rounds(y) <= SHORT_LOOP or any(y in k.free or x in k.free for k in counters):
        return None
    across = operands(typical.value, x, [y])
    terms = max((math.prod(map(rounds, operand.free.intersection(counters))) for operand in across), default=0)
    if terms < LONG_LOOP or not operands(typical.value, y, [x]):
        return None
    return Product(typical.loops.index(y), typical.loops.index(x), terms)


def operands(value: Expr, moving: Expr, shared_by: Sequence[Expr]) -> list[Expr]:
    """The largest loaded parts of the terms that change with one loop and from term to term, but not with others."""
    counters = {k for expr in reductions_in([value]) for k in expr.args[2:]}

    def is_operand(expr: Expr) -> bool:
        return moving in expr.free and expr.free.isdisjoint(shared_by) and not expr.free.isdisjoint(counters)

    parts = postorder([value], lambda e: () if is_operand(e) else e.args)
    return [expr for expr in parts if expr.arrays and is_operand(expr)]
