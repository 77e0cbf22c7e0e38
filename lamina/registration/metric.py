"""Mutual information. Its histogram and its gradient are both sums over parts of the fixed image."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lamina.registration.kernels import Kernels
from lamina.registration.motions import Floats
from lamina.registration.pyramids import Level
from lamina.registration.sampling import Samples

METRICS = ("mi", "nmi")
BINS, MAX_REGIONS = 32, 64  # as in `metric.lam`

Histogram = NDArray[np.int64]
"""By region, fixed value and moving value."""


class Part(Protocol):
    """Some of the fixed image's points, and a way to read the moving image wherever a pose takes them."""

    def histogram(self, pose: Floats) -> Histogram: ...

    def gradient(self, gains: Floats) -> Floats:
        """By the upper rows of the last pose, given what the score gains from a sample in each cell."""
        ...


class SampledPart:
    """`forces` has the last gradient's derivatives by each point's place among the moving pixels."""

    forces: Floats

    def __init__(self, samples: Samples, moving: Level, kernels: Kernels) -> None:
        self.samples, self.moving = samples, moving
        self._count, self._pull = kernels("count"), kernels("pull")

    def histogram(self, pose: Floats) -> Histogram:
        self._found = self.moving.pixels.interpolate(self.samples.points, self.moving.to_index @ pose)
        _, values, labels, regions = self.samples
        return self._count(values, labels, self._found[0], regions).reshape(regions, BINS, -1)

    def gradient(self, gains: Floats) -> Floats:
        (points, values, labels, regions), (found, slopes) = self.samples, self._found
        self.forces, by_matrix = self._pull(values, labels, found, regions, slopes, points, gains.ravel())
        return self.moving.to_index[:-1, :-1].T @ by_matrix


class Metric(NamedTuple):
    """H(fixed) + H(moving) - H(both), in nats; or if normalized, (H(fixed) + H(moving)) / H(both).

    Each entropy is the mean of the regions' own.
    """

    kernels: Kernels
    normalized: bool

    @property
    def nat(self) -> float:
        """About what one more nat of information adds to the score."""
        return 0.2 if self.normalized else 1

    def read(self, parts: Sequence[Part], pose: Floats) -> tuple[float, Floats]:
        """The score, and its derivatives by the pose's upper rows."""
        first, *rest = parts
        joint = sum((part.histogram(pose) for part in rest), first.histogram(pose))
        score, gains = self.kernels("weigh")(joint, self.normalized)
        return float(score), sum((part.gradient(gains) for part in rest), first.gradient(gains))
