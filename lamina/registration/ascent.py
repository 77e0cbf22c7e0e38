"""Climbs the metric from a nearby pose, by BFGS in a trust region."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lamina.registration.metric import Metric, Part, SampledPart
from lamina.registration.motions import Floats, Motions

_MAX_STEPS = 60
_CURVATURE_SAMPLES = 1024
_RIDGE = 0.01  # of the mean curvature, which every direction is taken to have besides its own


class Ascent(NamedTuple):
    """`scores` has the score at the start and after each step."""

    pose: Floats
    scores: list[float]
    has_settled: bool


def ascend(
    metric: Metric,
    parts: Sequence[Part],
    guide: SampledPart,
    motions: Motions,
    pose: Floats,
    reach: float,
    tolerance: float,
) -> Ascent:
    """No step is longer than `reach`, and the climb ends when the next would be shorter than `tolerance`.

    The last forces on the samples of `guide`, which may be one of the parts, show how the score curves.
    """
    score, by_pose = metric.read(parts, pose)
    gradient, inverse = motions.gradient(pose, by_pose), np.linalg.inv(_curvature(guide, motions, pose))
    scores, radius, is_scaled = [score], reach, False
    for number in range(_MAX_STEPS):
        step = inverse @ gradient
        length = float(np.sqrt(step @ step))
        if not length or (number > 1 and min(length, radius) < tolerance):
            return Ascent(pose, scores, True)
        allowed = min(length if number else max(length, 2 * tolerance), radius)
        step *= allowed / length
        trial = pose @ motions.matrix(step)
        score, by_pose = metric.read(parts, trial)
        found = motions.gradient(trial, by_pose)
        change = gradient - found
        if (bend := step @ change) > 0:
            if not is_scaled:
                inverse, is_scaled = inverse * (bend / (change @ inverse @ change)), True
            moved = inverse @ change
            cross = step[:, None] * ((1 + change @ moved / bend) / 2 * step - moved) / bend
            inverse = inverse + cross + cross.T
        else:
            inverse = inverse * 2
        if score >= scores[-1]:
            pose, gradient, radius = trial, found, min(2 * radius, reach)
            scores.append(score)
        else:
            radius = allowed / 2
    return Ascent(pose, scores, False)


def _curvature(part: SampledPart, motions: Motions, pose: Floats) -> Floats:
    """Fisher's information: each sample's gradient times itself. Noise inflates it, but mostly by one factor."""
    count = len(part.samples.values)
    some = slice(None, None, max(count // _CURVATURE_SAMPLES, 1))
    forces = (part.moving.to_index @ pose)[:-1, :-1].T @ part.forces[:, some]
    gradients = motions.along(part.samples.points[:, some], forces)
    curvature = gradients @ gradients.T * (count * count / forces.shape[1])
    return curvature + np.eye(len(motions)) * (_RIDGE * np.trace(curvature) / len(motions) + 1e-30)
