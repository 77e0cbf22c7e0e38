"""Chooses the next loop to open around some statements, and which neighbouring groups of them share it."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from lamina.analysis.affine.forms import Form
from lamina.passes.loops.automatic.context import Context
from lamina.passes.loops.automatic.dependences import binding, in_order
from lamina.passes.loops.automatic.jams import plan_jam
from lamina.passes.loops.automatic.lines import (
    Counters,
    have_one_domain,
    in_one_line,
    is_near,
    plan_line,
    split_lines,
)
from lamina.passes.loops.automatic.statements import Array, Statement, shared_depth

# Of an access in a scalar loop, against one to neighbouring elements.
_FAR_COST = 4
_SHORT_LOOP_COST = 3


def next_loop(context: Context, statements: Sequence[Statement]) -> Counters | None:
    """For statements that depend on each other. There is none if they have only their last run to make."""
    first = statements[0]
    if first.free and all((s.counters, s.bound) == (first.counters, first.bound) for s in statements):
        inner = _best_innermost(context, statements) if len(first.free) > 1 else None
        return dict.fromkeys(statements, next(counter for counter in first.free if counter is not inner))
    for counter in first.counters[: min(shared_depth(first.counters, s.counters) for s in statements)]:
        if counter not in first.bound or any(s.bound.get(counter) != first.bound[counter] for s in statements):
            return dict.fromkeys(statements, counter)
    return None


def _best_innermost(context: Context, statements: Sequence[Statement]) -> SSAValue:
    free, place = statements[0].free, in_order(statements)
    edges = binding(context.dependences.among(statements))

    def may_sink(inner: SSAValue) -> bool:
        order = [Form.leaf(counter) for counter in (*(c for c in free if c is not inner), inner)]
        return inner is free[-1] or context.dependences.are_kept(edges, lambda s: [*order, place[s]])

    # A loop that no access follows, such as one over tiles, stays outside those that it bounds.
    followed = [c for c in free if c is free[-1] or any(e.follows(c) for s in statements for e in s.elements)]
    ranked = sorted(followed, key=lambda inner: (_cost(context, statements, inner), -free.index(inner)))
    return next(filter(may_sink, ranked))


def _cost(context: Context, statements: Sequence[Statement], column: SSAValue) -> float:
    """Of a run of each statement in a loop over the column, in loads."""
    moving = {element for statement in statements for element in statement.elements if element.follows(column)}
    cost = sum(1 if abs(e.stride(column) or 0) == 1 else 2 if is_near(e, column) else _FAR_COST for e in moving) + 1
    if all(is_near(element, column) for element in moving):
        line = split_lines(context, in_one_line(dict.fromkeys(statements, column)))[0]
        rounds = statements[0].fixed_range(column)
        if rounds is not None and len(rounds) < max(line.lanes, 2):
            return cost + _SHORT_LOOP_COST
        return (cost + 1.5 * len(line.sums)) / line.lanes
    return cost


def fused(context: Context, first: Counters, second: Counters) -> Counters | None:
    """One loop for two, if each of its rounds then uses the same part of an array twice, and nothing is lost."""
    both, dependences = {**first, **second}, context.dependences
    if _sliced(first).isdisjoint(_sliced(second)) or any(own not in s.free for s, own in both.items()):
        return None
    if not dependences.are_level(binding(dependences.between(first, list(second))), lambda s: Form.leaf(both[s])):
        return None
    depths = {len(statement.free) for statement in both}
    if depths == {1}:
        if not have_one_domain(both):
            return None
        lanes = {plan_line(context, each).lanes > 1 for each in (first, second, both)}
        return both if len(lanes) == 1 else None
    if context.rows:
        jams = [plan_jam(context, each) for each in (both, first, second)]
        return both if jams[0] and all(jam.line.lanes <= jams[0].line.lanes for jam in jams if jam) else None
    return both if context.jams else None


def _sliced(counters: Counters) -> set[tuple[Array, int]]:
    """The axes that the loop runs along, of the arrays that have an axis for each loop of the statement."""
    return {
        (element.array, axis)
        for statement, counter in counters.items()
        for element in statement.elements
        for axis, form in enumerate(element.subscripts)
        if counter in form.values
    }
