"""Weighs what one kernel computes in local memory, or copies there, against the tile that it then has room for."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace as changed
from itertools import pairwise
from typing import NamedTuple

from lamina.analysis.algebra import replace
from lamina.analysis.borders import unbordered_loads
from lamina.analysis.bounds import Box, Interval, greatest, interval, restricted, union
from lamina.analysis.cost import LONG_LOOP, SHORT_LOOP, arithmetic, rounds
from lamina.analysis.expr import Expr, const, index, symbol
from lamina.analysis.products import product_in
from lamina.analysis.ranges import Range
from lamina.analysis.schedule.local_memory import Tile, local_bytes, stored_element, tile_strides
from lamina.analysis.stages import Definition, Grid, Stage
from lamina.passes.image.gpu.shapes import MAX_PATCH, Shape, is_costly, patch_points, share_threads, word_lanes
from lamina.scalars import I64
from lamina.target import WARP, Device

# Costs are in instructions of one thread.
_GLOBAL_BYTE = 8
_GLOBAL_READ = 4  # beyond a local one, for its address and its border, where the cache has the element
_TILE_POINT = 5  # to find a point of a tile, store it and wait for the others
_PATCH_POINT = 0.05  # for the registers that it takes
_SECTOR_BYTES = 32  # what a read fetches if its neighbours' are far away
_MAX_OVERLAP = 2  # how many times the blocks may compute a stage between them
_MAX_MEMBERS = 16
_MAX_TILE = 1 << 12
_ROWS = (1, 2, 4, 8)
_MANY_BLOCKS = 256


class Choice(NamedTuple):
    cost: float  # for the whole kernel, at typical sizes
    shape: Shape
    staged: list[Grid]


class Group:
    """A host and the stages that have joined it, consumers first. Boxes are for a tile of any size, anywhere."""

    def __init__(
        self,
        host: Stage,
        shape: Shape,
        boxes: Mapping[Stage, Box],
        typical: Mapping[Definition, Definition],
        device: Device,
    ) -> None:
        self.host, self._plain, self._boxes, self._typical, self._device = host, shape, boxes, typical, device
        self._counts = [rounds(loop) for loop in self._likely(host).loops]
        self._sizes = {axis: symbol(f"tile{axis}", I64, Range(1, _MAX_TILE)) for axis in shape.grid}
        corners = {axis: index("corner", *boxes[host][axis]) for axis in shape.grid}
        tile = {axis: Interval(corner, corner + self._sizes[axis] - 1) for axis, corner in corners.items()}
        self._fixed = frozenset[Expr]().union(*(corner.free for corner in corners.values()))
        self._computed: dict[Stage, list[Expr]] = {}  # each one's extents
        self._reads: list[Expr] = []
        self._positions: list[Expr] = []  # the same, with no borders applied
        self._most: dict[tuple[Expr, tuple[int, ...]], int] = {}
        self._add(host, tuple(tile.get(axis, bounds) for axis, bounds in enumerate(boxes[host])))
        self.choice = self._best() or Choice(0, shape, [])

    @property
    def members(self) -> list[Stage]:
        return [*self._computed][1:]

    def joined_by(self, alone: "Group") -> "Group | None":
        """The larger group, if that costs less than the two apart."""
        stage, larger = alone.host, copy.copy(self)
        if len(self.members) >= _MAX_MEMBERS:
            return None
        larger._add(stage, tuple(map(Interval.intersection, self._needed(stage, self._reads), self._boxes[stage])))
        points = math.prod(alone._counts)
        apart = self.choice.cost + alone.choice.cost + points * _bytes(stage) * _GLOBAL_BYTE
        if not (choice := larger._best()) or choice.cost > apart:
            return None
        larger.choice = choice
        return larger if larger._points(larger._computed[stage], choice.shape) <= _MAX_OVERLAP * points else None

    def _likely(self, stage: Stage) -> Definition:
        return self._typical[stage.definitions[0]]

    def _add(self, stage: Stage, box: Box) -> None:
        first = stage.definitions[0]
        self._computed = {**self._computed, stage: [greatest(bounds.extent) for bounds in box]}
        self._reads = [*self._reads, *restricted(first.loads, stage.axes, box)]
        self._positions = [*self._positions, *restricted(unbordered_loads(first), stage.axes, box)]

    def _needed(self, array: Grid, reads: Sequence[Expr]) -> list[Interval]:
        places = (read.args for read in reads if read.op == "load" and read.data is array)
        return [union(interval(i, self._fixed) for i in dict.fromkeys(axis)) for axis in zip(*places, strict=True)]

    def _best(self) -> Choice | None:
        read = dict.fromkeys(each.data for each in self._positions if each.op == "load" and each.args)
        outside = {
            array: [greatest(bounds.extent) for bounds in self._needed(array, self._positions)]
            for array in read
            if isinstance(array, Grid) and array not in self._computed
        }
        work = {
            stage: arithmetic([self._likely(stage).value], frozenset(self._likely(stage).loops))
            for stage in self._computed
        }
        choices = (self._weighed(shape, outside, work) for shape in self._shapes())
        usable = (each for each in choices if each and (each.shape is self._plain or each.staged or self.members))
        return min(usable, key=lambda each: each.cost, default=None)

    def _shapes(self) -> Iterator[Shape]:
        """Threads that read tiles take a word of a row each, and several rows."""
        yield self._plain
        grid, likely, threads = self._plain.grid, self._likely(self.host), self._device.usual_work_items
        if len(grid) < 2 or product_in(likely) or self._counts[grid[-1]] <= LONG_LOOP:
            return
        lanes = min(word_lanes(self.host), self._plain.lanes)
        for rows, across in ((rows, across) for rows in _ROWS for across in (WARP // 2, WARP, 2 * WARP)):
            shape = changed(self._plain, lanes=lanes, rows=rows)
            share_threads(shape, self._counts, across, threads)
            is_small = patch_points(shape, self._counts) <= (2 if is_costly(likely) else MAX_PATCH)
            if across >= WARP or self.members:
                yield from [shape] * (rows == 1 or (is_small and self._blocks(shape) >= _MANY_BLOCKS))

    def _blocks(self, shape: Shape) -> int:
        return math.prod(-(-self._counts[axis] // shape.tile(axis)) for axis in shape.grid)

    def _extents(self, extents: Sequence[Expr], shape: Shape) -> list[int]:
        tile = tuple(map(shape.tile, self._sizes))
        for extent in (extent for extent in extents if (extent, tile) not in self._most):
            sizes = dict(zip(self._sizes.values(), map(const, tile), strict=True))
            self._most[extent, tile] = max(replace([extent], sizes)[0].range.hi, 1)
        return [self._most[extent, tile] for extent in extents]

    def _points(self, extents: Sequence[Expr], shape: Shape) -> int:
        return self._blocks(shape) * math.prod(self._extents(extents, shape))

    def _row_length(self, extents: Sequence[Expr], shape: Shape) -> int:
        """With any channels. Each row of a tile wastes about a sector at its ends."""
        has_channels = extents[-1].range.hi <= SHORT_LOOP
        return math.prod(self._extents(extents[-1 - has_channels :], shape))

    def _weighed(self, shape: Shape, outside: Mapping[Grid, list[Expr]], work: Mapping[Stage, float]) -> Choice | None:
        """None if the members do not fit. Arrays are copied in the order of their gains, while there is room."""
        extents, staged = {**outside, **self._computed}, list[Grid]()
        if not self._fits(staged, extents, shape):
            return None
        points = {stage: self._points(extents[stage], shape) for stage in self.members}
        points[self.host] = math.prod(self._counts)
        cost = sum(count * (work[stage] + _TILE_POINT * (stage is not self.host)) for stage, count in points.items())
        cost += points[self.host] * patch_points(shape, self._counts) * _PATCH_POINT
        cost += points[self.host] * _SECTOR_BYTES / self._row_length(extents[self.host], shape) * _GLOBAL_BYTE
        gains: dict[Grid, float] = {}
        for array in outside:
            counts = [(count, *_reads_of(array, self._likely(stage))) for stage, count in points.items()]
            reads, turned = (sum(each[0] * each[kind] for each in counts) for kind in (1, 2))
            touched = self._points(extents[array], shape)
            fetched = _bytes(array) + _SECTOR_BYTES / self._row_length(extents[array], shape)
            direct = (min(touched, reads) * fetched + turned * _SECTOR_BYTES) * _GLOBAL_BYTE + reads * _GLOBAL_READ
            gains[array], cost = direct - touched * (fetched * _GLOBAL_BYTE + _GLOBAL_READ + _TILE_POINT), cost + direct
        for array in sorted(gains, key=lambda array: -gains[array]):
            if gains[array] > 0 and self._fits([*staged, array], extents, shape):
                staged.append(array)
                cost -= gains[array]
        return Choice(cost, shape, staged)

    def _fits(self, staged: Sequence[Grid], extents: Mapping[Grid, list[Expr]], shape: Shape) -> bool:
        """Each copy is made just before its first reader."""
        stages = [*reversed(self._computed)]
        order = [*dict.fromkeys(a for stage in stages for a in (*(a for a in staged if a in stage.reads), stage))]
        last_read = {array: order.index(stage) for stage in stages for array in stage.reads}
        sizes = {array: tile_strides(stored_element(array), self._extents(extents[array], shape))[0] for array in order}
        return (
            local_bytes([Tile(array, sizes[array], last_read[array]) for array in order[:-1]])
            <= self._device.local_bytes
        )


def _bytes(array: Grid) -> int:
    return stored_element(array).dtype.itemsize


def _reads_of(array: Grid, likely: Definition) -> tuple[int, int]:
    """How many a point makes that its neighbours do not, and how many of those go down the array's columns."""
    long = [loop for loop in likely.loops if rounds(loop) > LONG_LOOP]
    threaded = [loop for loop in likely.loops if rounds(loop) > SHORT_LOOP]
    reads = [read for read in likely.loads if read.data is array and not read.free.isdisjoint(threaded)]

    def count(read: Expr) -> int:
        return math.prod(rounds(counter) for counter in read.free if counter not in likely.loops)

    def is_turned(read: Expr) -> bool:
        moving = [i.free for i in read.args if not i.free.isdisjoint(long) and not i.arrays]
        return any(long[-1] in outer and long[-1] not in inner for outer, inner in pairwise(moving))

    return sum(map(count, reads)), sum(count(read) for read in reads if is_turned(read))
