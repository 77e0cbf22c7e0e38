"""An image that is beyond memory: a small copy of all of it, and patches of it at any finer resolution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lamina.chunks.layers import Source
from lamina.chunks.stores import as_dask
from lamina.registration import inputs, pooling
from lamina.registration.kernels import Kernels
from lamina.registration.motions import Floats, applied, corners, translation
from lamina.registration.pooling import Integers
from lamina.registration.pyramids import InMemory, Level, spacing_of


class Patches(NamedTuple):
    """Pixels that are known only near certain points. The patches lie one after another along the mosaic's first axis.

    For each point, `corners` has the index at which its patch starts, and `rows` where that is in the mosaic.
    """

    mosaic: InMemory
    corners: Integers
    rows: Integers
    shape: tuple[int, ...]  # of a patch

    def interpolate(self, points: Floats, matrix: Floats) -> tuple[Floats, Floats]:
        places = applied(matrix, points) - self.corners  # in f64, as f32 cannot tell apart the parts of a far pixel
        places[0] = np.where((places[0] >= 0) & (places[0] < self.shape[0] - 1.01), places[0] + self.rows, np.nan)
        return self.mosaic.interpolate(places.astype(np.float32, order="C"), np.eye(len(matrix)))

    def rate(self, points: Floats, matrices: Floats, values: Floats, normals: Floats) -> tuple[Floats, Floats]:
        raise AssertionError("patches are only climbed on")

    def shrunk(self, steps: tuple[int, ...]) -> "Patches":
        raise AssertionError("patches are no level of a pyramid")


class LargeImage:
    """`to_world` is for the indices of the image that `part` was cut from."""

    def __init__(self, part: inputs.Cutting, to_world: Floats, kernels: Kernels) -> None:
        self._source, self._placing, self._kernels = Source(as_dask(part.array)), part.placing, kernels
        copy, self._pool = pooling.shrunk(self._source.array, spacing_of(to_world))
        self.copy = inputs.Cutting(copy, part.placing @ self._pool.to_pixels)

    def around(self, points: Floats, spots: Integers, to_space: Floats, width: float, margin: int) -> Level | None:
        """Pixels about so wide, within a margin of them of each spot's points. None if they are all alike.

        `spots` numbers each point's spot, from 0 on.
        """
        pool = self._pool._replace(steps=pooling.steps_for(width, self._source.array.shape, spacing_of(to_space)))
        to_index = np.linalg.inv(to_space @ self._placing @ pool.to_pixels)
        places = np.floor(applied(to_index, points)).astype(np.int64).T
        firsts = np.full((spots.max() + 1, len(points)), places.max())
        np.minimum.at(firsts, spots, places - margin)
        shape = (places - firsts[spots]).max(axis=0) + margin + 2
        values, _ = pooling.means(self._source, pool, firsts, shape)
        if mosaic := inputs.scaled(values.reshape(-1, *shape[1:]), self._kernels):
            return Level(Patches(mosaic, firsts[spots].T, spots * shape[0], tuple(shape)), to_index)
        return None


def overlapping(parts: Sequence[inputs.Cutting], matrix: Floats) -> list[inputs.Cutting]:
    """Each image near where the matrix puts the other, so that a small one is not lost in the copy of a large one."""
    fixed, moving = parts
    return [_near(fixed, moving, np.linalg.inv(matrix)), _near(moving, fixed, matrix)]


def _near(part: inputs.Cutting, other: inputs.Cutting, matrix: Floats) -> inputs.Cutting:
    size = np.array(other.array.shape)
    reached = applied(np.linalg.inv(part.placing) @ matrix @ other.placing, corners(-0.5 * size, 1.5 * size))
    low, high = (np.clip(end, 0, part.array.shape).astype(int) for end in (reached.min(axis=1), reached.max(axis=1)))
    if (high - low).min() < inputs.LEAST_EXTENT or (high - low == part.array.shape).all():
        return part
    return inputs.Cutting(part.array[tuple(map(slice, low, high))], part.placing @ translation(low))
