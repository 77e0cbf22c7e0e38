"""Rough measures of many poses at once, from a few samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamina.registration.motions import Floats
from lamina.registration.pyramids import Level

_BATCH = 1 << 21  # poses times samples


class Rater(NamedTuple):
    """Compares a level of the moving image with the fixed image's values, and the normals of its edges, at points."""

    moving: Level
    points: Floats
    values: Floats
    normals: Floats

    @staticmethod
    def of(fixed: Level, moving: Level, points: Floats) -> "Rater":
        values, slopes = fixed.pixels.interpolate(points, fixed.to_index)
        slopes = np.where(values == values, fixed.to_index[:-1, :-1].T.astype(np.float32) @ slopes, 0)
        squares = np.square(slopes).sum(axis=0)
        # Faint edges count for less, but strong ones for no more.
        return Rater(moving, points, values, _unit(slopes / np.sqrt(squares + (np.sqrt(squares).mean() ** 2 + 1e-30))))

    def at(self, chosen: NDArray[np.intp]) -> "Rater":
        points, normals = self.points.take(chosen, axis=1), self.normals.take(chosen, axis=1)
        return Rater(self.moving, points, self.values.take(chosen), _unit(normals))

    def __call__(self, poses: Floats, edges: float = 1) -> Floats:
        """For the poses that the leading axes count: the information, plus so much of the edges' agreement.

        Shading and broad regions can give a wrong pose as much information as the right one, but seldom its edges.
        """
        matrices = (self.moving.to_index @ poses).reshape(-1, *poses.shape[-2:])
        ratings, count = np.empty(len(matrices)), _BATCH // len(self.values)
        for batch in (slice(first, first + count) for first in range(0, len(matrices), count)):
            information, agreement = self.moving.pixels.rate(self.points, matrices[batch], self.values, self.normals)
            ratings[batch] = information + edges * agreement
        return ratings.reshape(poses.shape[:-2])


def _unit(normals: Floats) -> Floats:
    return normals / np.sqrt(np.square(normals).sum() + 1e-30)
