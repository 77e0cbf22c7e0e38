"""Sliding windows: a stage whose storage outlives a loop computes, in each round, only what the last one lacked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lamina.analysis.algebra import apply, maximum, minimum, replace, select
from lamina.analysis.bounds import Box, Fixed, Interval, boxed_definitions, interval, rises_with, union
from lamina.analysis.expr import ZERO, Array, Expr
from lamina.analysis.proofs import at_most
from lamina.analysis.running import running_stage
from lamina.analysis.schedule.levels import Level, Schedule
from lamina.analysis.stages import Definition, Stage, row_counter
from lamina.analysis.updates import is_rectangular, pure_axes
from lamina.passes.image.lowering.positions import Position

_LEADS = [0, *(1 << bits for bits in range(9))]


@dataclass(frozen=True)
class Window:
    axis: int
    fresh: Interval  # what a round computes along the axis
    held: Sequence[Interval]  # each of these must fit in the storage at once
    runs_from: Expr | None = None  # each later row of a running sum finds the one before it, and that one's terms


@dataclass(frozen=True)
class Slide:
    counter: Expr
    bounds: Interval  # it may start before the host's first round, to fill the windows
    piece: Definition  # of the host, in one round
    windows: dict[Stage, Window]


def slide(
    schedule: Schedule, position: Position, level: Level, boxes: Mapping[Stage, Box], fixed: Fixed, may_lead: bool
) -> Slide | None:
    """Plans a serial loop that leads its axis. `boxes` has what all its rounds need of the stages inside it."""
    (axis,), y = level.loop.axes, row_counter()
    (lo, hi), stride = position.piece.loops[axis].args, position.stride(level.loop)
    splits = level.nest.splits_above(level.loop)
    if not stride.is_constant or any(piece is split.outer and position.backs_up(split) for piece, split in splits):
        return None
    is_direct = position.is_direct(level.loop)
    start, stop = (lo, hi) if is_direct else (ZERO, position.last(level.loop))
    rows = Interval(y, y) if is_direct else Interval(lo + stride * y, lo + stride * y + stride - 1)
    demands = _Demands(schedule, level, y, fixed)
    demands.add(position.piece, {position.piece.loops[axis]: rows})
    needs = demands.sliding(boxes)
    if not needs:
        return None

    def is_early_enough(lead: int) -> bool:
        ends = ((_at(need.hi, y, start - lead), boxes[stage][along].lo) for stage, (along, need) in needs.items())
        return all(at_most(end, top, stride.data - 1) for end, top in ends)

    may_lead &= all(schedule.placements[stage].compute == level for stage in needs)
    first = start - next((lead for lead in _LEADS if may_lead and is_early_enough(lead)), 0)
    windows: dict[Stage, Window] = {}
    for stage, (along, need) in needs.items():
        (top, bottom), fresh = boxes[stage][along], _fresh(need, y)
        now = Interval(maximum(top, select(apply("eq", y, first), top, fresh.lo)), minimum(need.hi, bottom))
        held = [need, fresh, Interval(top, _at(need.hi, y, first))]
        is_running = stage in demands.running and stage.reads & demands.stages <= needs.keys()
        before = [Interval(fresh.lo - 1, fresh.hi)] if is_running else []
        windows[stage] = Window(along, now, held + before, top if is_running else None)
    return Slide(y, Interval(first, stop), position.piece.over(axis, *rows.intersection(Interval(lo, hi))), windows)


def _at(expr: Expr, counter: Expr, round: Expr) -> Expr:
    return replace([expr], {counter: round})[0]


def _fresh(need: Interval, counter: Expr) -> Interval:
    after_last = _at(need.hi, counter, counter - 1) + 1
    return need if at_most(after_last, need.lo) else Interval(after_last, need.hi)


class _Demands:
    """What one round reads, from consumers to producers, as if the loop had no ends."""

    def __init__(self, schedule: Schedule, level: Level, counter: Expr, fixed: Fixed) -> None:
        self.schedule, self.level, self.counter, self.fixed = schedule, level, counter, fixed | {counter}
        self.stages, self.running = set(schedule.inside[level]), set[Stage]()
        self.reads: dict[Array, list[tuple[Expr, Mapping[Expr, Interval]]]] = defaultdict(list)
        # Whether the loops further in are sure to reach all that a round is taken to have computed.
        order, definition = level.nest.order, level.nest.definition
        pieces = level.nest.pieces(level.nest.whole_of(level.loop))
        self.is_regular = [loop for loop in order if loop in pieces] == pieces
        self.is_regular &= all(is_rectangular(definition, axis) for axis in range(len(definition.loops)))

    def add(self, definition: Definition, moving: Mapping[Expr, Interval]) -> None:
        for read in definition.loads:
            if read.data in self.stages:
                self.reads[read.data].append((read, moving))
                for index in (index for index in read.args if not index.free.isdisjoint(moving)):
                    # The bounds of an index that wraps round take in points that no round further in will compute.
                    loops = index.free.intersection(definition.loops) - self.fixed
                    self.is_regular &= len(loops) == 1 and rises_with(index, *loops)

    def sliding(self, boxes: Mapping[Stage, Box]) -> dict[Stage, tuple[int, Interval]]:
        """For each stage that can slide, the axis and what a round needs along it."""
        found: dict[Stage, tuple[int, Interval]] = {}
        for stage in reversed(self.schedule.inside[self.level]):
            moving = self._moving(stage)
            if len(moving) == 1 and self._can_slide(stage, *moving.values()):
                ((axis, need),) = moving.items()
                found[stage], moving = (axis, need), {axis: _fresh(need, self.counter)}
            for definition in boxed_definitions(stage, boxes[stage]):
                given = {definition.indices[axis]: need for axis, need in moving.items()}
                self.add(definition, given)
                if stage in found and (running := running_stage(stage, definition)) and self._can_run(stage, moving):
                    self.running.add(stage)
                    self.add(Definition(definition.loops, definition.indices, running.change), given)
        return found

    def _can_run(self, stage: Stage, fresh: Mapping[int, Interval]) -> bool:
        """Whether it slides down its rows and skips none, and it and its producers have room for one more."""
        placements = (self.schedule.placements[each] for each in self.stages if each is stage or each in stage.reads)
        is_steady = 0 in fresh and at_most(fresh[0].lo, _at(fresh[0].hi, self.counter, self.counter - 1), 1)
        return is_steady and all(each.compute == self.level and not each.folds for each in placements)

    def _moving(self, stage: Stage) -> dict[int, Interval]:
        reads, found = self.reads[stage], dict[int, Interval]()
        for axis in (axis for axis in pure_axes(stage) if axis not in self.schedule.placements[stage].bounds):
            if any(not read.args[axis].free.isdisjoint(given) for read, given in reads):
                need = union(interval(read.args[axis], self.fixed, given) for read, given in reads)
                found.update({axis: need} if any(self.counter in end.free for end in need) else {})
        return found

    def _can_slide(self, stage: Stage, need: Interval) -> bool:
        compute = self.schedule.placements[stage].compute
        is_reached = compute == self.level or (
            compute is not None and compute.nest is self.level.nest and self.is_regular
        )
        return (
            is_reached
            and self.schedule.outlives(stage, self.level)
            and all(rises_with(end, self.counter) for end in need)
        )
