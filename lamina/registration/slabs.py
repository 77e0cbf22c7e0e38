"""The metric over every pixel, with both images cut into slabs along their first axis, one for each device.

A device compares its fixed slab, a chunk at a time. Samples that land beyond its own moving slab are either read from
the host's memory, or sent in a list to the device that holds their place.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from lamina.registration.devices import Device
from lamina.registration.metric import BINS, Histogram
from lamina.registration.motions import Floats, applied, corners, translation
from lamina.registration.pyramids import InMemory
from lamina.scalars import Values

SCHEMES = ("host", "lists")
_CHUNK = 1 << 19  # pixels
_STREAMS = 2  # chunks in progress for each device, so that one's copies overlap another's kernels


class _Slab(NamedTuple):
    """A device's array of the moving image from index `first` on, which serves the places from `start` to `stop`."""

    device: Device
    array: Any
    first: int
    start: float
    stop: float


class _Chunk(NamedTuple):
    """A device's array of the fixed image, from index `first` to `end`."""

    owner: int
    array: Any
    first: int
    end: int


class _Batch(NamedTuple):
    """Samples on a slab's device, and the bytes of them or of their pixels that are not its own."""

    slab: _Slab
    places: Any
    values: Any
    regions: Any
    moved: int


class Slabs:
    """Matrices take fixed indices to moving ones. `bytes_moved` is for the last histogram or gradient.

    A moving slab reaches `halo` indices further each way. The regions are `bands` squared, across the last two axes.
    """

    def __init__(
        self, fixed: InMemory, moving: InMemory, devices: Sequence[Device], scheme: str, halo: int, bands: int
    ) -> None:
        self._fixed, self._moving, self._bands, self.bytes_moved = fixed, moving, bands, 0
        self._last = np.array(moving.shape, np.float32) - 1
        rank, depth = len(fixed.shape), moving.shape[0]

        def slices(array: Values) -> Values:
            return array if rank == 3 else array[None]

        # A place needs the pixels on both sides of it, so a slab ends with the first of the next.
        self._shares = _shares(depth - 1, len(devices))
        self._slabs: list[_Slab] = []
        for device, (start, stop) in zip(devices, self._shares, strict=True):
            first, last = max(start - halo, 0), min(stop + halo, depth - 1)
            array = device.upload(slices(moving.array[first : last + 1]))
            self._slabs.append(_Slab(device, array, first, first, last if last < depth - 1 else math.inf))
        borrowed = (_Slab(device, device.borrow(slices(moving.array)), 0, 0, math.inf) for device in devices)
        self._borrowed = [*borrowed] if scheme == "host" and len(devices) > 1 else None

        rows, chunks = max(_CHUNK // math.prod(fixed.shape[1:]), 1), list[list[_Chunk]]()
        for owner, (start, stop) in enumerate(_shares(fixed.shape[0], len(devices))):
            spans = [(first, min(first + rows, stop)) for first in range(start, stop, rows)]
            chunks.append([_Chunk(owner, devices[owner].upload(slices(fixed.array[a:b])), a, b) for a, b in spans])
        self._chunks = [chunk for turn in itertools.zip_longest(*chunks) for chunk in turn if chunk]

    def histogram(self, matrix: Floats) -> Histogram:
        def count(batch: _Batch, found: Any, _: Any) -> Values:
            return batch.slab.device.kernels("count")(batch.values, batch.regions, found, self._bands**2)

        empty = np.zeros(self._bands**2 * BINS * (BINS + 3), np.int64)
        return self._total(matrix, count, empty).reshape(self._bands**2, BINS, -1)

    def gradient(self, matrix: Floats, gains: Floats) -> Floats:
        """By the matrix's upper rows."""

        def pull(batch: _Batch, found: Any, slopes: Any) -> Values:
            samples = batch.values, batch.regions, found, self._bands**2
            return batch.slab.device.kernels("pull")(*samples, slopes, batch.places, gains.ravel())[1]

        # A sample that has been sent has only its place in the moving image, which stands in for its fixed index.
        return self._total(matrix, pull, np.zeros(matrix[:-1].shape)) @ np.linalg.inv(matrix).T

    def _total(self, matrix: Floats, measure: Callable[[_Batch, Any, Any], Any], zero: Values) -> Values:
        """The sum of a measure of each batch, which is also given the moving image's values and slopes there."""

        def of_chunk(chunk: _Chunk) -> tuple[Values, int]:
            total, moved = zero, 0
            for batch in self._batches(chunk, matrix):
                total = total + batch.slab.device.download(measure(batch, *self._interpolate(batch)))
                moved += batch.moved
            return total, moved

        total, self.bytes_moved = zero, 0
        with ThreadPoolExecutor(_STREAMS * len(self._slabs)) as streams:
            for part, moved in streams.map(of_chunk, self._chunks):
                total = total + part
                self.bytes_moved += moved
        return total

    def _interpolate(self, batch: _Batch) -> tuple[Any, Any]:
        """Taking a whole number from a place is exact, so every slab that has it gives the same value."""
        (device, array, first, _, _), rank = batch.slab, len(self._last)
        shift = translation(-first * np.eye(rank)[0])[None, :-1].astype(np.float32)
        found, slopes = device.kernels("interpolate")(array, self._moving.low, self._moving.high, batch.places, shift)
        return found.reshape(-1), slopes.reshape(rank, -1)

    def _batches(self, chunk: _Chunk, matrix: Floats) -> Iterator[_Batch]:
        own, rank = self._slabs[chunk.owner], len(self._last)
        box = np.eye(rank)[0] * chunk.first, np.array([chunk.end, *self._fixed.shape[1:]]) - 1.0
        reached = applied(matrix, corners(*box))[0]
        slack = 1 + 1e-6 * np.abs(matrix[0]) @ [*self._fixed.shape, 1]  # more than f32 can be off by
        least, greatest = max(reached.min() - slack, 0), reached.max() + slack

        def samples(start: float, stop: float, is_within: bool = True) -> tuple[tuple[Any, Any, Any], int]:
            if not (max(start, least) < min(stop, greatest) if is_within else least < start or stop < greatest):
                return (None, None, None), 0
            image = chunk.array, self._fixed.low, self._fixed.high, chunk.first, self._fixed.shape[-2], self._bands
            stretch = matrix[:-1].astype(np.float32), self._last, start, stop, is_within
            places, values, regions, kept = own.device.kernels("place")(*image, *stretch)
            return (places.reshape(rank, -1), values.reshape(-1), regions.reshape(-1)), int(kept)

        near, kept = samples(own.start, own.stop)
        if kept:
            yield _Batch(own, *near, 0)
        if self._borrowed:
            far, kept = samples(own.start, own.stop, is_within=False)
            if kept:
                yield _Batch(self._borrowed[chunk.owner], *far, kept * 2**rank * self._moving.array.itemsize)
            return
        for number, (other, (start, stop)) in enumerate(zip(self._slabs, self._shares, strict=True)):
            stop = stop if number + 1 < len(self._slabs) else math.inf
            far, kept = samples(
                *((start, min(stop, own.start)) if number <= chunk.owner else (max(start, own.stop), stop))
            )
            if kept:
                messages = own.device.download(own.device.kernels("pack")(*far, kept))
                places, values, regions = other.device.kernels("unpack")(other.device.upload(messages))
                yield _Batch(other, places, values, regions, messages.nbytes)


def _shares(length: int, count: int) -> list[tuple[int, int]]:
    return [*itertools.pairwise(length * number // count for number in range(count + 1))]


class SlabsPart:
    """All the pixels, as a part of a registration's metric. The two matrices take indices to the images' spaces."""

    def __init__(self, slabs: Slabs, fixed_to_space: Floats, moving_to_space: Floats) -> None:
        self._slabs, self._before, self._after = slabs, fixed_to_space, np.linalg.inv(moving_to_space)

    def histogram(self, pose: Floats) -> Histogram:
        self._matrix = self._after @ pose @ self._before
        return self._slabs.histogram(self._matrix)

    def gradient(self, gains: Floats) -> Floats:
        return self._after[:-1, :-1].T @ self._slabs.gradient(self._matrix, gains) @ self._before.T
