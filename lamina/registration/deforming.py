"""Fits a spline's displacements, from coarse to fine, with SciPy's L-BFGS-B."""

import math
from typing import Any

import numpy as np

from lamina.registration import extra
from lamina.registration.metric import SampledPart
from lamina.registration.motions import Floats, applied, lattice
from lamina.registration.problem import Problem
from lamina.registration.pyramids import spacing_of
from lamina.registration.sampling import Samples, cell_counts, labelled
from lamina.registration.splines import Spline, expanded, reduced

_SAMPLES_PER_CELL = {2: 320, 3: 256}
_MOST_SAMPLES = 1 << 21
_CURVATURE = 0.05  # about what the score loses, in nats, for the square of a displacement in pixels
_WAVE = 3.5  # the length, in cells, of a wave that the penalty on bending halves on the finest level
_STIFFER = 1.8  # that wave is so much longer on each level above
_MAX_STEPS = 200
_TOLERANCE = 0.01  # in pixels of the level


def deform(problem: Problem, pose: Floats, spline: Spline) -> tuple[Spline, list[list[float]], bool]:
    """With the scores on each level, and whether the last one settled."""
    shape = spline.coefficients.shape[:-1]
    widths = spline.spacing * spacing_of(problem.fixed_to_space)
    # The unknowns are the weights of each axis's modes of bending, in which the penalty is a sum of squares.
    eigen = [np.linalg.eigh((bends := np.diff(np.eye(count), 2, axis=0)).T @ bends) for count in shape]
    modes: list[Floats] = [vectors * math.sqrt(len(vectors)) for _, vectors in eigen]
    waves = [
        np.sqrt(np.maximum(values, 0)) * (widths.max() / width) ** 2
        for (values, _), width in zip(eigen, widths, strict=True)
    ]
    bending = lattice(waves).sum(axis=0).reshape(*shape, 1) ** 2

    finest = max(math.floor(math.log2(widths.min() / 32)), 0)
    coarsest = max(min(math.floor(math.log2(widths.min() / 2)), problem.top - 1), finest)
    weights, history, has_settled = np.zeros(spline.coefficients.shape), list[list[float]](), False
    for number in range(coarsest, finest - 1, -1):
        stiffness = (_WAVE * _STIFFER ** (number - finest) / (2 * math.pi)) ** 4
        level = _Level(problem, pose, spline, modes, number)
        weights, scores, has_settled = level.climb(weights, stiffness * bending)
        history.append(scores)
    for vectors in modes:
        weights = np.tensordot(weights, vectors, (0, 1))
    coefficients = np.moveaxis(weights, 0, -1) / spacing_of(problem.fixed_to_space)
    return spline._replace(coefficients=coefficients), history, has_settled


class _Level:
    """The score of displacements, from a lattice of samples whose lines are unevenly spaced."""

    def __init__(self, problem: Problem, pose: Floats, spline: Spline, modes: list[Floats], number: int) -> None:
        self._problem, self._number, fixed = problem, number, problem.fixed[number]
        spacing = spacing_of(problem.fixed_to_space)
        # A fixed index, times the spacing, is a point here.
        to_space = problem.fixed_to_space / np.append(spacing, 1)
        low, high = np.sort(applied(np.linalg.inv(to_space), problem.fixed.corners)[:, [0, -1]]).T
        cells = math.prod(count - 3 for count in spline.coefficients.shape[:-1])
        count = min(fixed.size, _SAMPLES_PER_CELL[len(low)] * cells, _MOST_SAMPLES)
        lines: list[Floats] = [
            start + (np.arange(n) + problem.random.random(int(n))) * ((end - start) / n)
            for start, end, n in zip(low, high, cell_counts(high - low, count), strict=True)
        ]
        bases = spline.bases([line / width for line, width in zip(lines, spacing, strict=True)])
        self._bases = [(vectors.T @ basis).astype(np.float32) for vectors, basis in zip(modes, bases, strict=True)]
        self._points, self._pose = lattice([line.astype(np.float32) for line in lines]), pose @ to_space
        cuts = problem.cuts_for(self._points.shape[1])
        self._samples = Samples(
            self._points, fixed.values(self._points, to_space), labelled(self._points, cuts), 1 << cuts
        )

    def _read(self, weights: Floats) -> tuple[float, Floats]:
        problem, kernels = self._problem, self._problem.metric.kernels
        places = expanded(weights, self._bases, kernels)
        places += self._points
        part = SampledPart(self._samples._replace(points=places), problem.moving[self._number], kernels)
        score = problem.metric.read([part], self._pose)[0]
        return score, reduced(part.forces, self._bases, kernels) @ (part.moving.to_index @ self._pose)[:-1, :-1]

    def climb(self, start: Floats, penalties: Floats) -> tuple[Floats, list[float], bool]:
        pixel = 2.0**self._number
        unit = self._problem.metric.nat * _CURVATURE
        scales = pixel / np.sqrt(1 + penalties)  # with which the cost curves about alike in all directions
        scores, visited, latest = list[float](), list[Floats]([(start / scales).ravel()]), [math.nan]

        def cost(unknowns: Floats) -> tuple[float, Floats]:
            weights = unknowns.reshape(start.shape) * scales
            latest[0], gradient = self._read(weights)
            springs = penalties * weights / pixel**2
            if not scores:
                scores.append(latest[0])
            return (springs * weights).sum() / 2 - latest[0] / unit, ((springs - gradient / unit) * scales).ravel()

        def after_step(unknowns: Floats) -> None:
            self._problem.report(f"bending level {self._number}")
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
