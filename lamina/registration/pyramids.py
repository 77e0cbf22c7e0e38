"""An image at several resolutions. All that a registration knows of pixels comes through `Pixels`."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from lamina.registration.intensities import window_of
from lamina.registration.kernels import Kernels
from lamina.registration.motions import Floats, applied, corners, homogeneous

_LEAST_HALVED = 8  # a shorter axis stays as it is


class Pixels(Protocol):
    """Intensities from 0 to 1, or NaN where they are missing. A matrix takes points to indices."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def interpolate(self, points: Floats, matrix: Floats) -> tuple[Floats, Floats]:
        """The value at each point, and the slopes along each axis."""
        ...

    def rate(self, points: Floats, matrices: Floats, values: Floats, normals: Floats) -> tuple[Floats, Floats]:
        """The kernel of that name, against another image's values and normals. Only small levels are asked."""
        ...

    def shrunk(self, steps: tuple[int, ...]) -> "Pixels":
        """The means of blocks that are 1 or 2 long on each axis."""
        ...


class InMemory(NamedTuple):
    """An `f32` array, whose values from `low` to `high` are the ones that matter."""

    array: Floats
    low: float
    high: float
    kernels: Kernels

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def _operands(self) -> tuple[Floats, float, float]:
        return self.array if self.array.ndim == 3 else self.array[None], self.low, self.high

    def interpolate(self, points: Floats, matrix: Floats) -> tuple[Floats, Floats]:
        values, slopes = self.kernels("interpolate")(*self._operands, points, matrix[None, :-1].astype(np.float32))
        return values[0], slopes[0]

    def rate(self, points: Floats, matrices: Floats, values: Floats, normals: Floats) -> tuple[Floats, Floats]:
        return self.kernels("rate")(*self._operands, points, matrices[:, :-1].astype(np.float32), values, normals)

    def shrunk(self, steps: tuple[int, ...]) -> "InMemory":
        z, y, x = (1, *steps)[-3:]
        name, steps_given = ("halve", (z, y)) if x == 2 else ("shrink", (z, y, x))
        slices = self.kernels(name)(*self._operands, *steps_given)
        # Averaging narrows the range of a noisy or finely textured image.
        low, high = window_of(slices) or (self.low, self.high)
        return InMemory(slices if len(steps) == 3 else slices[0], low, high, self.kernels)


class Level(NamedTuple):
    """`to_index` takes a point in space to its place among the pixels."""

    pixels: Pixels
    to_index: Floats

    @property
    def size(self) -> int:
        return math.prod(self.pixels.shape)

    def values(self, points: Floats, pose: Floats | None = None) -> Floats:
        return self.pixels.interpolate(points, self.to_index if pose is None else self.to_index @ pose)[0]


class Pyramid:
    """Level k has pixels about 2 ** k units wide, on the axes where the image's own are no wider."""

    def __init__(self, pixels: Pixels, to_space: Floats) -> None:
        self.to_space, self.shape = to_space, pixels.shape
        self._levels: list[Level] = []
        self._last = Level(pixels, np.linalg.inv(to_space))
        self._spacing: Floats = spacing_of(to_space)

    @property
    def corners(self) -> Floats:
        return applied(self.to_space, corners(np.zeros(len(self.shape)), np.array(self.shape) - 1.0))

    def __getitem__(self, number: int) -> Level:
        while len(self._levels) <= number:
            widest = 2 ** (len(self._levels) + 0.5)
            while 2 in (steps := self._steps(widest)):
                coarser = homogeneous(np.diag(1 / np.array(steps)), 0.5 / np.array(steps) - 0.5)
                self._last = Level(self._last.pixels.shrunk(steps), coarser @ self._last.to_index)
                self._spacing = self._spacing * steps
            self._levels.append(self._last)
        return self._levels[number]

    def _steps(self, widest: float) -> tuple[int, ...]:
        axes = zip(self._spacing, self._last.pixels.shape, strict=True)
        return tuple(2 if 2 * spacing <= widest and extent >= _LEAST_HALVED else 1 for spacing, extent in axes)

    def first_within(self, size: int) -> int:
        """The finest level with no more pixels than that, which must be 7 ** 3 or more."""
        return next(number for number in range(1 << 10) if self[number].size <= size)


def spacing_of(to_space: Floats) -> Floats:
    return np.linalg.norm(to_space[:-1, :-1], axis=0)
