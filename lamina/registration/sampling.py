"""Chooses the points at which images are compared: most of them on edges, since flat parts say little of a motion."""

import math
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from lamina.registration.motions import Floats, applied, homogeneous, lattice
from lamina.registration.pyramids import Pyramid

Labels = NDArray[np.uint8]
Number = TypeVar("Number", bound=np.generic)

_GUIDES = 512  # the points that decide where the cuts go


class Samples(NamedTuple):
    """Points in the fixed image's space, as columns; its values there; and which of so many regions each is in."""

    points: Floats
    values: Floats
    labels: Labels
    regions: int


def thinned(array: NDArray[Number], count: int) -> NDArray[Number]:
    """An even choice of about so many from the last axis."""
    return np.ascontiguousarray(array[..., :: max(array.shape[-1] // count, 1)])


def labelled(points: Floats, cuts: int) -> Labels:
    """The region of each point, after so many cuts into compact halves. Each cut adds a lower bit."""
    labels, guides = np.zeros(points.shape[1], np.uint8), points[:, :: max(points.shape[1] // _GUIDES, 1) | 1]
    guides = guides[:, None, : guides.shape[1] >> cuts << cuts]
    for _ in range(cuts if guides.size else 0):
        axis = int(np.ptp(guides, axis=2).sum(axis=1).argmax())
        guides = np.take_along_axis(guides, guides[axis : axis + 1].argsort(axis=2), axis=2)
        guides = guides.reshape(len(points), 2 * guides.shape[1], -1)
        labels = labels + labels + (points[axis] >= guides[axis, 1::2, 0].take(labels))
    return labels


def draw(
    image: Pyramid,
    count: int,
    cells: int,
    floor: float,
    random: np.random.Generator,
    other: tuple[Pyramid, Floats] | None = None,
) -> Floats:
    """Points in the order of the image's rows. With `other`, only where that pose finds the other image.

    The image is cut into about so many cells, and each gets points in proportion to its slope plus `floor` times the
    mean slope. There are none if no cell's middle has a value. They lie between the pixels, so that no pose gains by
    lining the two grids up.
    """
    rank = len(image.shape)
    low, high = np.zeros(rank), np.array(image.shape) - 1.0
    if other:
        covered = applied(np.linalg.inv(other[1] @ image.to_space), other[0].corners)
        low, high = np.maximum(low, covered.min(axis=1)), np.minimum(high, covered.max(axis=1))
    if (high <= low).any():
        return np.empty((rank, 0), np.float32)
    box = image.to_space @ homogeneous(np.diag(high - low), low)
    lengths = np.linalg.norm(box[:-1, :-1], axis=0)
    counts = cell_counts(lengths, cells)
    to_space = box @ homogeneous(np.diag(1 / counts))
    middles = lattice([np.arange(0.5, n, dtype=np.float32) for n in counts])

    number = max(math.floor(math.log2((lengths / counts).max())), 0)
    level = image[number]
    values, slopes = level.pixels.interpolate(middles, level.to_index @ to_space)
    if other:
        values += other[0][number].values(middles, other[1] @ to_space)
    known = np.flatnonzero(values == values)
    if not known.size:
        return np.empty((rank, 0), np.float32)
    weights = np.sqrt(np.einsum("di,di->i", slopes, slopes))[known]
    totals = np.cumsum(weights + (floor * weights.mean() + 1e-9), dtype=float)
    shares = np.diff((totals * (count / totals[-1]) + 0.5).astype(int), prepend=0)
    places = middles.take(known.repeat(shares), axis=1)
    places += random.random(places.shape, np.float32) - np.float32(0.5)
    return applied(to_space.astype(np.float32), places)


def cell_counts(lengths: Floats, cells: int) -> Floats:
    """Along each axis, for cells that are as near to cubes as they can be."""
    counts, left = np.ones(len(lengths)), np.argsort(lengths)
    for done, axis in enumerate(left):
        side = (lengths[left[done:]].prod() * counts.prod() / cells) ** (1 / (len(left) - done))
        counts[axis] = max(round(lengths[axis] / side), 1)
    return counts
