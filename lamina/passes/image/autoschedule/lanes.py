"""The first step of the automatic schedule: the order of each definition's loops, and its vectors."""

import math
from collections import defaultdict
from collections.abc import Sequence

from lamina.analysis.cost import (
    LONG_LOOP,
    SHORT_LOOP,
    accumulator_bytes,
    can_unroll,
    constant_extent,
    gathers_records,
    is_warped,
    lanes_within,
    rounds,
)
from lamina.analysis.expr import Array, Expr, loads_in, postorder, reductions_in
from lamina.analysis.jamming import JAMMED_ROWS
from lamina.analysis.ranges import narrowest
from lamina.analysis.scans import scan_of, walks_along_rows
from lamina.analysis.stages import Definition, Input, Pipeline, Stage, treats_channels_alike
from lamina.analysis.updates import accumulation, independent_loops, is_innermost_independent, is_rectangular
from lamina.passes.image.autoschedule.choices import Choice, Plan
from lamina.passes.image.autoschedule.jams import shares_work
from lamina.scalars import BOOL, I64, MATH_FUNCTIONS
from lamina.target import Target

_MAX_UNROLLED = 12
_RECORD_FIELDS = (2, 4, 8, 16)
_SCATTERED_RECORDS = 4  # in each round of a loop
_JOINED_BYTES = 32  # of the neighbouring records that `join-vectors` makes one vector
_ACCUMULATORS = 4  # registers for each reduction, so that a step need not wait for the last, and its loop costs little
_FEW_READS = 6  # leave room for values of four registers each
_MIN_VECTOR_ROUNDS = 8
_MAX_PLANES = 256  # a loop this short, such as one over disparities, goes inside a longer one over rows
_SCANNED_ROWS = 16  # with a row in each lane; more would crowd the cache's sets
_INTERLEAVED_SCANS = 8  # a scan along rows waits on itself, so this many rows take turns


def choose_lanes(plan: Plan) -> None:
    """Unrolls short loops such as channels, and vectorizes the loop that walks through neighbouring elements."""
    walked: dict[Array, set[int]] = defaultdict(set)  # the axes along which the vectors of an array's readers go
    widths = widths_of(plan.pipeline)
    for stage in reversed(plan.stages):
        has_channels = widths.isdisjoint(postorder(end for bounds in plan.boxes[stage][-1:] for end in bounds))
        for definition in stage.definitions:
            typical = plan.typical[definition]
            planes = _planes(stage, typical, walked[stage])
            records = _along_records(plan, stage, definition, planes)
            is_flat = has_channels and not planes and definition is stage.definitions[0] and has_flat_rows(typical)
            choice = plan.choices[definition] = records or _choice(
                stage, definition, typical, planes, is_flat, plan.target
            )
            along = {definition.loops[i] for i in (*choice.order[-1:], *choice.unroll)}
            for read in definition.loads:
                moving = (axis for axis, i in enumerate(read.args) if not choice.lanes or not i.free.isdisjoint(along))
                walked[read.data].update(moving)


def widths_of(pipeline: Pipeline) -> set[Expr]:
    """The sizes of inputs' last axes along which something reads a neighbour: they are no counts of channels."""
    reads = (read for stage in pipeline.stages for definition in stage.definitions for read in definition.loads)
    ends = (
        (read.args[-1], read.data.extents[-1]) for read in reads if isinstance(read.data, Input) and read.data.extents
    )
    return {
        size
        for index, size in ends
        if size.op == "symbol" and any(e.op == "sum" and e.free for e in postorder([index]))
    }


