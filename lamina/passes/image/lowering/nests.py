"""The loop nest of one definition, with its tasks, its tiles and the stages that are fused into it."""

import math
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from lamina.analysis.algebra import ceildiv, clamp, floordiv, maximum, minimum
from lamina.analysis.bounds import Box, Interval, interval, restricted
from lamina.analysis.cost import JAMMED_ROWS, Typical, arithmetic, constant_extent
from lamina.analysis.expr import ONE, ZERO, Expr, const, index, may_overflow
from lamina.analysis.schedule import Schedule, schedule_of
from lamina.analysis.stages import Definition, Stage
from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.image.lowering.borders import Position
from lamina.passes.image.lowering.buffers import Layout, packed
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.passes.image.lowering.rows import Row
from lamina.passes.image.lowering.windows import slide

_TASK_INSTRUCTIONS = 12_000  # a few microseconds: less does not pay for waking a thread
_TASKS_PER_THREAD = 4
_MAX_THREADS = 4096
_ROWS_PER_FUSED_STAGE = 16  # a strip is at least this high, so that little of it is computed twice
_MIN_COLUMNS = 256


def layout_of(stage: Stage, box: Box, fold: tuple[int, int] | None = None) -> Layout:
    """Loop order, with the channels as planes unless the stage treats them all alike."""
    definition = stage.definitions[0]
    schedule = schedule_of(definition)
    if stage.is_whole or not schedule.lanes:
        return packed(stage.stored_as, box, None, fold)
    *outer, inner = schedule.order
    boxed = definition.with_exprs(restricted(definition.exprs, stage.axes, box))
    reads = [read for read in boxed.loads if boxed.loops[inner] in read.free]
    alike = all(read.args[-1] is boxed.loops[-1] for read in reads) and schedule.unroll == [len(box) - 1]
    order = [*outer, inner, *schedule.unroll] if alike else [*outer, *schedule.unroll, inner]
    return packed(stage.stored_as, box, order, fold)


