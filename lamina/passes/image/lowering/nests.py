"""The loop nest of one definition, with its tasks, its tiles and the stages that are fused into it."""

import math
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from lamina.analysis.algebra import ceildiv, clamp, floordiv, maximum, minimum
from lamina.analysis.bounds import Box, Interval, interval, restricted
from lamina.analysis.cost import JAMMED_ROWS, Typical, arithmetic, can_unroll
from lamina.analysis.expr import ONE, ZERO, Expr, const, index, may_overflow
from lamina.analysis.schedule import Schedule, schedule_of
from lamina.analysis.stages import Definition, Stage, treats_channels_alike
from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.image.lowering.borders import Ruler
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
        return packed(stage.stored_as, box, None, fold, row_axes=1 + (len(box) - 1 in schedule.unroll))
    *outer, inner = schedule.order
    boxed = definition.with_exprs(restricted(definition.exprs, stage.axes, box))
    if schedule.unroll == [len(box) - 1] and treats_channels_alike(boxed, inner):
        return packed(stage.stored_as, box, [*outer, inner, *schedule.unroll], fold, row_axes=2)
    return packed(stage.stored_as, box, [*outer, *schedule.unroll, inner], fold)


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
        with self.code.computing(stage, number), ExitStack() as loops:
            if schedule.parallel is not None:
                share = self._share(original, definition, schedule, members)
                definition = loops.enter_context(self._split(definition, schedule.parallel, share, "task"))
            if schedule.tile:
                extent = maximum(Interval(*definition.loops[schedule.order[-1]].args).extent, 1)
                width = ceildiv(extent, ceildiv(extent, schedule.tile)) if schedule.lanes else const(schedule.tile)
                definition = loops.enter_context(self._split(definition, schedule.order[-1], width, "tile"))
            self._write_loops(stage, original, definition, schedule, members)
        self.code.written(stage)

    def _write_loops(
        self, stage: Stage, original: Definition, piece: Definition, schedule: Schedule, members: Sequence[Stage]
    ) -> None:
        """The loops over one task's or tile's piece of a definition."""
        code, loops, is_update = self.code, piece.loops, original is not stage.definitions[0]
        counted = [i for i in schedule.unroll if not can_unroll(loops[i])]
        # Channels stay innermost even if their number is unknown. Any other loop that cannot be unrolled goes outside.
        outside = [] if schedule.lanes and schedule.unroll == [len(loops) - 1] else counted
        order = [*schedule.order[:-1], *outside, *schedule.order[-1:]]
        row = Row(code, stage, piece, [loops[i] for i in schedule.unroll if i not in outside], is_update)
        if schedule.jam and schedule.lanes and not counted:
            y, x = order
            row.write_jammed(loops[y], loops[x], schedule.lanes, *(self._ruler(original, i) for i in order))
            return
        with ExitStack() as opened:
            for i in order[:-1] if schedule.lanes else order:
                if is_update:
                    code.written(stage)
                rows = opened.enter_context(self._fused(piece, i, members)) if i == schedule.rows else None
                opened.enter_context(code.loop(loops[i], rows))
            code.reduction_lanes = schedule.reduction_lanes or 1
            if schedule.lanes:
                row.write(loops[order[-1]], schedule.lanes, self._ruler(original, order[-1]))
            else:
                row.write_point()
            code.reduction_lanes = 1

    def _ruler(self, definition: Definition, loop: int) -> Ruler:
        return Ruler(self.typical, self.likely[definition].loops[loop].range)

    def _instructions(self, definition: Definition) -> float:
        """For one point, which shares them with the other lanes."""
        schedule = schedule_of(definition)
        return (1 + arithmetic([self.likely[definition].value])) / (schedule.lanes or schedule.reduction_lanes or 1)

    def _share(
        self, original: Definition, definition: Definition, schedule: Schedule, members: Sequence[Stage]
    ) -> Expr:
        """How many rounds of the parallel loop each task takes."""
        assert schedule.parallel is not None
        fixed = frozenset(self.code.counters)
        extents = [maximum(interval(loop, fixed).extent, 1) for loop in definition.loops]
        extent, parts = extents[schedule.parallel], [original, *(member.definitions[0] for member in members)]
        cost = sum(map(self._instructions, parts))
        points = math.prod((n for loop, n in zip(definition.loops, extents, strict=True) if not loop.arrays), start=ONE)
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
