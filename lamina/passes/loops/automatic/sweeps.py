"""Runs several time steps of a stencil over a few rows while those are in the cache.

Each step lags behind the one before by as many rows as the stencil reaches, so that a front passes over the arrays
once for all of them. If the front could as well pass upwards, two slanting cuts divide the work among threads.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial, reduce
from typing import NamedTuple

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineBinaryOpKind

from lamina.analysis.affine.forms import Form
from lamina.passes.loops.automatic.code import Span
from lamina.passes.loops.automatic.context import Context
from lamina.passes.loops.automatic.dependences import Edge, Kind
from lamina.passes.loops.automatic.jams import plan_jam
from lamina.passes.loops.automatic.statements import Statement, between, unknown

_MAX_LAG = 8  # rows a step
_STEPS = range(4, 17)  # at a time
_FRONT_ELEMENTS = 1024  # by which it advances at a time along a single axis
_STRIP_SHARE = 4  # a thread's strip is at least this many times as high as its slant


class _Slant(NamedTuple):
    """No dependence goes to an earlier `sign * row + lag * step + shift`."""

    sign: int
    lag: int
    shifts: Mapping[Statement, int]

    def front(self, statement: Statement, step: Form) -> Form:
        return statement.target.subscripts[0] * self.sign + step * self.lag + self.shifts[statement]


class Sweeps(NamedTuple):
    statements: Sequence[Statement]
    time: SSAValue
    down: _Slant
    up: _Slant | None


def plan_sweeps(context: Context, statements: Sequence[Statement]) -> Sweeps | None:
    """For statements that depend on each other through a loop around all, which stores the same elements each round."""
    times = {statement.free[0] if len(statement.free) > 1 else None for statement in statements}
    if len(times) > 1 or (time := times.pop()) is None or len({s.target.array.rank for s in statements}) > 1:
        return None
    if any(s.target.follows(time) or not s.target.array.memref or not s.target.subscripts for s in statements):
        return None
    edges, step = context.dependences.among(statements), Form.leaf(time)
    if not any(edge.kind is Kind.FLOW for edge in edges) or not context.dependences.go_forward(edges, lambda _: step):
        return None
    down = _slant(context, statements, edges, step, 1)
    return down and Sweeps(statements, time, down, _slant(context, statements, edges, step, -1))


def _slant(
    context: Context, statements: Sequence[Statement], edges: Sequence[Edge], step: Form, sign: int
) -> _Slant | None:
    """The one with the least lag."""
    for lag in range(1, _MAX_LAG + 1):
        front = partial(_Slant(sign, lag, dict.fromkeys(statements, 0)).front, step=step)
        gaps: list[tuple[Edge, int]] = []
        for edge in edges:
            if (least := context.dependences.least_distance(edge, front)) is None:
                return None
            gaps.append((edge, least))
        if shifts := _shifts(statements, gaps):
            return _Slant(sign, lag, shifts)
    return None


def _shifts(statements: Sequence[Statement], gaps: Sequence[tuple[Edge, int]]) -> dict[Statement, int] | None:
    """The least that leave no edge's gap below zero, by Bellman and Ford's method."""
    shifts = dict.fromkeys(statements, 0)
    for _ in statements:
        for edge, gap in gaps:
            shifts[edge.sink] = max(shifts[edge.sink], shifts[edge.source] - gap)
    return shifts if all(shifts[edge.sink] + gap >= shifts[edge.source] for edge, gap in gaps) else None


def write_sweeps(context: Context, sweeps: Sweeps) -> None:
    code, (statements, time, down, up) = context.code, sweeps
    context.say(statements[0], f"time steps together, each {down.lag} behind the last")
    rows, count = _rows_at_a_time(context, sweeps), _steps_at_a_time(context, sweeps)
    with ExitStack() as stack:
        first = stack.enter_context(code.loop_over(code.span_of([(s, Form.leaf(time)) for s in statements]), count))
        step = Form.leaf(time) - first
        parts = {s: s.within(Form.leaf(time), first, count) for s in statements}
        if up and (work := context.work(list(parts.values()))) is not None:
            all_rows = code.span_of([(s, s.target.subscripts[0]) for s in statements])
            slant = count * (down.lag + up.lag) + max(down.shifts.values()) + max(up.shifts.values())
            height = code.greatest(slant * _STRIP_SHARE, rows * _STRIP_SHARE)
            # A run's two fronts are less than a strip apart. It goes first if they are in one strip, and else second.
            phase = stack.enter_context(code.loop(Form.number(0), Form.number(2))).counter
            strips = Span(all_rows.start, all_rows.stop + slant, unknown(), [])
            top = stack.enter_context(context.shared_loop(statements[0], strips, height, work))
            above = top - phase.combine(AffineBinaryOpKind.Mul, height)
            for s in statements:
                parts[s] = parts[s].within(down.front(s, step), top, height).within(-up.front(s, step), above, height)
        front = stack.enter_context(
            code.loop_over(code.span_of([(parts[s], down.front(s, step)) for s in statements]), rows)
        )
        inside = [parts[s].where(*between(down.front(s, step), front, rows)) for s in statements]
        now = stack.enter_context(code.loop_over(code.span_of([(part, Form.leaf(time)) for part in inside])))
        context.in_tile.write([part.at(time, now) for part in inside])


def _rows_at_a_time(context: Context, sweeps: Sweeps) -> int:
    """As few as can run together, so that the next step finds them in the first cache."""
    if sweeps.statements[0].target.array.rank == 1:
        return _FRONT_ELEMENTS
    steps = [statement.at(sweeps.time, Form.leaf(unknown())) for statement in sweeps.statements]
    jams = (plan_jam(context, {step: step.free[0]}) for step in steps)
    return min((jam.height for jam in jams if jam), default=1)


def _steps_at_a_time(context: Context, sweeps: Sweeps) -> Form:
    """As many as keep the rows between the first and the last in half of the second cache."""
    code, widest = context.code, max(sweeps.statements, key=lambda statement: len(statement.free))
    arrays = {array for s in sweeps.statements for array in s.arrays if array.rank == widest.target.array.rank}
    sizes = (code.greatest(code.span_of([(widest, form)]).size, 1) for form in widest.target.subscripts[1:])
    step_bytes = Form.number(len(arrays) * widest.widest_bytes * sweeps.down.lag)
    step_bytes = reduce(lambda a, b: a.combine(AffineBinaryOpKind.Mul, b), sizes, step_bytes)
    fitting = Form.number(context.target.cache_bytes[1] // 2).combine(AffineBinaryOpKind.FloorDiv, step_bytes)
    return code.least(code.greatest(fitting, _STEPS[0]), _STEPS[-1])
