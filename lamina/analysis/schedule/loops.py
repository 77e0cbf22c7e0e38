"""The loops of one definition, as splits and fusions have made them."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from lamina.analysis.expr import reductions_in
from lamina.analysis.stages import Definition, Stage
from lamina.dialects.directives import Directive
from lamina.dialects.labels import Names, all_distinct
from lamina.target import Device


class Kind(Enum):
    serial = "serial"
    parallel = "parallel"
    unrolled = "unrolled"
    vectorized = "vectorized"
    block = "in blocks"
    thread = "in threads"

    @property
    def is_shared_out(self) -> bool:
        """Whether its rounds may run at the same time, each with storage of its own."""
        return self in (Kind.parallel, Kind.block, Kind.thread)


Sizing = Enum("Sizing", ["fixed", "even", "tasks"])
"""A split's pieces have the factor's size; or are nearly equal and no larger; or are one for each task."""


@dataclass(frozen=True, eq=False)
class Loop:
    """It counts from zero. `axes` are the positions, in the definition, of the loops that it was made from."""

    name: str
    axes: frozenset[int]


@dataclass(frozen=True, eq=False)
class Split:
    """whole = factor * outer + inner"""

    whole: Loop
    outer: Loop
    inner: Loop
    factor: int
    sizing: Sizing


@dataclass(frozen=True, eq=False)
class Fusion:
    """fused = extent(inner) * outer + inner"""

    fused: Loop
    outer: Loop
    inner: Loop


@dataclass(eq=False)
class Nest:
    stage: Stage
    number: int  # of the definition
    roots: list[Loop]  # the definition's own loops
    order: list[Loop]  # those that run, outermost first
    sources: dict[Loop, Split | Fusion] = field(default_factory=dict[Loop, Split | Fusion])
    fates: dict[Loop, Split | Fusion] = field(default_factory=dict[Loop, Split | Fusion])
    kinds: dict[Loop, Kind] = field(default_factory=dict[Loop, Kind])
    causes: dict[Loop, Directive] = field(default_factory=dict[Loop, Directive])  # what gave each loop its kind
    generator_lanes: dict[str, int] = field(default_factory=dict[str, int])  # by the label of a generator's loop
    tasks_per_thread: dict[Loop, int] = field(default_factory=dict[Loop, int])  # at most, by the loop that is cut
    device: Device | None = None
    is_atomic: bool = False

    @staticmethod
    def plain(stage: Stage, number: int, device: Device | None = None) -> Nest:
        names = all_distinct(loop.data.label for loop in stage.definitions[number].loops)
        roots = [Loop(name, frozenset([axis])) for axis, name in enumerate(names)]
        return Nest(stage, number, roots, list(roots), device=device)

    @property
    def definition(self) -> Definition:
        return self.stage.definitions[self.number]

    @property
    def title(self) -> str:
        return f"{self.stage.label}.update({self.number - 1})" if self.number else self.stage.label

    @cached_property
    def has_reductions(self) -> bool:
        return bool(reductions_in([self.definition.value]))

    def kind(self, loop: Loop) -> Kind:
        return self.kinds.get(loop, Kind.serial)

    def loops_of(self, kind: Kind) -> list[Loop]:
        return [loop for loop in self.order if self.kind(loop) is kind]

    def find(self, name: str) -> Loop | None:
        return next((loop for loop in self.order if loop.name == name), None)

    def generators(self) -> dict[str, str]:
        """The label of each loop of the definition's reductions, by a name that none of its own loops has."""
        loops = (loop for reduce in reductions_in(self.definition.exprs) for loop in reduce.args[2:])
        names = Names(root.name for root in self.roots)
        return {names.new(label): label for label in dict.fromkeys(loop.data.label for loop in loops)}

    def split(self, whole: Loop, outer_name: str, inner_name: str, factor: int, sizing: Sizing = Sizing.fixed) -> Split:
        """The outer piece inherits the kind."""
        split = Split(whole, Loop(outer_name, whole.axes), Loop(inner_name, whole.axes), factor, sizing)
        self.fates[whole] = self.sources[split.outer] = self.sources[split.inner] = split
        place = self.order.index(whole)
        self.order[place : place + 1] = [split.outer, split.inner]
        if whole in self.kinds:
            self.kinds[split.outer], self.causes[split.outer] = self.kinds.pop(whole), self.causes[whole]
        return split

    def fuse(self, inner: Loop, outer: Loop, name: str) -> None:
        """The fused loop takes the inner one's place."""
        fusion = Fusion(Loop(name, inner.axes | outer.axes), outer, inner)
        self.fates[inner] = self.fates[outer] = self.sources[fusion.fused] = fusion
        self.order[self.order.index(inner)] = fusion.fused
        self.order.remove(outer)
        if inner in self.kinds:
            self.kinds[fusion.fused], self.causes[fusion.fused] = self.kinds[inner], self.causes[inner]

    def carriers(self, loop: Loop) -> list[Loop]:
        """The running loops that together step through this one."""
        fate = self.fates.get(loop)
        if isinstance(fate, Split):
            return [*self.carriers(fate.outer), *self.carriers(fate.inner)]
        return self.carriers(fate.fused) if fate else [loop]

    def are_among(self, loops: Iterable[Loop], running: Container[Loop]) -> bool:
        return all(carrier in running for loop in loops for carrier in self.carriers(loop))

    def pieces(self, loop: Loop) -> list[Loop]:
        """What the loop has been split into, most significant first. A piece may have been fused since."""
        fate = self.fates.get(loop)
        return [*self.pieces(fate.outer), *self.pieces(fate.inner)] if isinstance(fate, Split) else [loop]

    def splits_above(self, loop: Loop) -> Iterator[tuple[Loop, Split]]:
        """The loop and each that it is a piece of, with the split that made it."""
        while isinstance(split := self.sources.get(loop), Split):
            yield loop, split
            loop = split.whole

    def whole_of(self, loop: Loop) -> Loop:
        """The definition's own loop, or the fused one, that this is a piece of."""
        return [loop, *(split.whole for _, split in self.splits_above(loop))][-1]

    def stride(self, loop: Loop, within: Loop | None = None) -> int:
        """How far one round moves through the whole, or the loop that it is `within`, by the fixed factors."""
        stride = 1
        for piece, split in self.splits_above(loop):
            if piece is within:
                break
            stride *= split.factor if piece is split.outer and split.sizing is Sizing.fixed else 1
        return stride

    def step(self, split: Split) -> int:
        """Pieces that are a multiple of this cut no vector or unrolled block in two."""
        return math.lcm(*(self.stride(piece, split.inner) for piece in self.pieces(split.inner)))

    def most_rounds(self, loop: Loop) -> int | None:
        """A bound that the factors alone give."""
        source = self.sources.get(loop)
        if isinstance(source, Fusion):
            outer, inner = self.most_rounds(source.outer), self.most_rounds(source.inner)
            return outer and inner and outer * inner
        if source is None or source.sizing is Sizing.tasks:
            return None
        whole = self.most_rounds(source.whole)
        return (
            min(source.factor, whole or source.factor) if loop is source.inner else whole and -(-whole // source.factor)
        )
