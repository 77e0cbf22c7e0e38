"""Opens a definition's loops one by one, and computes inside each the stages that the schedule places there."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from lamina.analysis.algebra import maximum, minimum, select
from lamina.analysis.algebra import replace as substitute
from lamina.analysis.bounds import Box, Interval, boxed_definitions
from lamina.analysis.cost import constant_extent
from lamina.analysis.expr import TRUE, ZERO, Expr, index
from lamina.analysis.running import running_stage
from lamina.analysis.schedule.levels import Level, Schedule
from lamina.analysis.schedule.loops import Kind, Loop, Sizing, Split
from lamina.analysis.stages import Definition, Stage
from lamina.analysis.typical import Typical
from lamina.dialects import facts
from lamina.passes.image.lowering.borders import Ruler
from lamina.passes.image.lowering.innermost import Innermost, innermost, static_rounds
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.passes.image.lowering.positions import Position
from lamina.passes.image.lowering.prefetches import streams_in, stretches_read, write_prefetches
from lamina.passes.image.lowering.producers import Home, Producers, opened_home
from lamina.passes.image.lowering.rows import Jam, Lanes, Row
from lamina.passes.image.lowering.scans import ScannedRows, without_overwritten
from lamina.passes.image.lowering.tasks import Tasks, even_size

_MAX_COPIES = 1024  # of a stage's code, by the unrolled loops around it


@dataclass
class Nests:
    code: LoopCode
    schedule: Schedule
    boxes: Mapping[Stage, Box]
    tasks: Tasks
    typical: Typical
    expects_short_rows: bool
    _copies: int = 1

    def write_root(self, stage: Stage) -> bool:
        """Computes a stage that is in no loop. Gives whether it had to allocate its buffer."""
        code, is_new = self.code, stage not in self.code.buffers
        outside = Home(code.innermost, code.fixed, is_task=False)
        producers = Producers(code, self.schedule, self.typical, self.boxes, outside, self.boxes)
        if is_new:
            producers.allocate(stage)
        with opened_home(code, is_task=False) as home:
            self._write_stage(stage, replace(producers, home=home))
        return is_new

    def _write_stage(self, stage: Stage, producers: Producers) -> None:
        pieces = without_overwritten(stage, boxed_definitions(stage, producers.boxes[stage]))
        for nest, piece in zip(self.schedule.nests[stage], pieces, strict=True):
            occupied = {loop for loop in nest.order if self.schedule.is_occupied(Level(nest, loop))}
            with self.code.computing(stage, nest.number):
                self._write_nest(Position(nest, piece), occupied, producers)
            self.code.written(stage)

    def _write_nest(self, position: Position, occupied: Container[Loop], producers: Producers) -> None:
        inner = innermost(position.nest, position.piece, self.tasks.likely[position.nest.definition], occupied)
        self._write_loops(position, inner.outer, inner, producers)

    def _write_loops(self, position: Position, loops: Sequence[Loop], inner: Innermost, producers: Producers) -> None:
        if not loops:
            self._write_row(position, inner, producers)
            return
        for piece in self._running_pieces(position, loops[0], producers):
            self._write_loop(replace(position, piece=piece), loops, inner, producers)

    def _running_pieces(self, position: Position, loop: Loop, producers: Producers) -> list[Definition]:
        """If the loop takes a running sum down its rows: the first row, summed in full, and the others."""
        nest, piece = position.nest, position.piece
        is_plain = loop.axes == frozenset([0]) and nest.kind(loop) is Kind.serial and position.is_direct(loop)
        if not is_plain or self.schedule.is_occupied(Level(nest, loop)) or self.schedule.placements[nest.stage].folds:
            return [piece]
        if not (running := running_stage(nest.stage, piece)):
            return [piece]
        lo, hi = piece.loops[0].args
        first = select(running.has_terms, producers.runs_from.get(nest.stage, lo), hi)
        others = running.following(nest.stage, piece).over(0, maximum(lo, first + 1), hi)
        return [piece.over(0, lo, minimum(first, hi)), others]

    def _write_loop(self, position: Position, loops: Sequence[Loop], inner: Innermost, producers: Producers) -> None:
        code, nest, (loop, *further_in) = self.code, position.nest, loops
        position, level = self._before(position, loop, producers), Level(nest, loop)
        if position.has_one_round(loop):
            position = position.at(loop, ZERO)
            self._write_loops(position, further_in, inner, self._write_top(level, position, producers))
            return
        is_direct, is_parallel = position.is_direct(loop), nest.kind(loop) is Kind.parallel
        counter = position.piece.loops[min(loop.axes)] if is_direct else index(loop.name, ZERO, position.last(loop))
        inside = position.inside_direct(loop) if is_direct else position.at(loop, counter)
        outside, sliding = producers.before(level, position)
        marks = {facts.PARALLEL: True} if is_parallel else {}
        named = {**marks, facts.KERNEL: nest.title} if is_parallel and nest.device else marks
        for bounds in self._each_copy(position, loop, sliding.bounds if sliding else Interval(*counter.args)):
            if nest.number:
                code.written(nest.stage)
            with ExitStack() as opened:
                producers = outside
                if sliding:  # its first rounds only fill the windows, so the loop itself runs once or not at all
                    opened.enter_context(code.loop(sliding.counter, bounds))
                    producers = self._write_stages(level, outside.narrowed(level, sliding.piece, sliding.windows))
                    bounds = Interval(maximum(sliding.counter, counter.args[0]), sliding.counter)
                opened.enter_context(code.loop(counter, bounds, named))
                if is_parallel:
                    producers = replace(outside, home=opened.enter_context(opened_home(code, is_task=True)))
                if (is_valid := inside.is_valid(position)) is not TRUE:
                    opened.enter_context(code.loop(index("guard", ZERO, select(is_valid, 0, -1))))
                for settled in () if is_direct else inside.settled_by(loop):
                    opened.enter_context(code.counting(settled, code.value(settled.args[0])))
                producers, earlier = self._write_top(level, inside, producers, bool(sliding)), code.stretches
                if self.schedule.read_ahead[level]:
                    code.stretches = [
                        *earlier,
                        *stretches_read(code, self.schedule, level, inside, position.last(loop) + 1),
                    ]
                self._write_loops(inside, further_in, inner, producers)
                code.stretches = earlier

    def _before(self, position: Position, loop: Loop, producers: Producers) -> Position:
        def size(ready: Position, split: Split) -> Expr:
            if split.sizing is Sizing.even:
                return even_size(ready, split)
            if producers.home.is_task:  # tasks do not nest
                return ready.last(split.whole) + 1
            return self.tasks.size(ready, split, self.code.fixed)

        return position.before(loop, size)

    def _each_copy(self, position: Position, loop: Loop, bounds: Interval) -> Iterator[Interval]:
        """The bounds of each copy of the loop. One that is unrolled has a copy for each round."""
        nest, outer = position.nest, self._copies
        if nest.kind(loop) is not Kind.unrolled:
            yield bounds
            return
        rounds = static_rounds(nest, loop, position.piece)
        self._copies *= rounds
        if self._copies > _MAX_COPIES:
            cause = f"with the unrolled loops around it, `{nest.title}` would be written out over {_MAX_COPIES:,} times"
            raise nest.causes[loop].error(cause, "unroll fewer rounds")
        yield from (Interval(bounds.lo + round, minimum(bounds.lo + round, bounds.hi)) for round in range(rounds))
        self._copies = outer

    def _write_top(self, level: Level, inside: Position, producers: Producers, has_slid: bool = False) -> Producers:
        """Writes what belongs at the top of a loop's body."""
        write_prefetches(self.code, self.schedule, level, inside, self.boxes)
        if has_slid or not self.schedule.computed_at(level):
            return producers
        return self._write_stages(level, producers.narrowed(level, inside.piece))

    def _write_stages(self, level: Level, producers: Producers) -> Producers:
        for stage in self.schedule.computed_at(level):
            producers.allocate(stage)
            self._write_stage(stage, producers)
        return producers

    def _write_row(self, position: Position, inner: Innermost, producers: Producers) -> None:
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
        row = Row(code, nest.stage, exprs, unrolled, nest.number > 0, may_be_short=self.expects_short_rows)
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
            self._write_strided(position, inner, row, producers)
        else:
            row.write_point()
        code.reduction_lanes = {}

    def _write_strided(self, position: Position, inner: Innermost, row: Row, producers: Producers) -> None:
        """Lanes whose points are not neighbours."""
        (loop,) = inner.along
        position = self._before(position, loop, producers)
        inside = position.at(loop, counter := index(loop.name, ZERO, position.last(loop)))
        if inside.is_valid(position) is not TRUE:
            self._write_loops(position, [loop], Innermost([]), producers)
            return
        points = {settled: settled.args[0] for settled in inside.settled_by(loop)}
        exprs = substitute([*inside.piece.indices, inside.piece.value], points)
        replace(row, exprs=exprs).write(counter, inner.lanes)
