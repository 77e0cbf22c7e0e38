"""Where arrays lie in memory, and whether compiled code can work on them there."""

import ctypes
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lamina.scalars import Values
from lamina.signature import Parameter
from lamina.target import CACHE_LINE_BYTES

_WORTH_ALIGNING = 1 << 14  # bytes; below this, aligning costs more than split loads and stores do
_DATA_FIELD = object.__basicsize__
_pointer_at = ctypes.c_size_t.from_address


def address(array: Values) -> int:
    """Where the first element is. This reads the field that NumPy's `PyArray_DATA` does; `array.ctypes` is slow."""
    return _pointer_at(id(array) + _DATA_FIELD).value


def allocator(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Values]:
    """A function that makes a dense array, which starts on a cache line unless it is small."""
    if math.prod(filter(None, shape)) * dtype.itemsize > sys.maxsize - CACHE_LINE_BYTES:
        raise MemoryError(f"an array with the extents {list(shape)} is larger than the address space")
    size = math.prod(shape) * dtype.itemsize
    if size < _WORTH_ALIGNING:
        return partial(np.empty, shape, dtype)

    def allocate() -> Values:
        block = np.empty(size + CACHE_LINE_BYTES, np.uint8)
        return np.ndarray(shape, dtype, block, -address(block) % CACHE_LINE_BYTES)

    return allocate


def as_bytes(data: bytes | Values) -> Values:
    return np.frombuffer(data, np.uint8)


def packed(sizes: Sequence[int]) -> list[Values]:
    """New arrays of so many bytes in one block, which may then have huge pages. Each starts on a cache line."""
    ends = [0, *itertools.accumulate(-(-size // CACHE_LINE_BYTES) * CACHE_LINE_BYTES for size in sizes)]
    block = allocator((max(ends[-1], _WORTH_ALIGNING),), np.dtype(np.uint8))()
    return [block[start : start + size] for start, size in zip(ends, sizes, strict=False)]


def stand_in(parameter: Parameter, shape: tuple[int, ...]) -> Values:
    """Zeros to pass for an empty array, since compiled code may read element 0 of an empty axis ahead of need."""
    extents = [max(extent, 1) for extent in shape]
    return np.broadcast_to(np.zeros(extents[parameter.strided_axes :], parameter.element.dtype), extents)


def dense_strides(shape: tuple[int, ...]) -> list[int]:
    """In elements."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def has_dense_rows(parameter: Parameter, array: Values) -> bool:
    """Whether the array has aligned, native elements in dense rows, as compiled code assumes."""
    if not (array.dtype.isnative and array.flags.aligned):
        return False
    return array[(*[0] * parameter.strided_axes, ...)].flags.c_contiguous


def may_overlap_itself(array: Values) -> bool:
    """False where each axis steps over everything that the axes with shorter steps cover."""
    covered = array.itemsize
    for step, extent in sorted((abs(step), n) for step, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if step < covered:
            return True
        covered += step * (extent - 1)
    return False


def span(array: Values) -> tuple[int, int]:
    """The offsets from the array's address of its lowest byte and of the byte after its highest."""
    lowest, end = np.lib.array_utils.byte_bounds(array)
    return lowest - address(array), end - address(array)
