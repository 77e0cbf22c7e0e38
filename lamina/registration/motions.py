"""Homogeneous matrices, and the groups of them that a registration may choose from."""

import functools
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]

LINEAR = ("translation", "rigid", "similarity", "affine")
"""Each of these models includes those before it."""


def homogeneous(linear: ArrayLike, shift: ArrayLike = 0.0) -> Floats:
    """Leading axes broadcast."""
    linear, shift = np.asarray(linear), np.asarray(shift)
    rank = linear.shape[-1]
    matrix = np.zeros((*np.broadcast_shapes(linear.shape[:-2], shift.shape[:-1]), rank + 1, rank + 1))
    matrix[..., :rank, :rank], matrix[..., :rank, rank], matrix[..., rank, rank] = linear, shift, 1
    return matrix


def translation(shift: Floats) -> Floats:
    return homogeneous(np.eye(shift.shape[-1]), shift)


def applied(matrix: Floats, points: Floats) -> Floats:
    """Points are columns."""
    return matrix[..., :-1, :-1] @ points + matrix[..., :-1, -1:]


def corners(low: Floats, high: Floats) -> Floats:
    return np.array([*product(*zip(low, high, strict=True))]).T


def lattice(lines: list[Floats]) -> Floats:
    """The points that have a coordinate from each line, with the last changing fastest."""
    points = np.empty((len(lines), *map(len, lines)), np.result_type(*lines))
    for axis, line in enumerate(lines):
        points[axis] = line.reshape(-1, *[1] * (len(lines) - 1 - axis))
    return points.reshape(len(lines), -1)


@functools.cache
def generators(model: str, rank: int) -> Floats:
    """The model's matrices are the exponentials of the weighted sums of these. Shifts come first, and then turns."""
    unit = np.eye((rank + 1) ** 2).reshape((rank + 1,) * 4)
    pairs = [*combinations(range(rank), 2)]
    shifts = [unit[i, rank] for i in range(rank)]
    turns = [unit[j, i] - unit[i, j] for i, j in pairs]
    stretches = [unit[i, i] for i in range(rank)]
    shears = [unit[j, i] + unit[i, j] for i, j in pairs]
    more = {"translation": [], "rigid": turns, "similarity": [*turns, np.sum(stretches, axis=0)]}
    return np.array(shifts + more.get(model, turns + stretches + shears))


def exponential(x: Floats) -> Floats:
    """By Padé's approximant, which is close for a small motion, and makes an exact rotation of any turn."""
    even = np.eye(x.shape[-1]) + x @ x / 12
    return np.linalg.solve(even - x / 2, even + x / 2)


def rotation(turns: Floats) -> Floats:
    """By angles that may be large. The last axis has one for each plane: 1 in 2-D, and 3 in 3-D."""
    rank = 2 if turns.shape[-1] == 1 else 3
    return np.linalg.matrix_power(exponential(np.tensordot(turns / 8, generators("rigid", rank)[rank:], 1)), 8)


class Motions:
    """A model's small motions of a cloud of points. A step of length 1 moves them by 1, as a root mean square."""

    def __init__(self, model: str, points: Floats) -> None:
        rank, centre = len(points), points.mean(axis=1, dtype=float)
        spread = np.cov(points, bias=True) + np.eye(rank) / 12
        self._moments = homogeneous(spread)
        self._about, self._back = translation(centre), translation(-centre)
        central = generators(model, rank)
        gram: Floats = np.einsum("aij,jk,bik->ab", central, self._moments, central)
        whitening: Floats = np.linalg.inv(np.linalg.cholesky(gram))
        basis = np.tensordot(whitening, central, 1)
        self.basis: Floats = self._about @ basis @ self._back
        self.radius = float(np.sqrt(np.trace(spread)))
        self.centre: Floats = centre
        self._flat = self.basis.reshape(len(basis), -1)

    def __len__(self) -> int:
        return len(self.basis)

    def matrix(self, step: Floats) -> Floats:
        """Leading axes count steps."""
        return exponential((step @ self._flat).reshape(*step.shape[:-1], *self.basis.shape[1:]))

    def gradient(self, pose: Floats, by_pose: Floats) -> Floats:
        """By a step that is taken before `pose`, of a score with these derivatives by its upper rows."""
        return self._flat @ (pose[:-1].T @ by_pose).ravel()

    def along(self, points: Floats, vectors: Floats) -> Floats:
        """For each direction of a step, how far it moves each point along that point's vector."""
        products = vectors[:, None] * np.vstack([points, np.ones_like(points[0])])
        return self.basis[:, :-1].reshape(len(self), -1) @ products.reshape(-1, points.shape[1])

    def places(self, poses: Floats) -> Floats:
        """Vectors that are as far apart as the poses put the points."""
        return (poses @ self._about @ np.linalg.cholesky(self._moments)).reshape(*poses.shape[:-2], self._about.size)