@dataclass
class Nests:
    code: LoopCode
    threads: Expr
    boxes: Mapping[Stage, Box]
    typical: Typical
    likely: Mapping[Definition, Definition]  # each definition at typical sizes

    def write(self, stage: Stage, number: int, box: Box, members: Sequence[Stage] = ()) -> None:
        """Runs one definition of a stage. The first covers only the box."""
        original = definition = stage.definitions[number]
        schedule = schedule_of(original)
        if not number:
            definition = original.with_exprs(restricted(original.exprs, stage.axes, box))
        with ExitStack() as loops:
            if schedule.parallel is not None:
                share = self._share(original, definition, schedule, members)
                definition = loops.enter_context(self._split(definition, schedule.parallel, share, "task"))
            if schedule.tile:
                extent = maximum(Interval(*definition.loops[schedule.order[-1]].args).extent, 1)
                width = ceildiv(extent, ceildiv(extent, schedule.tile)) if schedule.lanes else const(schedule.tile)
                definition = loops.enter_context(self._split(definition, schedule.order[-1], width, "tile"))
            unrolled = [i for i in schedule.unroll if constant_extent(definition.loops[i]) is not None]
            order = [*schedule.order[:-1], *(i for i in schedule.unroll if i not in unrolled), *schedule.order[-1:]]
            jams = bool(schedule.jam) and len(order) == 2
            for position in [] if jams else order[:-1] if schedule.lanes else order:
                if number:
                    self.code.written(stage)
                bounds = (
                    loops.enter_context(self._fused(definition, position, members))
                    if position == schedule.rows
                    else None
                )
                loops.enter_context(self.code.loop(definition.loops[position], bounds))
            row = Row(self.code, stage, definition, [definition.loops[i] for i in unrolled], number > 0)
            self.code.reduction_lanes = schedule.reduction_lanes or 1
            if schedule.lanes:
                x, position = definition.loops[order[-1]], self._position(original, order[-1])
                if jams:
                    row.write_jammed(
                        definition.loops[order[0]], x, schedule.lanes, self._position(original, order[0]), position
                    )
                else:
                    row.write(x, schedule.lanes, position)
            else:
                row.write_point()
            self.code.reduction_lanes = 1
        self.code.written(stage)

    def _position(self, definition: Definition, loop: int) -> Position:
        lo, hi, _ = self.likely[definition].loops[loop].range

        def position(value: Expr) -> float | None:
            known = self.typical.values([value])[0].range
            return (known.lo - lo) / (hi - lo + 1) if 8 * (known.hi - known.lo) <= hi - lo else None

        return position

    def _share(
        self, original: Definition, definition: Definition, schedule: Schedule, members: Sequence[Stage]
    ) -> Expr:
        """How many rounds of the parallel loop each task takes."""
        assert schedule.parallel is not None
        fixed = frozenset(self.code.counters)
        extents = [maximum(interval(loop, fixed).extent, 1) for loop in definition.loops]
        extent, parts = extents[schedule.parallel], [original, *(member.definitions[0] for member in members)]
        cost = sum(
            (1 + arithmetic([self.likely[part].value]))
            / (schedule_of(part).lanes or schedule_of(part).reduction_lanes or 1)
            for part in parts
        )
        points = math.prod(
            (ONE * 8 if loop.arrays else n for loop, n in zip(definition.loops, extents, strict=True)), start=ONE
        )
        worth = floordiv(points, max(int(_TASK_INSTRUCTIONS / cost), 1))
        if schedule.lanes and schedule.parallel == schedule.order[-1]:
            # Vector and scalar code may round differently, so where they meet must not depend on the thread count.
            return ceildiv(ceildiv(extent, clamp(worth, 1, _MAX_THREADS)), _MIN_COLUMNS) * _MIN_COLUMNS
        threads = clamp(self.threads, 1, _MAX_THREADS)
        each = clamp(floordiv(extent, threads * (_ROWS_PER_FUSED_STAGE * len(members) + 1)), 1, _TASKS_PER_THREAD)
        rows = JAMMED_ROWS if schedule.jam else 1  # for the same reason, tasks keep jammed rows together
        return ceildiv(ceildiv(extent, clamp(worth, 1, threads * each)), rows) * rows

    @contextmanager
    def _split(self, definition: Definition, loop: int, size: Expr, label: str) -> Generator[Definition]:
        """Opens a loop over pieces of another, and gives the definition for one piece."""
        lo, hi = definition.loops[loop].args
        if (hi - lo - size).range.hi < 0:
            yield definition
            return
        size = maximum(size, 1)
        piece = index(label, ZERO, floordiv(maximum(hi - lo, -1), size))
        with self.code.loop(piece, marks={facts.PARALLEL: True} if label == "task" else {}):
            start = lo + piece * size
            start = clamp(start, lo, hi) if may_overflow(start) else start  # it does not, but its range must say so
            yield definition.over(loop, start, minimum(start + size - 1, hi))

    @contextmanager
    def _fused(self, host: Definition, loop: int, members: Sequence[Stage]) -> Generator[Interval]:
        """Opens the loop over rows and computes the members in it. Gives the host's own rows: one, or none at first."""
        code, row = self.code, host.loops[loop]
        strip = slide(host, row, members, self.boxes, frozenset(code.counters))
        for window in strip.windows:
            fold = (window.axis, window.fold) if window.fold else None
            code.buffers[window.stage] = code.allocate(layout_of(window.stage, window.box, fold))
            ops.name_after(code.buffers[window.stage].memref, window.stage.label)
        with code.loop(strip.counter, strip.bounds):
            for window in strip.windows:
                self.write(window.stage, 0, (*window.box[: window.axis], window.rows, *window.box[window.axis + 1 :]))
            yield Interval(maximum(strip.counter, row.args[0]), strip.counter)
        for window in strip.windows:
            code.free(code.buffers[window.stage])
