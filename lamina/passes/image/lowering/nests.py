"""Opens a definition's loops one by one, and computes inside each the stages that the schedule places there."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from lamina.analysis.algebra import maximum, minimum, select
from lamina.analysis.algebra import replace as substitute
from lamina.analysis.bounds import Box, Fixed, Footprints, Interval, boxed_definitions
from lamina.analysis.cost import Typical, constant_extent
from lamina.analysis.expr import TRUE, ZERO, Expr, index
from lamina.analysis.running import running_stage
from lamina.analysis.schedule.levels import Level, Schedule
from lamina.analysis.schedule.loops import Kind, Loop, Sizing, Split
from lamina.analysis.stages import Definition, Stage
from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.image.lowering.borders import Ruler
from lamina.passes.image.lowering.buffers import Buffer
from lamina.passes.image.lowering.innermost import Innermost, innermost, static_rounds
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.passes.image.lowering.positions import Position
from lamina.passes.image.lowering.prefetches import streams_in, write_prefetches
from lamina.passes.image.lowering.rows import Jam, Lanes, Row
from lamina.passes.image.lowering.scans import ScannedRows, without_overwritten
from lamina.passes.image.lowering.storage import check_bounded, layout_of
from lamina.passes.image.lowering.tasks import Tasks, even_size
from lamina.passes.image.lowering.windows import Slide, Window, slide


@dataclass
class _Home:
    """Where the storage of inner stages is allocated, once: around a whole nest, or around one task."""

    depth: int
    fixed: Fixed
    is_task: bool
    buffers: list[Buffer] = field(default_factory=list[Buffer])


@dataclass(frozen=True)
class _Scope:
    home: _Home
    boxes: Mapping[Stage, Box]  # what is still to be computed, inside the open loops, of each stage
    kept: frozenset[Stage] = frozenset()  # those that have storage already, since a loop further out slides them
    runs_from: Mapping[Stage, Expr] = field(default_factory=dict[Stage, Expr])  # as in their windows


@dataclass
class Nests:
    code: LoopCode
    schedule: Schedule
    boxes: Mapping[Stage, Box]
    tasks: Tasks
    typical: Typical

    def write_root(self, stage: Stage) -> Buffer | None:
        """Computes a stage that is in no loop. Gives the buffer, if it had to allocate one."""
        is_new = stage not in self.code.buffers
        if is_new:
            self._allocate(stage, self.boxes[stage], _Home(self.code.innermost, self._fixed, False))
        with self._home(is_task=False) as home:
            self._write_stage(stage, _Scope(home, self.boxes))
        return self.code.buffers[stage] if is_new else None

    @property
    def _fixed(self) -> Fixed:
        return frozenset(self.code.counters)

    @contextmanager
    def _home(self, is_task: bool) -> Generator[_Home]:
        home = _Home(self.code.innermost, self._fixed, is_task)
        yield home
        for buffer in home.buffers:
            self.code.free(buffer)

    def _allocate(self, stage: Stage, box: Box, home: _Home, window: Window | None = None) -> None:
        check_bounded(self.schedule, stage, self.boxes[stage], self.typical)
        layout = layout_of(self.schedule, stage, box, self.boxes[stage], home.fixed, window)
        with self.code.at_depth(home.depth):
            buffer = self.code.buffers[stage] = self.code.allocate(layout)
        ops.name_after(buffer.memref, stage.label)
        if self.schedule.placements[stage].memory == "heap":
            facts.put(ops.owner(buffer.memref), facts.HEAP, True)
        home.buffers.append(buffer)

    def _write_stage(self, stage: Stage, scope: _Scope) -> None:
        code, box = self.code, scope.boxes[stage]
        for nest, piece in zip(
            self.schedule.nests[stage], without_overwritten(stage, boxed_definitions(stage, box)), strict=True
        ):
            typical = self.tasks.likely[nest.definition]
            inner = innermost(
                nest, piece, typical, lambda loop, nest=nest: self.schedule.is_occupied(Level(nest, loop))
            )
            with code.computing(stage, nest.number):
                self._write_loops(Position(nest, piece), inner.outer, inner, scope)
            code.written(stage)

    def _write_loops(self, position: Position, loops: Sequence[Loop], inner: Innermost, scope: _Scope) -> None:
        if not loops:
            self._write_row(position, inner, scope)
            return
        for piece in self._running_pieces(position, loops[0], scope):
            self._write_loop(replace(position, piece=piece), loops, inner, scope)

    def _running_pieces(self, position: Position, loop: Loop, scope: _Scope) -> list[Definition]:
        """If the loop takes a running sum down its rows: the first row, summed in full, and the others."""
        nest, piece = position.nest, position.piece
        is_plain = loop.axes == {0} and nest.kind(loop) is Kind.serial and position.is_direct(loop)
        if not is_plain or self.schedule.is_occupied(Level(nest, loop)) or self.schedule.placements[nest.stage].folds:
            return [piece]
        if not (running := running_stage(nest.stage, piece)):
            return [piece]
        lo, hi = piece.loops[0].args
        first = select(running.has_terms, scope.runs_from.get(nest.stage, lo), hi)
        others = running.following(nest.stage, piece).over(0, maximum(lo, first + 1), hi)
        return [piece.over(0, lo, minimum(first, hi)), others]

    def _write_loop(self, position: Position, loops: Sequence[Loop], inner: Innermost, scope: _Scope) -> None:
        code, nest, loop = self.code, position.nest, loops[0]
        position, level = self._before(position, loop, scope), Level(nest, loop)
        if position.has_one_round(loop):
            position = position.at(loop, ZERO)
            self._write_loops(position, loops[1:], inner, self._write_level(level, position, position.piece, scope))
            return
        is_direct, is_parallel = position.is_direct(loop), nest.kind(loop) is Kind.parallel
        counter = position.piece.loops[min(loop.axes)] if is_direct else index(loop.name, ZERO, position.last(loop))
        inside = position.inside_direct(loop) if is_direct else position.at(loop, counter)
        scope, sliding = self._plan_sliding(position, level, scope)
        for bounds in self._rounds(position, loop, sliding.bounds if sliding else Interval(*counter.args)):
            if nest.number:
                code.written(nest.stage)
            with ExitStack() as opened:
                further = scope
                if sliding:
                    opened.enter_context(code.loop(sliding.counter, bounds))
                    further = self._write_level(level, None, sliding.piece, scope, sliding.windows)
                    bounds = Interval(maximum(sliding.counter, counter.args[0]), sliding.counter)
                opened.enter_context(code.loop(counter, bounds, {facts.PARALLEL: True} if is_parallel else {}))
                if is_parallel:
                    further = replace(scope, home=opened.enter_context(self._home(is_task=True)))
                if (is_valid := inside.is_valid(position)) is not TRUE:
                    opened.enter_context(code.loop(index("guard", ZERO, select(is_valid, 0, -1))))
                for settled in () if is_direct else inside.settled_by(loop):
                    opened.enter_context(code.counting(settled, code.value(settled.args[0])))
                if sliding:
                    write_prefetches(code, self.schedule, level, inside, self.boxes)
                else:
                    further = self._write_level(level, inside, inside.piece, further)
                self._write_loops(inside, loops[1:], inner, further)

    def _before(self, position: Position, loop: Loop, scope: _Scope) -> Position:
        def size(ready: Position, split: Split) -> Expr:
            if split.sizing is Sizing.even:
                return even_size(ready, split)
            return ready.last(split.whole) + 1 if scope.home.is_task else self.tasks.size(ready, split, self._fixed)

        return position.before(loop, size)

    def _rounds(self, position: Position, loop: Loop, bounds: Interval) -> list[Interval]:
        """The bounds of each copy of the loop. One that is unrolled has a copy for each round."""
        if position.nest.kind(loop) is not Kind.unrolled:
            return [bounds]
        starts = (bounds.lo + round for round in range(static_rounds(position.nest, loop, position.piece)))
        return [Interval(start, minimum(start, bounds.hi)) for start in starts]

    def _plan_sliding(self, position: Position, level: Level, scope: _Scope) -> tuple[_Scope, Slide | None]:
        """Gives storage to the stages that begin to slide here."""
        kind, stages = level.nest.kind(level.loop), self.schedule.inside[level]
        if not position.leads(level.loop) or not any(self.schedule.outlives(stage, level) for stage in stages):
            return scope, None
        scope = self._narrowed(level, position.piece, scope, {})
        sliding = slide(self.schedule, position, level, scope.boxes, self._fixed, may_lead=kind is Kind.serial)
        for stage, window in reversed(sliding.windows.items()) if sliding else ():
            if stage not in scope.kept:
                self._allocate(stage, scope.boxes[stage], scope.home, window)
        windows = sliding.windows if sliding else {}
        starts = {s: w.runs_from for s, w in windows.items() if w.runs_from and scope.kept.isdisjoint([s, *s.reads])}
        return replace(scope, kept=scope.kept.union(windows), runs_from={**scope.runs_from, **starts}), sliding

    def _narrowed(self, level: Level, piece: Definition, scope: _Scope, windows: Mapping[Stage, Window]) -> _Scope:
        """With the boxes that a piece of the host needs. None grows: its producers were computed for it as it was."""
        footprints, boxes, stages = Footprints(), dict(scope.boxes), self.schedule.inside[level]
        footprints.add(piece.loads)
        for stage in reversed(stages):
            box, bounds = list(boxes[stage]), self.schedule.placements[stage].bounds
            if window := windows.get(stage):
                box[window.axis] = window.fresh
            else:
                for axis, need in footprints.along_pure_axes(stage, self._fixed).items():
                    box[axis] = box[axis] if axis in bounds else need.intersection(box[axis])
            boxes[stage] = tuple(box)
            if len(windows) < len(stages):
                footprints.add_stage(stage, boxes[stage])
        return replace(scope, boxes=boxes)

    def _write_level(
        self,
        level: Level,
        inside: Position | None,
        piece: Definition,
        scope: _Scope,
        windows: Mapping[Stage, Window] = {},
    ) -> _Scope:
        """Computes the stages that belong at the top of a loop's body."""
        if inside:
            write_prefetches(self.code, self.schedule, level, inside, self.boxes)
        stages = self.schedule.computed_at(level)
        scope = self._narrowed(level, piece, scope, windows) if stages or windows else scope
        for stage in stages:
            if stage not in scope.kept:
                self._allocate(stage, scope.boxes[stage], scope.home)
            self._write_stage(stage, scope)
        return scope

    def _write_row(self, position: Position, inner: Innermost, scope: _Scope) -> None:
        code, nest, loops = self.code, position.nest, position.piece.loops
        exprs, likely = [*position.piece.indices, position.piece.value], self.tasks.likely[nest.definition].loops
        unrolled, jams = list[Expr](), list[Jam]()
        for loop in inner.body:
            counter = loops[axis := min(loop.axes)]
            if constant_extent(counter) is None:
                jams.append(
                    Jam(counter, static_rounds(nest, loop, position.piece), Ruler(self.typical, likely[axis].range))
                )
            else:
                unrolled.append(counter)
        row = Row(code, nest.stage, exprs, unrolled, nest.number > 0)
        if inner.inside is not None:
            row.inside = Lanes(loops[inner.inside], constant_extent(loops[inner.inside]) or 1)
        row.streams = streams_in(code, self.schedule, position, inner.along)
        code.reduction_lanes = nest.generator_lanes
        if inner.axis is not None and inner.scan:
            ScannedRows(code, nest.stage, inner.scan, loops[inner.scan.loop], row.stores).write(
                loops[inner.axis], inner.lanes
            )
        elif inner.axis is not None:
            channel = None if inner.channel is None else loops[inner.channel]
            ruler = Ruler(self.typical, likely[inner.axis].range)
            row.write(loops[inner.axis], inner.lanes, ruler, inner.period, channel, jams)
        elif inner.along:
            self._write_strided(position, inner, row, scope)
        else:
            row.write_point()
        code.reduction_lanes = {}

    def _write_strided(self, position: Position, inner: Innermost, row: Row, scope: _Scope) -> None:
        """Lanes whose points are not neighbours."""
        (loop,) = inner.along
        position = self._before(position, loop, scope)
        inside = position.at(loop, counter := index(loop.name, ZERO, position.last(loop)))
        if inside.is_valid(position) is not TRUE:
            self._write_loops(position, [loop], Innermost([]), scope)
            return
        points = {settled: settled.args[0] for settled in inside.settled_by(loop)}
        exprs = substitute([*inside.piece.indices, inside.piece.value], points)
        replace(row, exprs=exprs).write(counter, inner.lanes)
