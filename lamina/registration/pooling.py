"""The means of blocks of an image that lies in chunks, within any number of boxes, in one pass over those chunks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamina.chunks.layers import Block, Layer, Piece, Source, shape_of
from lamina.chunks.stores import Region
from lamina.registration.intensities import window_of
from lamina.registration.kernels import Kernels, as_volume
from lamina.registration.motions import Floats, homogeneous
from lamina.scalars import Values

Integers = NDArray[np.int64]

MOST_PIXELS = 1 << 21  # of a copy in memory
_LEAST_EXTENT = 4
_GLIMPSES = 1 << 14  # the pixels, in all, that show which values are usual
_WILD = 10  # a value so many ranges beyond the usual ones would tell in a mean


class Pool(NamedTuple):
    """Blocks of `steps` pixels. Values count as if they were within `low` and `high`."""

    steps: tuple[int, ...]
    low: float = -math.inf
    high: float = math.inf

    @property
    def to_pixels(self) -> Floats:
        """From a block's index to that of its middle."""
        return homogeneous(np.diag(self.steps), (np.array(self.steps) - 1) / 2)


def steps_for(width: float, shape: Sequence[int], spacing: Floats) -> tuple[int, ...]:
    """For blocks about that wide."""
    axes = zip(shape, spacing.tolist(), strict=True)
    return tuple(max(min(round(width / length), extent // _LEAST_EXTENT), 1) for extent, length in axes)


def shrunk(array: Any, spacing: Floats) -> tuple[Floats, Pool]:
    """A copy that is small enough to keep, and its blocks. It takes a second pass only if some values are wild."""
    width, source = float(spacing.min()), Source(array)
    while (shape := np.floor_divide(array.shape, steps := steps_for(width, array.shape, spacing))).prod() > MOST_PIXELS:
        width *= 1.1
    pool, whole = Pool(steps), np.zeros((1, array.ndim), np.int64)
    copies, glimpses = means(source, pool, whole, shape)
    if window := window_of(np.concatenate([each[2:] for each in glimpses])):
        (low, high), extremes = window, np.array([each[:2] for each in glimpses])
        if (np.abs(extremes - (low + high) / 2) > _WILD * (high - low)).any():
            copies, _ = means(source, pool := Pool(steps, low, high), whole, shape)
    return copies[0], pool


def means(source: Source, pool: Pool, corners: Integers, shape: Integers) -> tuple[Floats, list[Floats]]:
    """A box of that shape from each corner, with NaN where nothing is known; and each chunk's `_glimpse`."""
    array, steps = source.array, np.array(pool.steps)
    starts, stops = (np.clip(ends, 0, array.shape // steps) * steps for ends in (corners, corners + shape))
    wanted = defaultdict[Block, list[tuple[int, Integers, Piece]]](list)
    for box in np.flatnonzero((starts < stops).all(axis=1)).tolist():
        for piece in source.blocks.pieces(_region(starts[box], stops[box])):
            wanted[piece.block].append((box, starts[box] + [span.start for span in piece.in_region], piece))

    layer = Layer("pool", (array.name, pool, corners, shape), shares=False)
    for block, pieces in wanted.items():
        firsts = np.array([first for _, first, _ in pieces])
        ends = firsts + [shape_of(piece.in_block) for _, _, piece in pieces]
        least = firsts.min(axis=0)
        regions = [*map(_region, firsts - least, ends - least)]
        pixels = layer.region(source, _region(least, ends.max(axis=0)))
        layer.add(block, _pooled, pool, regions, (firsts % steps).tolist(), _GLIMPSES / array.size, pixels)
    results = layer.results()

    totals = np.zeros((len(corners), *shape, 2))
    for pieces, (parts, _) in zip(wanted.values(), results, strict=True):
        for (box, first, _), part in zip(pieces, parts, strict=True):
            place = first // steps - corners[box]
            totals[box][_region(place, place + part.shape[:-1])] += part
    with np.errstate(invalid="ignore"):
        return totals[..., 0] / totals[..., 1], [glimpse for _, glimpse in results]


def _region(starts: Integers, stops: Integers) -> Region:
    return tuple(map(slice, starts.tolist(), stops.tolist()))


def _pooled(
    pool: Pool, regions: Sequence[Region], offsets: Sequence[Sequence[int]], share: float, pixels: Values
) -> tuple[list[Floats], Floats]:
    """On a worker: each region's sums and counts."""
    kernel, steps, parts = Kernels(pixels.ndim, 1)("pool"), (1, *pool.steps)[-3:], list[Floats]()
    for region, offset in zip(regions, offsets, strict=True):
        totals = kernel(as_volume(pixels[region]), pool.low, pool.high, *steps, *(0, *offset)[-3:])
        parts.append(totals if pixels.ndim == 3 else totals[0])
    return parts, _glimpse(pixels[regions[0]], share)


def _glimpse(pixels: Values, share: float) -> Floats:
    """The least and greatest values, and then that share of them all."""
    chosen = np.random.default_rng(0).integers(pixels.size, size=math.ceil(share * pixels.size))
    extremes = [extreme.reduce(pixels, axis=None) for extreme in (np.fmin, np.fmax)]
    return np.concatenate([extremes, pixels[np.unravel_index(chosen, pixels.shape)]], dtype=float)
