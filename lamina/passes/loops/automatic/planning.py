"""Writes loops for statements, from the outside in: it distributes them, fuses what shares data, and opens a loop."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lamina.analysis.affine.forms import Form
from lamina.passes.loops.automatic.blocks import Blocks, plan_blocks, write_blocks
from lamina.passes.loops.automatic.bodies import Body
from lamina.passes.loops.automatic.code import TASK_WORK
from lamina.passes.loops.automatic.context import Context, Rows
from lamina.passes.loops.automatic.jams import plan_jam, write_jam
from lamina.passes.loops.automatic.lines import Counters, have_one_domain, split_lines
from lamina.passes.loops.automatic.orders import fused, next_loop
from lamina.passes.loops.automatic.products import product_in
from lamina.passes.loops.automatic.rounds import write_line
from lamina.passes.loops.automatic.statements import Array, Statement
from lamina.passes.loops.automatic.storage import Window
from lamina.passes.loops.automatic.sweeps import Sweeps, plan_sweeps, write_sweeps

_Plan = Blocks | Sweeps | Counters | None


def write_statements(context: Context, statements: Sequence[Statement]) -> None:
    statements = list(filter(context.code.may_run, statements))
    for parts, plan in _groups(context, statements):
        group = [statement for part in parts for statement in part]
        inner = _confined(context, group, statements)
        match plan:
            case None:
                _write_runs(inner, group)
            case Blocks():
                write_blocks(inner, plan)
            case Sweeps():
                write_sweeps(inner, plan)
            case _:
                _write_loop(inner, plan, parts)


def _confined(context: Context, group: Sequence[Statement], statements: Sequence[Statement]) -> Context:
    shared = {array for statement in statements if statement not in group for array in statement.arrays}
    return replace(context, private=context.private - shared)


def _groups(context: Context, statements: Sequence[Statement]) -> list[tuple[list[list[Statement]], _Plan]]:
    """Each with the components that it was fused from."""
    groups: list[tuple[list[list[Statement]], _Plan]] = []
    for component in context.dependences.components(statements, _ties(context, statements)):
        parts, plan = [component], _plan(_confined(context, component, statements), component)
        while groups and isinstance(plan, dict) and isinstance(last := groups[-1][1], dict):
            if not (both := fused(_confined(context, [*last, *plan], statements), last, plan)):
                break
            parts, plan = [*groups.pop()[0], *parts], both
        groups.append((parts, plan))
    return groups


def _ties(context: Context, statements: Sequence[Statement]) -> Iterator[list[Statement]]:
    """The users of each temporary that it would gain nothing to store whole, or that would outgrow the memrefs."""
    arrays = list(dict.fromkeys(array for statement in statements for array in statement.arrays))
    largest = max((array.rank for array in arrays if array.memref), default=0)
    for array in filter(context.private.__contains__, arrays):
        users = [statement for statement in statements if array in statement.arrays]
        element = next(element for element in users[0].elements if element.array is array)
        axes = sum(map(element.follows, users[0].free))
        if axes > largest or (axes and len({(user.counters, user.constraints) for user in users}) == 1):
            yield users


def _plan(context: Context, component: Sequence[Statement]) -> _Plan:
    if context.tiles and (products := list(filter(None, (product_in(context, s) for s in component)))):
        lead, dependences = products[0], context.dependences
        if not lead.batch and (blocks := plan_blocks(context, component, products)):
            return blocks
        is_batch = lead.batch and len(component) == 1
        if is_batch and dependences.are_level(dependences.among(component), lambda _: Form.leaf(lead.batch[0])):
            return {lead.statement: lead.batch[0]}
    return (context.tiles and plan_sweeps(context, component)) or next_loop(context, component)


def _write_runs(context: Context, statements: Sequence[Statement]) -> None:
    for statement in statements:
        with context.code.when(statement.conditions):
            Body(context.code, context.storage).run(statement, statement.bound)


def _write_loop(context: Context, counters: Counters, parts: Sequence[Sequence[Statement]]) -> None:
    statements, dependences = list(counters), context.dependences
    is_parallel = context.threads and not context.code.home
    is_parallel = is_parallel and dependences.are_level(dependences.among(statements), lambda s: Form.leaf(counters[s]))
    if all(statement.free == [own] for statement, own in counters.items()) and have_one_domain(counters):
        fixed = statements[0].fixed_range(counters[statements[0]])
        if is_parallel and not statements[0].bound and (fixed is None or len(fixed) > TASK_WORK):
            _open(context, counters, TASK_WORK, is_parallel)
            return
        for line in split_lines(context, counters):
            if line.lanes > 1:
                context.say(statements[0], f"in vectors of {line.lanes}")
            write_line(context, line)
    elif context.rows:
        if jam := plan_jam(context, counters):
            context.say(statements[0], _described(context.rows.height, jam.line.lanes, jam.skew))
            write_jam(context, jam, context.rows)
        else:
            _open(replace(context, rows=None, jams=False), counters, 1, is_parallel)
    else:
        is_shallow = all(len(statement.free) <= 2 and own in statement.free for statement, own in counters.items())
        jams = (plan_jam(context, {s: counters[s] for s in part}) for part in parts if is_shallow)
        _open(context, counters, min((jam.height for jam in jams if jam), default=1), is_parallel)


def _described(rows: int, lanes: int, skew: int) -> str:
    how = f", in vectors of {lanes}" if lanes > 1 else f", each {skew} behind the last" if skew else ""
    return f"{rows} rows together{how}"


def _open(context: Context, counters: Counters, step: int, is_parallel: bool) -> None:
    """A loop whose rounds each take `step` values of the counters."""
    code, statements = context.code, list(counters)
    span = code.span_of([(statement, Form.leaf(own)) for statement, own in counters.items()])
    with context.shared_loop(statements[0], span, step, context.work(statements) if is_parallel else None) as start:
        axes = {array: axis for array in context.private if (axis := _axis_along(array, counters)) is not None}
        inner = replace(context, private=frozenset(axes))
        with context.storage.windows({array: {axis: Window(start, Form.number(step))} for array, axis in axes.items()}):
            if step == 1:
                inner.write([statement.at(own, start) for statement, own in counters.items()])
            else:
                inner = replace(inner, rows=Rows(start, step), tiles=False, threads=False)
                inner.write([statement.within(Form.leaf(own), start, step) for statement, own in counters.items()])


def _axis_along(array: Array, counters: Counters) -> int | None:
    """The one on which every subscript is the counter."""
    uses = [(e.subscripts, Form.leaf(own)) for s, own in counters.items() for e in s.elements if e.array is array]
    return next((axis for axis in range(array.rank) if uses and all(forms[axis] == own for forms, own in uses)), None)
