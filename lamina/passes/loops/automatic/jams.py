"""Runs a few rows in one innermost loop, so that they share loads, or overlap the latencies of their recurrences."""

from dataclasses import replace
from typing import NamedTuple

from lamina.analysis.affine.forms import Form
from lamina.passes.loops.automatic.context import Context, Rows
from lamina.passes.loops.automatic.dependences import Kind, binding, in_order
from lamina.passes.loops.automatic.lines import (
    Counters,
    Line,
    have_one_domain,
    in_one_line,
    is_near,
    plan_line,
    split_lines,
)
from lamina.passes.loops.automatic.rounds import Rounds, span_of_runs
from lamina.passes.loops.automatic.statements import Element, Statement, negated, unknown

_ROWS = 4
_MAX_ROWS = 8
_MAX_OPS = 160  # in the body of all the rows
_MAX_STREAMS = 8  # rows that are a power of two apart share one set of the cache, which has that many ways
_MAX_SKEW = 2
_FAR_LEFT = Form.number(-(1 << 60))


class Jam(NamedTuple):
    """Each row lags `skew` columns behind the one before."""

    rows: Counters
    line: Line
    height: int
    skew: int


def plan_jam(context: Context, rows: Counters) -> Jam | None:
    """For statements in two loops, of which the outer is `rows`, if that is legal and gains something."""
    if not context.jams or any(len(s.free) != 2 or row not in s.free for s, row in rows.items()):
        return None
    columns = {s: next(counter for counter in s.free if counter is not row) for s, row in rows.items()}
    if not have_one_domain(columns, rows):
        return None
    dependences, (single, *others) = context.dependences, split_lines(context, in_one_line(columns))
    line, edges, place = plan_line(context, columns, rows), dependences.among(list(rows)), in_order(list(rows))
    if others or not (height := _height(rows, columns, single)):
        return None
    if single.lanes > 1:
        # A vector that straddles two that have just been stored waits for both.
        flows = (edge for edge in edges if edge.kind is Kind.FLOW)
        is_smooth = line.lanes > 1 and dependences.are_level(flows, lambda s: Form.leaf(columns[s]))
        return Jam(rows, line, height, 0) if is_smooth else None

    def is_legal(skew: int) -> bool:
        return dependences.are_kept(
            binding(edges), lambda s: [Form.leaf(columns[s]) + Form.leaf(rows[s]) * skew, Form.leaf(rows[s]), place[s]]
        )

    skew = next(filter(is_legal, range(_MAX_SKEW + 1)), None)
    # With one more than it must have, no row waits for another in the same round.
    return None if skew is None else Jam(rows, replace(line, lanes=1), height, skew and skew + 1)


def _height(rows: Counters, columns: Counters, single: Line) -> int:
    """Of the rows that are worth running together, or 0. One alone would run as `single`."""
    first, row = next(iter(rows.items()))
    waits, shares, crosses = bool(single.sums) or not single.is_independent, False, False
    for statement in rows:
        step, column = {rows[statement]: Form.leaf(rows[statement]) + 1}, columns[statement]
        moving: list[Element] = [element for element in statement.elements if element.follows(column)]
        shares |= any(element.substitute(step) in moving for element in moving)
        crosses |= any(element.stride(column) != 1 and element.stride(rows[statement]) == 1 for element in moving)
    if not (waits or shares or crosses):
        return 0
    is_transposed = crosses and not waits and not all(is_near(e, columns[s]) for s in rows for e in s.elements)
    count, fixed = _MAX_ROWS if is_transposed else _ROWS, first.fixed_range(row)
    count = len(fixed) if fixed is not None and len(fixed) <= _MAX_ROWS else count
    count = min(count, _MAX_OPS // sum(len(s.operations) + len(s.elements) for s in rows))
    while count > 1 and single.is_independent and _streams(rows, columns, count) > _MAX_STREAMS:
        count -= 1
    return count if count > 1 else 0


def _streams(rows: Counters, columns: Counters, count: int) -> int:
    """The rows of arrays that so many rows of the statements run along."""
    return len(
        {
            (element.array, element.substitute({row: Form.number(k)}).subscripts[:-1])
            for statement, row in rows.items()
            for element in statement.elements
            if element.array.rank > 1 and element.stride(columns[statement]) in (1, -1)
            for k in range(count)
        }
    )


def write_jam(context: Context, jam: Jam, block: Rows) -> None:
    """The columns that all rows of the block have. Those before and after go row by row, as does a short block."""
    code, column, columns = context.code, unknown(), jam.line.columns
    runs = {
        s.at(jam.rows[s], block.start + row).at(own, Form.leaf(column) - jam.skew * row): s
        for row in range(block.height)
        for s, own in columns.items()
    }
    span = span_of_runs(context, runs, column)
    is_full = code.doubts([*span.conditions, span.size - 1])
    first, own = next(iter(columns.items()))
    slanted = [form.coefficient(own) for form in first.conditions if jam.skew or jam.rows[first] in form.values]
    single = replace(context.at_edge, private=jam.line.fleeting)

    def past(statement: Statement, edge: Form) -> Form:
        return Form.leaf(columns[statement]) + (Form.leaf(jam.rows[statement]) - block.start) * jam.skew - edge

    if any(factor > 0 for factor in slanted):
        start = code.choice(is_full, span.start, _FAR_LEFT)
        replace(single, vectors=False).write([s.where(negated(past(s, start))) for s in columns])
    with code.when(is_full):
        Rounds(context, jam.line, runs, span).write()
    if any(factor < 0 for factor in slanted):
        stop = code.choice(is_full, span.stop, _FAR_LEFT)
        single.write([s.where(past(s, stop)) for s in columns])
    elif is_full:
        with code.unless(is_full):
            single.write(list(columns))
