"""Finds the statements that are like matrix products: each operand serves a whole row or column of results."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from xdsl.ir import SSAValue

from lamina.analysis.affine.forms import Form
from lamina.passes.loops.automatic.bodies import may_fault
from lamina.passes.loops.automatic.context import Context
from lamina.passes.loops.automatic.statements import Compute, Element, Node, Statement, followers, negated, nodes

_MAX_CONDITIONS = 14  # with many more, a projection would drop some


class Product(NamedTuple):
    """`target[batch, row, column] = f(target, lefts, rights)`, for each of its `terms` in turn.

    No left operand changes with the column, and no right one with the row. `limits` are the constraints on the terms.
    """

    statement: Statement
    batch: list[SSAValue]
    row: SSAValue
    column: SSAValue
    terms: list[SSAValue]
    lefts: list[Node]
    rights: list[Node]
    limits: list[Form]


def product_in(context: Context, statement: Statement) -> Product | None:
    target, free = statement.target, statement.free
    terms = [counter for counter in free if not target.follows(counter)]
    axes = [[counter for counter in free if counter in form.values] for form in target.subscripts]
    cells = [counter for axis in axes for counter in axis]
    if not terms or len(cells) < 2 or not axes[-1] or target not in statement.reads:
        return None
    if len(set(cells)) < len(cells) or max(map(len, axes)) > 1 or target.stride(cells[-1]) != 1:
        return None
    if len(statement.conditions) > _MAX_CONDITIONS or not all(
        _is_simple(form, free, terms) for form in (*target.subscripts, *statement.conditions)
    ):
        return None
    column, lanes = cells[-1], context.lanes([statement])
    for row in reversed(cells[:-1]):
        operands = _operands(statement, row, column)
        if operands and lanes > 1 and _may_reach(statement, column, lanes) and _may_reach(statement, row, 2):
            limits = [*statement.conditions, *_gaps(context, statement, terms)]
            limits = [form for form in dict.fromkeys(limits) if not set(terms).isdisjoint(form.values)]
            return Product(statement, [c for c in cells[:-1] if c is not row], row, column, terms, *operands, limits)
    return None


def _is_simple(form: Form, counters: Sequence[SSAValue], terms: Sequence[SSAValue]) -> bool:
    """Such constraints can be projected exactly, and leave the terms a box."""
    are_units = all(form.is_linear_in(counter) and abs(form.coefficient(counter)) <= 1 for counter in counters)
    return are_units and sum(term in form.values for term in terms) <= 1


def _may_reach(statement: Statement, counter: SSAValue, rounds: int) -> bool:
    fixed = statement.fixed_range(counter)
    return fixed is None or len(fixed) >= rounds


def _operands(statement: Statement, row: SSAValue, column: SSAValue) -> tuple[list[Node], list[Node]] | None:
    by_row, by_column = followers(statement.value, row), followers(statement.value, column)
    joint = [node for node in nodes(statement.value) if node in by_row and node in by_column]
    mixing = [node for node in joint if isinstance(node, Compute) and not may_fault(node.name)]
    operands = list(dict.fromkeys(operand for node in mixing for operand in node.operands if operand not in joint))
    lefts, rights = ([operand for operand in operands if operand in side] for side in (by_row, by_column))
    return (lefts, rights) if len(joint) == len(mixing) + 1 and lefts and rights else None


def _gaps(context: Context, statement: Statement, terms: Sequence[SSAValue]) -> list[Form]:
    """Constraints that always hold, and say on which side of its target the statement reads the same array."""
    target: Element = statement.target
    reads = (read for read in statement.reads if read.array is target.array)
    gaps = (
        (a - b).substitute(statement.bound) for r in reads for a, b in zip(r.subscripts, target.subscripts, strict=True)
    )
    sides = (gap * sign - 1 for gap, sign in product(gaps, (1, -1)) if _is_simple(gap, statement.free, terms))
    return [side for side in sides if not context.code.may_run(statement.where(negated(side)))]
