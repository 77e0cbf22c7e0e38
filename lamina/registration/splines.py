"""Smooth displacements, as cubic B-splines on a grid that covers the fixed image."""

from typing import NamedTuple

import numpy as np

from lamina.registration.kernels import Kernels
from lamina.registration.motions import Floats

_POINTS_AT_ONCE = 1 << 12


class Spline(NamedTuple):
    """A displacement of the fixed image's indices, with a vector in `coefficients[k, ..., :]` for each control point.

    On each axis, control point k is at the index `origin + k * spacing`.
    """

    coefficients: Floats
    spacing: Floats

    @property
    def origin(self) -> Floats:
        return -0.5 - self.spacing

    @property
    def steepest(self) -> Floats:
        """A bound on each displacement's slope along each axis."""
        axes = tuple(range(len(self.spacing)))
        return np.array([np.abs(np.diff(self.coefficients, axis=a)).max(axis=axes) for a in axes]).T / self.spacing

    def bases(self, lines: list[Floats]) -> list[Floats]:
        """For each axis, the weight of each control point at each of these indices."""
        bases: list[Floats] = []
        for axis, line in enumerate(lines):
            places: Floats = (line - self.origin[axis]) / self.spacing[axis]
            knots: Floats = np.arange(self.coefficients.shape[axis], dtype=np.float64)
            distance = np.abs(np.subtract(places, knots[:, None]))
            bases.append((np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6)
        return bases

    def at(self, points: Floats) -> Floats:
        """Points and displacements are rows."""
        found = np.empty(points.shape)
        for batch in (slice(first, first + _POINTS_AT_ONCE) for first in range(0, len(points), _POINTS_AT_ONCE)):
            first, *rest = self.bases([*points[batch].T])
            values = np.tensordot(first.T, self.coefficients, 1)
            for basis in rest:
                values = np.einsum("nk...,kn->n...", values, basis)
            found[batch] = values
        return found


def expanded(coefficients: Floats, bases: list[Floats], kernels: Kernels) -> Floats:
    """The vectors on a lattice, as columns. The bases are `f32`."""
    values = coefficients.astype(np.float32)
    for basis in bases:
        values = kernels("expand")(values.reshape(len(basis), -1), basis)
    return values.reshape(len(bases), -1)


def reduced(field: Floats, bases: list[Floats], kernels: Kernels) -> Floats:
    """The transpose of `expanded`: it takes derivatives by the vectors to those by the coefficients."""
    for basis in reversed(bases):
        field = kernels("reduce")(field.reshape(-1, basis.shape[1]), basis)
    return field.reshape(*map(len, bases), len(bases))
