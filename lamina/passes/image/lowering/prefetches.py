"""Asks the cache, at the top of a loop, for what a later round will read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from lamina.analysis.algebra import floordiv, minimum, replace
from lamina.analysis.bounds import Box, Footprints, whole
from lamina.analysis.cost import LONG_LOOP, SHORT_LOOP, is_warped
from lamina.analysis.expr import ZERO, Expr, const, index, loads_in, operation, postorder
from lamina.analysis.schedule.levels import Level, Schedule
from lamina.analysis.schedule.loops import Loop
from lamina.analysis.stages import Grid, Stage, reclamped
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.passes.image.lowering.positions import Position
from lamina.passes.image.lowering.stretches import Stretch
from lamina.target import CACHE_LINE_BYTES

_MAX_ROUNDS = 1 << 12  # along one axis: a read at indices from data could be anywhere


class Stream(NamedTuple):
    array: Grid
    axis: int  # of the stage that is being computed
    distance: Expr


def streams_in(code: LoopCode, schedule: Schedule, position: Position, loops: Sequence[Loop]) -> list[Stream]:
    """The prefetches of loops that have become one row."""
    piece, streams = position.piece, list[Stream]()
    for array, ahead_in, rounds in (each for loop in loops for each in schedule.prefetches[Level(position.nest, loop)]):
        counter = piece.loops[min(ahead_in.axes)]
        if array in code.buffers and array.extents != () and counter in piece.indices:
            streams.append(Stream(array, piece.indices.index(counter), const(rounds * position.nest.stride(ahead_in))))
    return streams


def write_prefetches(
    code: LoopCode, schedule: Schedule, level: Level, inside: Position, boxes: Mapping[Stage, Box]
) -> None:
    for array, ahead_in, rounds in schedule.prefetches[level]:
        counter, footprints = inside.piece.loops[min(ahead_in.axes)], Footprints()
        reads = [read for read in inside.piece.loads if read.data is array]
        if not reads:
            continue
        footprints.add(replace(reads, {counter: counter + rounds * inside.stride(ahead_in)}))
        stored = boxes[array] if isinstance(array, Stage) else whole(array.extents or ())
        layout, point = code.buffers[array].layout, [bounds.lo for bounds in stored]
        with ExitStack() as loops:
            for axis, bounds in enumerate(stored if footprints.loads[array] else ()):
                lo, hi = footprints.along(array, axis, code.fixed).intersection(bounds)
                stride = layout.strides[axis]
                step = (
                    max(CACHE_LINE_BYTES // layout.element.dtype.itemsize // stride.data, 1)
                    if stride.is_constant
                    else 1
                )
                line = index("prefetch", ZERO, minimum(floordiv(hi - lo, step), _MAX_ROUNDS))
                loops.enter_context(code.loop(line))
                point[axis] = lo + step * line
            code.prefetch(array, point)


def stretches_read(
    code: LoopCode, schedule: Schedule, level: Level, inside: Position, rounds: Expr
) -> Iterator[Stretch]:
    """For the arrays that the loop, which has so many rounds, reads ahead in."""
    for array in schedule.read_ahead[level]:
        footprints, layout = Footprints(), code.buffers[array].layout
        footprints.add(read for read in inside.piece.loads if read.data is array)
        if footprints.loads[array]:
            box = [footprints.along(array, axis, code.fixed) for axis in range(len(layout.strides))]
            first, last = (layout.address([bounds[end] for bounds in box]) for end in (0, 1))
            yield Stretch(array, first, last - first + 1, inside.values[level.loop], rounds)


def prefetch_gathers(code: LoopCode, streams: Sequence[Stream], store: Sequence[Expr]) -> list[Stream]:
    """Asks for what a vector's first lane will gather some rows on. Gives the streams that it does not gather."""
    others = list[Stream]()
    for stream in streams:
        row, reads = store[stream.axis], (read for read in loads_in(store[-1:]) if read.data is stream.array)
        if (read := next((read for read in reads if is_warped(read, code.counters[-1])), None)) and row.op == "index":
            # A stage that holds the coordinates may have no storage for the rows ahead.
            if not any(isinstance(load.data, Stage) and row in load.free for load in loads_in(read.args)):
                ahead = replace(read.args, {row: row + stream.distance})
                code.prefetch(read.data, [_roughly(reclamped(i)) for i in ahead])
        else:
            others.append(stream)
    return others


def _roughly(index: Expr) -> Expr:
    """A prefetch never faults, so a coordinate can do without its rounding and its clamps."""
    integers = postorder([index], lambda e: () if e.type.is_float or e.op == "load" else e.args)
    coordinate = next((e for e in integers if e.type.is_float), None)
    while coordinate and coordinate.op in ("floor", "round"):
        coordinate = coordinate.args[0]
    return operation("truncate", coordinate) if coordinate else index


def prefetch_alongside(code: LoopCode, streams: Sequence[Stream], points: Sequence[Sequence[Expr]], lanes: int) -> None:
    """In a loop over vectors, asks for the same columns as it stores, some rows ahead in other arrays."""
    for array, axis, distance in streams:
        layout, asked = code.buffers[array].layout, set[tuple[Expr, ...]]()
        for point in points:
            moving = [ZERO if index.is_constant else index for index in point]
            moving[axis] += distance
            asked_at = (*moving, *[ZERO] * len(layout.strides))[: len(layout.strides)]
            if asked_at not in asked:
                asked.add(asked_at)
                strides = [
                    stride for i, stride in zip(asked_at, layout.strides, strict=True) if code.counters[-1] in i.free
                ]
                elements = lanes * _pixel_size(strides[0]) if strides else 1
                for offset in range(0, elements, CACHE_LINE_BYTES // layout.element.dtype.itemsize):
                    code.prefetch(array, [*asked_at[:-1], asked_at[-1] + offset])


def _pixel_size(stride: Expr) -> int:
    """In elements. A number of channels that is not known is taken to be small."""
    return min(stride.range.hi, LONG_LOOP if stride.is_constant else SHORT_LOOP)
