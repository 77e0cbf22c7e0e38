"""Builds a layer of a Dask graph, whose tasks each take just the regions that they need of other arrays."""

import bisect
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina.chunks.stores import Region, is_stored, module
from lamina.scalars import Values

_MOST_DECODED = 2.5  # times a region's size. Beyond that, it is cheaper for tasks to share the blocks that they read

Block = tuple[int, ...]


class Piece(NamedTuple):
    """What a block and a region have in common, as each of the two counts it."""

    block: Block
    in_block: Region
    in_region: Region


class Blocks:
    """Where the chunks of a Dask array lie."""

    def __init__(self, chunks: Sequence[Sequence[int]]) -> None:
        self._edges = [[0, *itertools.accumulate(lengths)] for lengths in chunks]

    def __iter__(self) -> Iterator[Block]:
        return itertools.product(*(range(len(edges) - 1) for edges in self._edges))

    def region(self, block: Block) -> Region:
        return tuple(slice(edges[n], edges[n + 1]) for n, edges in zip(block, self._edges, strict=True))

    def pieces(self, region: Region) -> list[Piece]:
        """An empty region has one too."""
        return _pieces([*map(_blocks_along, region, self._edges)])


class Source:
    """A Dask array, with the Zarr array that it reads, if that is all that it does."""

    def __init__(self, array: Any) -> None:
        self.array, self.blocks, key = array, Blocks(array.chunks), f"original-{array.name}"
        self.store: Any = None
        if key in array.dask.layers and is_stored(stored := array.dask.layers[key][key]) and _only_slices(array):
            from lamina.chunks.mapping import mapped

            self.store = mapped(stored)

    def is_cheap(self, region: Region) -> bool:
        """Whether the store can give the region without decoding much else."""
        spans = zip(region, self.store.chunks, self.array.shape, strict=True)
        decoded = math.prod(min(-(-span.stop // n) * n, end) - span.start // n * n for span, n, end in spans)
        return decoded <= _MOST_DECODED * math.prod(shape_of(region))


def _only_slices(array: Any) -> bool:
    """`from_array` may have been given a `getitem` that changes the values."""
    core, task = module("dask.array.core"), getattr(array.dask.layers[array.name], "task", None)
    return getattr(task, "func", None) in (core.getter, core.getter_nofancy, operator.getitem)


class Layer:
    """`identity` is all that its results depend on. Unless it `shares`, every task reads stores by itself."""

    def __init__(self, label: str, identity: object, shares: bool = True) -> None:
        self._token, self._spec = module("dask.base").tokenize(identity), module("dask.task_spec")
        self._name, self._shares = f"{label}-{self._token}", shares
        self._tasks, self._keys = dict[object, Any](), list[object]()
        self._constants, self._arrays = dict[int, str](), dict[str, Any]()

    def constant(self, value: object) -> Any:
        """Stands for a value that is sent to each worker only once."""
        key = self._constants.setdefault(id(value), f"constant{len(self._constants)}-{self._token}")
        if key not in self._tasks:
            self._tasks[key] = self._spec.DataNode(key, value)
        return self._spec.TaskRef(key)

    def region(self, source: Source, region: Region) -> Any:
        """Stands for the region's values. Beyond its ends, the array repeats."""
        shape = source.array.shape
        if any(span.start < 0 or span.stop > n for span, n in zip(region, shape, strict=True)):
            periods = _pieces([*map(_periods_along, region, shape)])
            places = [((slice(None),) * len(shape), each.in_region) for each in periods]
            parts = (self.region(source, each.in_block) for each in periods)
        elif source.store is not None and (not self._shares or source.is_cheap(region)):
            return self._spec.Task(None, _read, self.constant(source.store), region)
        else:
            pieces = source.blocks.pieces(region)
            places, parts = [each[1:] for each in pieces], (self._block(source, each.block) for each in pieces)
        return self._spec.Task(None, assembled, shape_of(region), places, *parts)

    def _block(self, source: Source, block: Block) -> Any:
        """Each layer reads a store's blocks anew, or Dask would keep them all until a reduction had ended."""
        if source.store is None:
            self._arrays[source.array.name] = source.array
            return self._spec.TaskRef((source.array.name, *block))
        store = self.constant(source.store)
        if (key := (f"read-{store.key}", *block)) not in self._tasks:
            self._tasks[key] = self._spec.Task(key, _read, store, source.blocks.region(block))
        return self._spec.TaskRef(key)

    def add(self, block: Block, function: Callable[..., object], *arguments: object) -> None:
        self._keys.append(key := (self._name, *block))
        self._tasks[key] = self._spec.Task(key, function, *arguments)

    def array(self, chunks: Sequence[Sequence[int]], dtype: np.dtype[Any]) -> Any:
        return module("dask.array").Array(self._graph(), self._name, tuple(chunks), dtype=dtype)

    def results(self) -> Sequence[Any]:
        """Of the tasks in order, computed now by Dask's current scheduler."""
        kind = module("dask.array").Array
        graph = kind.__dask_optimize__(self._graph(), self._keys)
        return module("dask.base").get_scheduler(cls=kind)(graph, self._keys)

    def _graph(self) -> Any:
        graphs = module("dask.highlevelgraph").HighLevelGraph
        return graphs.from_collections(self._name, self._tasks, [*self._arrays.values()])


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in region)


def even_chunks(extent: int, length: int) -> tuple[int, ...]:
    return tuple(min(length, extent - start) for start in range(0, extent, max(length, 1))) or (0,)


def assembled(shape: Sequence[int], places: Sequence[tuple[Region, Region]], *blocks: Values) -> Values:
    if len(blocks) == 1:
        return np.asarray(blocks[0])[(*places[0][0], ...)]
    region = np.empty(shape, blocks[0].dtype)
    for block, (source, destination) in zip(blocks, places, strict=True):
        region[destination] = block[source]
    return region


def _read(store: Any, region: Region) -> Values:
    return store[region]


_Along = list[tuple[int, slice, slice]]


def _pieces(axes: Sequence[_Along]) -> list[Piece]:
    return [
        Piece(*(tuple[Any, ...](part[n] for part in parts) for n in range(3))) for parts in itertools.product(*axes)
    ]


def _blocks_along(span: slice, edges: Sequence[int]) -> _Along:
    first = min(bisect.bisect_right(edges, span.start), len(edges) - 1) - 1
    blocks = range(first, max(bisect.bisect_left(edges, span.stop), first + 1))
    return [(n, *_common(span, edges[n], edges[n + 1])) for n in blocks]


def _periods_along(span: slice, extent: int) -> _Along:
    periods = range(span.start // extent, (span.stop - 1) // extent + 1) if extent else [0]
    return [(n, *_common(span, n * extent, (n + 1) * extent)) for n in periods]


def _common(span: slice, start: int, stop: int) -> tuple[slice, slice]:
    first, last = max(span.start, start), min(span.stop, stop)
    return slice(first - start, last - start), slice(first - span.start, last - span.start)
