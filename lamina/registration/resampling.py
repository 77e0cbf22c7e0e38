"""Reads an image where a registration takes the fixed one's pixels: at once, or lazily and a chunk at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from lamina.chunks.layers import Blocks, Layer, Source, even_chunks, shape_of
from lamina.chunks.stores import CHUNK_BYTES, Region
from lamina.registration.kernels import Kernels, as_volume
from lamina.registration.motions import Floats, applied, corners, lattice, translation
from lamina.registration.splines import Spline, expanded
from lamina.scalars import Values

_POINTS_AT_ONCE = 1 << 18
_PROBES = 8  # along each axis of a chunk, at which a spline is evaluated to bound it


class Resampler(NamedTuple):
    matrix: Floats
    spline: Spline | None
    kernels: Kernels
    interpolation: str
    fill: Any

    def __call__(self, region: Region, corner: Floats, image: Values) -> Values:
        """A region of the fixed grid, from a part of the image that starts at `corner`, with any channels last."""
        out = np.empty((*shape_of(region), *image.shape[len(region) :]), image.dtype)
        start = np.array([span.start for span in region], float)
        for channel in np.ndindex(image.shape[len(region) :]):
            self._write(as_volume(image[(..., *channel)]), corner, out[(..., *channel)], start)
        return out

    def _write(self, source: Values, corner: Floats, out: Values, start: Floats) -> None:
        """A slab at a time, with one lattice of points that a matrix shifts to each."""
        kernel, source = self.kernels(f"resample_{self.interpolation}"), np.ascontiguousarray(source)
        is_whole = source.dtype.kind != "f" and isinstance(self.fill, float) and self.fill.is_integer()
        fill = int(self.fill) if is_whole else self.fill
        depth = min(max(_POINTS_AT_ONCE // math.prod(out.shape[1:]), 1), len(out))
        lines = [np.arange(extent, dtype=np.float32) for extent in (depth, *out.shape[1:])]
        slab = lattice(lines)
        for first in (min(first, len(out) - depth) for first in range(0, len(out), depth)):
            points, origin = slab, start + first * np.eye(out.ndim)[0]
            if self.spline:
                bases = self.spline.bases([line + offset for line, offset in zip(lines, origin, strict=True)])
                points = slab + expanded(self.spline.coefficients, [b.astype(np.float32) for b in bases], self.kernels)
            matrix = (translation(-corner) @ self.matrix @ translation(origin))[:-1].astype(np.float32)
            out[first : first + depth] = kernel(source, points, matrix, fill).reshape(depth, *out.shape[1:])

    def lazily(self, shape: tuple[int, ...], image: Any) -> Any:
        """Each task reads the box that its chunk lands in. Dask keeps the processors busy, so it takes one thread."""
        rank, source, alone = len(shape), Source(image), self._replace(kernels=self.kernels._replace(threads=1))
        channels = [slice(0, extent) for extent in image.shape[rank:]]
        lengths = self._lengths(shape, image.shape[:rank], image.itemsize * math.prod(image.shape[rank:]))
        chunks = [*map(even_chunks, shape, lengths)]
        layer = Layer("resample", (image.name, shape, alone), shares=False)
        for block in (blocks := Blocks(chunks)):
            box = self._box(region := blocks.region(block), image.shape[:rank])
            corner, pixels = np.array([span.start for span in box], float), layer.region(source, (*box, *channels))
            layer.add(block + (0,) * len(channels), Resampler.__call__, layer.constant(alone), region, corner, pixels)
        return layer.array([*chunks, *((extent,) for extent in image.shape[rank:])], image.dtype)

    def _lengths(self, shape: tuple[int, ...], extents: tuple[int, ...], itemsize: int) -> list[int]:
        """Of a chunk: powers of two, for which neither it nor its box is too large."""
        lengths, stretch = np.array([1 << (extent - 1).bit_length() for extent in shape]), np.abs(self.matrix[:-1, :-1])
        while lengths.max() > 1:
            own = np.minimum(lengths, shape)
            if max(own.prod(dtype=float), np.minimum(stretch @ own, extents).prod() / 2) * itemsize <= CHUNK_BYTES:
                break
            lengths[(own * stretch.sum(axis=0) * (own > 1)).argmax()] //= 2
        return lengths.tolist()

    def _box(self, region: Region, extents: tuple[int, ...]) -> Region:
        """It is never empty, and ends short of what the region reads only where the image does."""
        low, high = np.array([(span.start, span.stop - 1) for span in region], float).T
        points, slack = corners(low, high), np.zeros(len(region))
        if self.spline:
            points = lattice([np.linspace(span.start, span.stop - 1, _PROBES + 1) for span in region])
            points += self.spline.at(points.T).T
            slack = np.abs(self.matrix[:-1, :-1]) @ self.spline.steepest @ (high - low) / (2 * _PROBES)
        places = applied(self.matrix, points)
        first = np.clip(places.min(axis=1) - slack - 1, 0, np.array(extents) - 1).astype(int)
        stop = np.clip(places.max(axis=1) + slack + 3, first + 1, extents).astype(int)
        return tuple(map(slice, first.tolist(), stop.tolist()))
