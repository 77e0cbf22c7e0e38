"""What runs on the workers, and the tasks that bring a chunk its region of each input."""

import bisect
import functools
import importlib
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.scalars import Values

Region = tuple[slice, ...]

_MOST_DECODED = 2.5  # times a region's size. Beyond that, it is cheaper to share the chunks that Dask has read


def module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        way_out = "install Lamina's `dask` extra: `pip install '.[dask]'` in its source folder"
        cause = f"working a chunk at a time needs the `{name.partition('.')[0]}` package"
        raise Error(diagnostic(cause, help=way_out)) from None


class Code(NamedTuple):
    """A part's text, with `lamina.compile`."""

    compile: Callable[..., Any]
    text: str
    target: str


@functools.lru_cache(64)
def _compiled(code: Code) -> Any:
    """Dask keeps the processors busy, so a chunk takes one thread."""
    return code.compile(code.text, target=code.target, threads=1)


def run(code: Code, scalars: Sequence[Any], sizes: Sequence[int], leading: int, *arrays: Values) -> Values:
    """The result gets an axis of length 1 for each loop that it is still to be merged over."""
    carriers = (np.empty((size, 0), np.uint8) for size in sizes)
    return np.asarray(_compiled(code)(*arrays, *scalars, *carriers))[(None,) * leading + (...,)]


def assembled(shape: Sequence[int], places: Sequence[tuple[Region, Region]], *blocks: Values) -> Values:
    if len(blocks) == 1:
        return np.asarray(blocks[0])[(*places[0][0], ...)]
    region = np.empty(shape, blocks[0].dtype)
    for block, (source, destination) in zip(blocks, places, strict=True):
        region[destination] = block[source]
    return region


class Source:
    """A Dask array. One that is only a Zarr array's content can be read from the store, with no task between."""

    def __init__(self, array: Any) -> None:
        self.array, self._spec = array, module("dask.task_spec")
        self._edges: list[list[int]] = [[0, *itertools.accumulate(lengths)] for lengths in array.chunks]
        self._key = f"original-{array.name}"
        stored = array.dask.layers[self._key][self._key] if self._key in array.dask.layers else None
        self._store: Any = stored if "zarr" in sys.modules and isinstance(stored, module("zarr").Array) else None

    def task(self, region: Region) -> Any:
        shape = [span.stop - span.start for span in region]
        if self._store is not None and self._decoded(region) <= _MOST_DECODED * math.prod(shape):
            return self._spec.Task(None, _read, self._spec.TaskRef(self._key), region)
        pieces = list(itertools.product(*map(_pieces, region, self._edges)))
        places = [(tuple(p[1] for p in piece), tuple(p[2] for p in piece)) for piece in pieces]
        blocks = (self._spec.TaskRef((self.array.name, *(p[0] for p in piece))) for piece in pieces)
        return self._spec.Task(None, assembled, shape, places, *blocks)

    def _decoded(self, region: Region) -> int:
        spans = zip(region, self._store.chunks, self.array.shape, strict=True)
        return math.prod(min(-(-span.stop // n) * n, end) - span.start // n * n for span, n, end in spans)


def _read(store: Any, region: Region) -> Values:
    return store[region]


def _pieces(span: slice, edges: Sequence[int]) -> list[tuple[int, slice, slice]]:
    """Each block that the span meets, with their common part as each of the two counts it."""
    first = min(bisect.bisect_right(edges, span.start), len(edges) - 1) - 1
    blocks = range(first, max(bisect.bisect_left(edges, span.stop), first + 1))
    ends = ((n, max(span.start, edges[n]), min(span.stop, edges[n + 1])) for n in blocks)
    return [(n, slice(a - edges[n], b - edges[n]), slice(a - span.start, b - span.start)) for n, a, b in ends]
