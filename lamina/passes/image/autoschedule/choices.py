"""The shape of every loop nest that the autoscheduler makes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from lamina.analysis.bounds import Box
from lamina.analysis.stages import Definition, Grid, Pipeline, Stage
from lamina.target import Target


@dataclass
class Choice:
    """A definition's loops go by their position. Its nest is tasks, tiles, `order`, jammed rows, `unroll`."""

    order: list[int]  # outermost first, less the unrolled ones
    unroll: list[int] = field(
        default_factory=list[int]
    )  # or, if it may be long, the channel that is fused with the last
    lanes: int | None = None  # of the last in `order`, whose rounds may then run in any order; 1 is scalar
    reduction_lanes: int | None = None  # of the innermost loops of the reductions in the value
    scan: int | None = None  # the loop of a scan, left out of `order`, which each lane runs through
    jam: int | None = None  # this many rounds of the last but one in `order` run together, inside the last
    parallel: list[int] = field(default_factory=list[int])  # a second is split only if the first gives too few tasks
    tile: int | None = None  # the last in `order` is split into pieces of about this size, outside the other loops
    rows: int | None = None  # the loop in which other stages are computed
    has_records: bool = False  # the lanes are along the one loop in `unroll` instead, which just fills them
    period: int = 1  # with records: this many rounds of the last in `order` are unrolled
    band: int | None = None  # in place of `jam`: this many rows run one after another, in each round of `rows`
    batch: list[int] = field(default_factory=list[int])  # outside `order`
    prefetches: list[tuple[Grid, int]] = field(default_factory=list[tuple[Grid, int]])  # so many rounds of rows ahead

    @property
    def rows_per_round(self) -> int:
        return self.jam or self.band or 1


@dataclass
class Plan:
    """The choices for the stages that the user's schedule leaves open."""

    pipeline: Pipeline
    target: Target
    typical: dict[Definition, Definition]  # each definition at typical sizes
    boxes: dict[Stage, Box]  # at any size
    stages: list[Stage]
    choices: dict[Definition, Choice] = field(default_factory=dict[Definition, Choice])
    hosts: dict[Stage, tuple[Stage, int]] = field(
        default_factory=dict[Stage, tuple[Stage, int]]
    )  # slides in its `rows`
    storage_orders: dict[Stage, list[int]] = field(default_factory=dict[Stage, list[int]])  # outermost first
    panels: dict[Stage, tuple[Stage, int]] = field(default_factory=dict[Stage, tuple[Stage, int]])  # in its tile loop

    def definitions(self) -> Iterator[tuple[Stage, int, Definition]]:
        return ((stage, *numbered) for stage in self.stages for numbered in enumerate(stage.definitions))

    def groups(self) -> dict[Stage, list[Stage]]:
        """The stages that slide in the rows of each first definition."""
        found: dict[Stage, list[Stage]] = {}
        for member in (stage for stage in self.stages if stage in self.hosts and self.hosts[stage][1] == 0):
            found.setdefault(self.hosts[member][0], []).append(member)
        return found
