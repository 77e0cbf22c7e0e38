"""Lazy arrays: Dask's, and Zarr's, of which a task can read any region by itself. This needs no compiler."""

import importlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.runtime.arguments import is_chunked
from lamina.scalars import Values

Region = tuple[slice, ...]

CHUNK_BYTES = 1 << 24


class Unsplittable(Error):
    """A program that cannot be run a chunk at a time. A command has other help for the same `cause`."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return diagnostic(self.cause, help="call it on NumPy arrays, or on a Dask array's blocks with `map_blocks`")


def module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        way_out = "install Lamina's `dask` extra: `pip install '.[dask]'` in its source folder"
        cause = f"working a chunk at a time needs the `{name.partition('.')[0]}` package"
        raise Error(diagnostic(cause, help=way_out)) from None


@dataclass(frozen=True)
class View:
    """These axes of a Zarr array, in this order. Any others are 1 long."""

    array: Any
    axes: Sequence[int]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[axis] for axis in self.axes)

    @property
    def chunks(self) -> tuple[int, ...]:
        return tuple(self.array.chunks[axis] for axis in self.axes)

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    def __getitem__(self, region: Region) -> Values:
        spans = dict(zip(self.axes, region, strict=True))
        values = self.array[tuple(spans.get(axis, 0) for axis in range(self.array.ndim))]
        return values.transpose(np.argsort(np.argsort(self.axes)))


def is_stored(value: object) -> bool:
    return isinstance(value, (View, getattr(sys.modules.get("zarr"), "Array", ())))


def is_lazy(value: object) -> bool:
    return is_chunked(value) or is_stored(value)


def as_dask(array: Any) -> Any:
    """A chunk is several of a store's, so that few are decoded again for a halo."""
    if is_chunked(array):
        if np.isnan(array.size):
            way_out = "call its `compute_chunk_sizes()` first"
            raise Error(diagnostic("a Dask array has chunks of unknown sizes", help=way_out))
        # Slicing can leave empty chunks, which have no least value.
        return array.rechunk(tuple((*filter(None, lengths),) or (0,) for lengths in array.chunks))
    arrays, stored = module("dask.array"), array.chunks if is_stored(array) else None
    lengths = "auto" if all(array.shape) else -1
    chunks = arrays.core.normalize_chunks(lengths, array.shape, CHUNK_BYTES, array.dtype, previous_chunks=stored)
    return arrays.from_array(array, chunks, name=False, meta=np.empty((0,) * array.ndim, array.dtype))
