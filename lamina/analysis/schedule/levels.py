"""Where each stage is computed and stored: before its readers, or inside one of the loops around them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from lamina.analysis.bounds import Interval
from lamina.analysis.expr import Array
from lamina.analysis.schedule.loops import Kind, Loop, Nest
from lamina.analysis.stages import Grid, Pipeline, Stage
from lamina.dialects.directives import Directive


class Level(NamedTuple):
    """The body of one loop."""

    nest: Nest
    loop: Loop

    def __str__(self) -> str:
        return f"({self.nest.stage.label}, {self.loop.name})"


@dataclass
class Placement:
    """`None` is the root level. `causes` holds the directives, by name, for errors that only the lowering finds."""

    compute: Level | None = None
    store: Level | None = None
    storage_order: list[int] | None = None  # outermost first
    memory: str | None = None
    folds: dict[int, tuple[int, Directive]] = field(default_factory=dict[int, tuple[int, Directive]])
    bounds: dict[int, tuple[Interval, Directive]] = field(default_factory=dict[int, tuple[Interval, Directive]])
    causes: dict[str, Directive] = field(default_factory=dict[str, Directive])


class Prefetch(NamedTuple):
    """At the top of a loop, what a later round of the same loop or of one further out will read of the array."""

    array: Grid
    ahead_in: Loop
    rounds: int


@dataclass
class Schedule:
    pipeline: Pipeline
    nests: dict[Stage, list[Nest]]
    placements: dict[Stage, Placement]
    prefetches: dict[Level, list[Prefetch]] = field(default_factory=lambda: defaultdict(list))
    read_ahead: dict[Level, list[Grid]] = field(default_factory=lambda: defaultdict(list))

    @staticmethod
    def plain(pipeline: Pipeline) -> Schedule:
        """Every stage at the root, in serial loops."""
        stages, device = pipeline.stages, pipeline.device
        nests = {stage: [Nest.plain(stage, n, device) for n in range(len(stage.definitions))] for stage in stages}
        return Schedule(pipeline, nests, {stage: Placement() for stage in stages})

    def around(self, level: Level | None) -> Iterator[Level]:
        """The level and each that encloses it, innermost first."""
        while level:
            order = level.nest.order
            yield from (Level(level.nest, loop) for loop in order[order.index(level.loop) :: -1])
            level = self.placements[level.nest.stage].compute

    def scope(self, level: Level | None) -> Kind | None:
        """Whether one task, one thread or one block runs a loop's body. A nest with threads alone is one block."""
        for nest, loop in self.around(level):
            if nest.kind(loop).is_shared_out:
                return nest.kind(loop)
        is_one_block = (nest.loops_of(Kind.thread) and not nest.loops_of(Kind.block) for nest, _ in self.around(level))
        return Kind.block if any(is_one_block) else None

    @cached_property
    def inside(self) -> dict[Level, list[Stage]]:
        """The stages that are computed at each level or further in, producers first."""
        found: dict[Level, list[Stage]] = defaultdict(list)
        for stage, placement in self.placements.items():
            for level in self.around(placement.compute):
                found[level].append(stage)
        return found

    def computed_at(self, level: Level) -> list[Stage]:
        return [stage for stage in self.inside[level] if self.placements[stage].compute == level]

    def computed_in(self, nest: Nest) -> list[Stage]:
        return self.inside[Level(nest, nest.order[0])] if nest.order else []

    def outlives(self, stage: Stage, level: Level) -> bool:
        """Whether the stage, which is computed inside the loop, keeps its storage from one round to the next."""
        return level not in self.around(self.placements[stage].store)

    def is_occupied(self, level: Level) -> bool:
        """Whether the loop's body holds more than the next loop. A loop over vectors prefetches in passing."""
        inside = {level.nest.kind(loop) for loop in level.nest.order[level.nest.order.index(level.loop) + 1 :]}
        is_over_vectors = inside - {Kind.unrolled} == {Kind.vectorized}
        return bool(self.computed_at(level) or (self.prefetches[level] and not is_over_vectors))

    def read_by(self, stage: Stage) -> set[Array]:
        """The arrays that the stage reads, or that those computed in its loops do."""
        stages = [stage, *(inner for nest in self.nests[stage] for inner in self.computed_in(nest))]
        return set[Array]().union(*(each.reads for each in stages))
