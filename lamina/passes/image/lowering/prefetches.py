"""Asks the cache, at the top of a loop, for what a later round will read."""

from collections.abc import Mapping
from contextlib import ExitStack

from lamina.analysis.algebra import floordiv, minimum, replace
from lamina.analysis.bounds import Box, Footprints, whole
from lamina.analysis.expr import ZERO, index
from lamina.analysis.schedule.levels import Level, Schedule
from lamina.analysis.stages import Stage
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.passes.image.lowering.positions import Position
from lamina.target import CACHE_LINE_BYTES

_MAX_ROUNDS = 1 << 12  # along one axis: a read at indices from data could be anywhere


def write_prefetches(
    code: LoopCode, schedule: Schedule, level: Level, inside: Position, boxes: Mapping[Stage, Box]
) -> None:
    for array, ahead_in, rounds in schedule.prefetches[level]:
        counter, footprints = inside.piece.loops[min(ahead_in.axes)], Footprints()
        reads = [read for read in inside.piece.loads if read.data is array]
        footprints.add(replace(reads, {counter: counter + rounds * inside.stride(ahead_in)}))
        stored = boxes[array] if isinstance(array, Stage) else whole(array.extents or ())
        layout, point = code.buffers[array].layout, [bounds.lo for bounds in stored]
        with ExitStack() as loops:
            for axis, bounds in enumerate(stored if footprints.loads[array] else ()):
                lo, hi = footprints.along(array, axis, frozenset(code.counters)).intersection(bounds)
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
