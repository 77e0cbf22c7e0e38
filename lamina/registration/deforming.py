"""Fits a spline's displacements, from coarse to fine, with SciPy's L-BFGS-B."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lamina.registration import extra
from lamina.registration.metric import SampledPart
from lamina.registration.motions import Floats, applied, lattice
from lamina.registration.problem import Problem
from lamina.registration.pyramids import Level, spacing_of
from lamina.registration.sampling import Samples, cell_counts, labelled
from lamina.registration.splines import Spline, expanded, reduced

_SAMPLES_PER_CELL = {2: 320, 3: 256}
_MOST_SAMPLES = 1 << 21
_CURVATURE = 0.05  # about what the score loses, in nats, for the square of a displacement in pixels
WAVE = 3.5  # the length, in cells, of a wave that the penalty on bending halves on the finest level
_STIFFER = 1.8  # that wave is so much longer on each level above
_MAX_STEPS = 200
_TOLERANCE = 0.01  # in pixels of the level


def deform(problem: Problem, pose: Floats, spline: Spline) -> tuple[Spline, list[list[float]], bool]:
    """With the scores on each level, and whether the last one settled."""
    bender, narrowest = Bender(problem, pose, spline), _narrowest_cell(problem, spline)
    finest = finest_level(problem, spline)
    coarsest = max(min(math.floor(math.log2(narrowest / 2)), problem.top - 1), finest)
    weights, history, has_settled = np.zeros(spline.coefficients.shape), list[list[float]](), False
    for number in range(coarsest, finest - 1, -1):
        fixed, moving, wave = problem.fixed[number], problem.moving[number], WAVE * _STIFFER ** (number - finest)
        lines = bender.lines(min(fixed.size, _SAMPLES_PER_CELL[len(pose) - 1] * bender.cells, _MOST_SAMPLES))
        weights, scores, has_settled = bender.climb(lines, fixed, moving, 2.0**number, weights, wave)
        history.append(scores)
    return bender.bent(weights), history, has_settled


def finest_level(problem: Problem, spline: Spline) -> int:
    return max(math.floor(math.log2(_narrowest_cell(problem, spline) / 32)), 0)


def _narrowest_cell(problem: Problem, spline: Spline) -> float:
    return (spline.spacing * spacing_of(problem.fixed_to_space)).min()


class Bender:
    """Finds what to add to a spline, from samples on a lattice whose lines are unevenly spaced.

    The unknowns are the weights of each axis's modes of bending, in which the penalty is a sum of squares. A point is a
    fixed index times the spacing.
    """

    def __init__(self, problem: Problem, pose: Floats, spline: Spline) -> None:
        self._problem, self._spline, self._spacing = problem, spline, spacing_of(problem.fixed_to_space)
        self._to_space = problem.fixed_to_space / np.append(self._spacing, 1)
        self._pose = pose @ self._to_space
        shape, widths = spline.coefficients.shape[:-1], spline.spacing * self._spacing
        self.cells = math.prod(count - 3 for count in shape)
        eigen = [np.linalg.eigh((bends := np.diff(np.eye(count), 2, axis=0)).T @ bends) for count in shape]
        self._modes: list[Floats] = [vectors * math.sqrt(len(vectors)) for _, vectors in eigen]
        waves = [
            np.sqrt(np.maximum(values, 0)) * (widths.max() / width) ** 2
            for (values, _), width in zip(eigen, widths, strict=True)
        ]
        self._bending = lattice(waves).sum(axis=0).reshape(*shape, 1) ** 2

    def lines(self, count: int) -> list[Floats]:
        """Of a lattice of about so many points across the fixed image."""
        problem = self._problem
        low, high = np.sort(applied(np.linalg.inv(self._to_space), problem.fixed.corners)[:, [0, -1]]).T
        return [
            start + (np.arange(n) + problem.random.random(int(n))) * ((end - start) / n)
            for start, end, n in zip(low, high, cell_counts(high - low, count), strict=True)
        ]

    def matches(self, lines: list[Floats]) -> tuple[Floats, Floats]:
        """The lattice's points in the fixed image's space, and where they are now in the moving one's."""
        points, places, _ = self._lattice(lines)
        return applied(self._to_space, points), applied(self._pose, places)

    def bent(self, weights: Floats) -> Spline:
        for vectors in self._modes:
            weights = np.tensordot(weights, vectors, (0, 1))
        added = np.moveaxis(weights, 0, -1) / self._spacing
        return self._spline._replace(coefficients=self._spline.coefficients + added)

    def _lattice(self, lines: list[Floats]) -> tuple[Floats, Floats, list[Floats]]:
        """Its points, those as the spline displaces them, and the spline's bases."""
        points = lattice([line.astype(np.float32) for line in lines])
        bases = self._spline.bases([line / width for line, width in zip(lines, self._spacing, strict=True)])
        if not (coefficients := self._spline.coefficients * self._spacing).any():
            return points, points, bases
        moves = expanded(coefficients, [basis.astype(np.float32) for basis in bases], self._problem.metric.kernels)
        return points, points + moves, bases

    def _scorer(self, lines: list[Floats], fixed: Level, moving: Level) -> Callable[[Floats], tuple[float, Floats]]:
        """Gives the score of some weights, and its derivatives by them."""
        metric, kernels = self._problem.metric, self._problem.metric.kernels
        points, starts, bases = self._lattice(lines)
        bases = [(vectors.T @ basis).astype(np.float32) for vectors, basis in zip(self._modes, bases, strict=True)]
        cuts = self._problem.cuts_for(points.shape[1])
        samples = Samples(points, fixed.values(points, self._to_space), labelled(points, cuts), 1 << cuts)

        def read(weights: Floats) -> tuple[float, Floats]:
            places = expanded(weights, bases, kernels)
            places += starts
            part = SampledPart(samples._replace(points=places), moving, kernels)
            score = metric.read([part], self._pose)[0]
            return score, reduced(part.forces, bases, kernels) @ (moving.to_index @ self._pose)[:-1, :-1]

        return read

    def climb(
        self, lines: list[Floats], fixed: Level, moving: Level, pixel: float, start: Floats, wave: float
    ) -> tuple[Floats, list[float], bool]:
        """The weights, the scores on the way, and whether they settled. The penalty halves a wave of so many cells."""
        read, penalties = self._scorer(lines, fixed, moving), (wave / (2 * math.pi)) ** 4 * self._bending
        unit = self._problem.metric.nat * _CURVATURE
        scales = pixel / np.sqrt(1 + penalties)  # with which the cost curves about alike in all directions
        scores, visited, latest = list[float](), list[Floats]([(start / scales).ravel()]), [math.nan]

        def cost(unknowns: Floats) -> tuple[float, Floats]:
            weights = unknowns.reshape(start.shape) * scales
            latest[0], gradient = read(weights)
            springs = penalties * weights / pixel**2
            if not scores:
                scores.append(latest[0])
            return (springs * weights).sum() / 2 - latest[0] / unit, ((springs - gradient / unit) * scales).ravel()

        def after_step(unknowns: Floats) -> None:
            self._problem.report("bending")
            scores.append(latest[0])
            visited.append(unknowns)
            if (
                len(visited) > 3
                and np.linalg.norm((unknowns - visited[-4]).reshape(start.shape) * scales) < 3 * _TOLERANCE * pixel
            ):
                raise StopIteration

        optimize: Any = extra.module("scipy.optimize", "a B-spline transform")
        options = {"maxiter": _MAX_STEPS, "maxls": 5, "ftol": 0, "gtol": 0}
        found = optimize.minimize(cost, visited[0], jac=True, method="L-BFGS-B", callback=after_step, options=options)
        return found.x.reshape(start.shape) * scales, scores, found.nit < _MAX_STEPS
