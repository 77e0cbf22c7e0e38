"""What lies inside an outline. That may be an object's, or a field of view's, which stays as things move."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamina.registration.kernels import Kernels
from lamina.registration.motions import Floats, homogeneous, lattice
from lamina.registration.pyramids import InMemory, Level, Pixels, Pyramid
from lamina.registration.search import first_level

_ALIKE = 0.03  # of the range of intensities
_BLANK = 0.002  # of the range: a surround varies by no more, besides its noise
_LEAST_SURROUND, _LEAST_INSIDE = 0.02, 0.05  # of the image
_LEAST_SPREAD = 0.03  # of the range: less is only noise and shading
_FINER = 20  # a surround is sought on a level with up to so many times the coarsest's pixels, as it may be thin


class _Within(NamedTuple):
    """Pixels that are missing where `kept` is. `to_kept` takes their indices to its own."""

    pixels: Pixels
    kept: Pixels
    to_kept: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    def interpolate(self, points: Floats, matrix: Floats) -> tuple[Floats, Floats]:
        values, slopes = self.pixels.interpolate(points, matrix)
        return values + self.kept.interpolate(points, self.to_kept @ matrix)[0], slopes

    def rate(self, points: Floats, matrices: Floats, values: Floats, normals: Floats) -> tuple[Floats, Floats]:
        """The surround stays, as no outline is among the points to match it."""
        return self.pixels.rate(points, matrices, values, normals)

    def shrunk(self, steps: tuple[int, ...]) -> "_Within":
        raise AssertionError("the whole image is shrunk")


class Interior(Pyramid):
    """An image without its surround and its outline. `kept` is 0 inside, and NaN elsewhere."""

    def __init__(self, whole: Pyramid, kept: Level) -> None:
        super().__init__(whole[0].pixels, whole.to_space)
        self.shape, self._whole, self._kept = whole.shape, whole, kept

    def __getitem__(self, number: int) -> Level:
        pixels, to_index = self._whole[number]
        return Level(_Within(pixels, self._kept.pixels, self._kept.to_index @ np.linalg.inv(to_index)), to_index)


def interior_of(image: Pyramid, kernels: Kernels) -> Interior | None:
    """None unless a flat surround takes up half the corners or more, and there is something to match inside it."""
    coarse = image[first_level(image, image)]
    level, shape = image[image.first_within(_FINER * coarse.size)], np.array(coarse.pixels.shape)
    indices = lattice([np.arange(extent, dtype=np.float32) for extent in shape])
    spread = homogeneous(np.diag((np.array(level.pixels.shape) - 1.01) / (shape - 1)))
    values, slopes = level.pixels.interpolate(indices, spread)
    values = values.reshape(shape)
    corners = values[np.ix_(*[[0, -1]] * values.ndim)].ravel()
    alike = (np.abs(corners - corners[:, None]) < _ALIKE).sum(axis=1)
    if 2 * alike.max() < len(corners):
        return None
    surround = _reached_from_the_edges(np.abs(values - corners[alike.argmax()]) < _ALIKE)
    inside = ~_widened(surround) & (values == values)
    if surround.mean() < _LEAST_SURROUND or inside.mean() < _LEAST_INSIDE or not values[inside].std() > _LEAST_SPREAD:
        return None
    around, noise = values[surround], np.median(np.abs(slopes[-1, surround.ravel()]))
    if np.median(np.abs(around - np.median(around))) > noise + _BLANK:  # it is a faint part of the scene
        return None
    kept = InMemory(np.where(inside, 0, np.float32("nan")), 0, 1, kernels)
    return Interior(image, Level(kept, np.linalg.inv(spread) @ level.to_index))


def _reached_from_the_edges(is_open: NDArray[np.bool]) -> NDArray[np.bool]:
    """In a straight line along an axis."""
    reached = np.zeros_like(is_open)
    for axis in range(is_open.ndim):
        reached |= np.logical_and.accumulate(is_open, axis)
        reached |= np.flip(np.logical_and.accumulate(np.flip(is_open, axis), axis), axis)
    return reached


def _widened(mask: NDArray[np.bool]) -> NDArray[np.bool]:
    """By two pixels, which an outline takes up once it is averaged and interpolated."""
    mask = mask.copy()
    for axis in [*range(mask.ndim)] * 2:
        lines = np.moveaxis(mask, axis, 0)
        lines[1:] |= lines[:-1]
        lines[:-1] |= lines[1:]
    return mask