def _along_records(plan: Plan, stage: Stage, definition: Definition, planes: list[int]) -> Choice | None:
    """A point at a time, with lanes along the last axis, if that is about a vector long or is reached through data."""
    loops, typical = definition.loops, plan.typical[definition]
    if plan.target.scalar or len(loops) < 2 or not definition.indices or (field := definition.indices[-1]) not in loops:
        return None
    last, extent = loops.index(field), plan.boxes[stage][-1].extent
    order = [i for i in range(len(loops)) if i != last]
    is_short = extent.is_constant and extent.data in _RECORD_FIELDS and rounds(typical.loops[last]) == extent.data
    has_reductions = reductions_in([definition.value])
    if not is_short or has_reductions or rounds(typical.loops[order[-1]]) <= LONG_LOOP:
        return None
    if definition is not stage.definitions[0]:
        keys = [i for i in definition.indices if i.arrays]
        is_free = {last, order[-1]} <= set(independent_loops(stage, definition)) and is_rectangular(definition, last)
        is_whole = constant_extent(field) == extent.data and not any(field in key.free for key in keys)
        is_scatter = keys and is_free and is_whole
        return Choice(order, [last], 1, has_records=True, period=_SCATTERED_RECORDS) if is_scatter else None
    lanes = _lanes([definition.value], [field], plan.target)
    fills = extent.data > SHORT_LOOP and 2 * extent.data >= lanes and not planes and has_flat_rows(typical)
    if not fills and not gathers_records(definition.value, field):
        return None
    joined = max(_JOINED_BYTES // (extent.data * stage.stored_as.dtype.itemsize), 1) if stage.element.is_float else 1
    period = JAMMED_ROWS if shares_work(definition, order[-1], last) else joined
    return Choice(order, [last], 1, has_records=True, period=period)


def _planes(stage: Stage, typical: Definition, walked: set[int]) -> list[int]:
    """Axes after the columns, such as a search's candidates, of which each of the readers' vectors takes one value."""
    loops, column = typical.loops, max(walked, default=None)
    if stage.is_whole or column is None:
        return []
    return [axis for axis in range(column + 1, len(loops)) if _can_be_plane(loops[axis], loops[column])]


def _choice(
    stage: Stage, definition: Definition, typical: Definition, planes: list[int], is_flat: bool, target: Target
) -> Choice:
    loops, counts = definition.loops, [rounds(loop) for loop in typical.loops]
    free = [i for i in independent_loops(stage, definition) if is_rectangular(definition, i)]
    is_first = definition is stage.definitions[0]
    unroll = _short_loops(typical, [i for i in free if is_first or can_unroll(loops[i])])
    if is_flat and not unroll:
        unroll = [len(loops) - 1]
    order = [i for i in range(len(loops)) if i not in unroll]
    long = [i for i in order if i in free and i not in planes and counts[i] >= _MIN_VECTOR_ROUNDS]
    reductions = reductions_in([definition.value])

    inner = max(long, key=lambda i: definition.indices.index(loops[i]), default=None)
    is_wavefront = not is_first and not accumulation(stage, definition) and is_innermost_independent(stage, definition)
    if inner is None and is_wavefront and not unroll and counts[-1] > LONG_LOOP and not reductions:
        return Choice(order, lanes=lanes_within(_lanes([definition.value], loops[-1:], target), typical.loops[-1]))
    if inner is None or _prefers_own_lanes(typical, typical.loops[inner]):
        lanes = 1 if order and accumulation(stage, definition) else None
        terms, counters = [r.args[0] for r in reductions], [r.args[-1] for r in reductions]
        return Choice(order, unroll, lanes, _lanes(terms, counters, target) if reductions else None)
    rows = (i for i in long if i != inner and counts[i] > LONG_LOOP)
    outer = sorted(rows, key=lambda i: counts[i] <= _MAX_PLANES)[:1]
    order = [*outer, *(i for i in order if i != inner and i not in outer), inner]
    after = definition.indices[definition.indices.index(loops[inner]) + 1 :]
    if any(loops[i] in index.free for index in after for i in order if counts[i] > LONG_LOOP and i not in planes):
        scan = scan_of(stage, definition)
        if target.scalar or reductions or not scan or not walks_along_rows(scan, definition):
            return Choice(order, unroll, tile=_INTERLEAVED_SCANS)
        lanes = min(_SCANNED_ROWS, 2 * target.vector_bytes // stage.stored_as.dtype.itemsize)
        return Choice(
            [i for i in order if i != scan.loop], unroll, lanes_within(lanes, typical.loops[inner]), scan=scan.loop
        )
    lanes = _lanes([definition.value], [loops[inner]], target)
    if reductions and not target.scalar:
        lanes = max(lanes, _ACCUMULATORS * target.vector_bytes // accumulator_bytes(reductions[0]))
    return Choice(order, unroll, lanes_within(lanes, typical.loops[inner]))


def _short_loops(typical: Definition, candidates: Sequence[int]) -> list[int]:
    """The innermost that can be unrolled together."""
    chosen: list[int] = []
    for i in (i for i in reversed(candidates) if can_unroll(typical.loops[i])):
        if math.prod(rounds(typical.loops[j]) for j in (i, *chosen)) <= _MAX_UNROLLED:
            chosen.insert(0, i)
    return chosen


def has_flat_rows(typical: Definition) -> bool:
    """Whether the last axis, however few or many it holds, can run as one loop with the columns before it."""
    *outer, channels = map(rounds, typical.loops) if typical.loops else [0]
    is_image = len(outer) > 1 and min(outer[-2:]) > LONG_LOOP and (outer[-2] > _MAX_PLANES or channels <= _MAX_PLANES)
    return is_image and treats_channels_alike(typical, len(typical.loops) - 2)


def _prefers_own_lanes(typical: Definition, loop: Expr) -> bool:
    """Whether a reduction walks along rows that the loop would cut across, as in the sum of each row.

    A stage's short rows do not count, since they can be stored as planes.
    """
    return any(
        loop in earlier.free and reduce.args[-1] in later.free and loop not in later.free
        for reduce in reductions_in([typical.value])
        if reduce.data != "ordered_sum"
        for read in loads_in([reduce])
        if not isinstance(read.data, Stage) or read.data.is_whole or not _can_be_plane(reduce.args[-1], loop)
        for earlier, later in zip(read.args, read.args[1:], strict=False)
        if all(loop not in index.free for index in read.args[-1:])
    )


def _can_be_plane(loop: Expr, column: Expr) -> bool:
    return rounds(loop) <= _MAX_PLANES and rounds(column) >= max(2 * rounds(loop), _MAX_PLANES // 2)


def _lanes(values: Sequence[Expr], loops: Sequence[Expr], target: Target) -> int:
    """Enough to fill a register with the narrowest value, but no more than a few with the widest."""
    if target.scalar:
        return 1
    exprs = list(postorder(values, lambda e: [arg for arg in e.args if arg.arrays or e.op != "load"]))
    indices = {
        *postorder((i for read in loads_in(values) for i in read.args), lambda e: e.args if e.type is I64 else ())
    }
    varying = [
        expr
        for expr in exprs
        if (expr.arrays or expr in values)
        and not expr.free.isdisjoint(loops)
        and (expr.op == "load" or (expr.type is not BOOL and expr not in indices))  # addresses are mostly narrowed
    ]
    sizes = [(narrowest(e.range) if e.type is I64 else e.type).dtype.itemsize for e in varying] or [4]
    if any(e.op in MATH_FUNCTIONS for e in varying):  # each step of a polynomial waits for the last
        return 4 * target.vector_bytes // max(sizes)
    if any(is_warped(read, loop) for read in loads_in(values) for loop in loops):  # and each load for its place
        return 2 * target.vector_bytes // max(sizes)
    reads = [expr for expr in varying if expr.op == "load"]
    has_period = any(e.op == "floordiv" and e.args[0] in loops for e in indices)  # which repeats the code already
    registers = 4 if len(reads) <= _FEW_READS and not has_period else 2
    least = target.least_round_bytes if len(reads) <= _FEW_READS else target.vector_bytes
    return min(least // min(sizes), registers * target.vector_bytes // max(sizes))
