"""Tells a true alignment from a pose that is only better than its neighbours.

A true one is a sharp peak in every direction that the model can move, and the parts of the image have their own peaks
there too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lamina.registration.motions import Floats, Motions, applied, translation
from lamina.registration.rating import Rater
from lamina.registration.sampling import labelled

_STEP = 2  # in pixels of the level that is rated
_LEAST_FALL = {2: 0.19, 3: 0.13}  # of the rating, in that step. Volumes are less apt to match by chance
_HIGH_RATING = {2: 1.15, 3: 0.5}  # on a coarse level chance can make as sharp a peak, but not so high a one
_LEAST_PIXELS = 150  # fewer can match by chance
_CUTS = 4  # in two, which make the parts
_MOST_LEAN = 0.37
_RIVAL_FALL, _RIVAL_RATING = 0.7, 0.94  # a second peak with these shares of the first's could as well be the true one

Levels = Sequence[tuple[Rater, float]]
"""Raters at the same points, on up to four levels from the coarsest down, each with the width of its pixels."""


class Verdict(NamedTuple):
    """`doubt` says why the pose cannot be trusted. `clarity` is its fall on a fine level, over the least allowed."""

    doubt: str | None
    clarity: float = 0


def judge(levels: Levels, motions: Motions, pose: Floats, rivals: Floats) -> Verdict:
    """The rivals are other peaks that the search found."""
    levels, rank = _kept_inside(levels, pose), len(pose) - 1
    if _edge_pixels(levels[-1][0], pose) < _LEAST_PIXELS:
        return Verdict("the images have too few pixels with edges in common")
    least, middle = _LEAST_FALL[rank], levels[-3:][:2]
    falls = [_fall(rate, pixel, motions, pose) for rate, pixel in levels]
    finest = max(falls[1:][-2:] or falls)
    # Smooth or noisy images have a peak only on the coarser levels.
    coarser = zip(levels[:2], falls, strict=False)
    if not (finest > least or any(fall > least and rate(pose) > _HIGH_RATING[rank] for (rate, _), fall in coarser)):
        return Verdict("no pose was found that is clearly better than those around it")
    if not _lean(middle, pose) < _MOST_LEAN:
        return Verdict("parts of the images do not line up in the best pose that was found")
    (rate, pixel), fall = max(zip(levels[:3], falls, strict=False), key=lambda pair: pair[1])
    distances = np.linalg.norm(motions.places(rivals) - motions.places(pose), axis=1)
    is_ambiguous = any(
        _is_as_good(rate, pose, rival) and _fall(rate, pixel, motions, rival) > _RIVAL_FALL * fall
        for rival in rivals[distances > levels[0][1]]
    )
    doubt = "the images match about as well in more than one pose" if is_ambiguous else None
    return Verdict(doubt, finest / least)


def is_sharp(levels: Levels, motions: Motions, pose: Floats) -> bool:
    """A quick sign of a true peak, which a smooth image may lack."""
    return any(_fall(rate, pixel, motions, pose) > _LEAST_FALL[len(pose) - 1] for rate, pixel in levels[-2:])


def _both_ways(steps: Floats) -> Floats:
    return np.vstack([0 * steps[0], steps, -steps])


def _kept_inside(levels: Levels, pose: Floats) -> Levels:
    """Without the points that a step takes out of the moving image, if enough are left. Their loss would be a fall."""
    rate, pixel = levels[0]
    shifted = pose @ translation(_both_ways(_STEP * pixel * np.eye(len(pose) - 1))[1:])
    inside = np.flatnonzero(np.isfinite(sum(rate.moving.values(rate.points, each) for each in shifted)))
    return [(each.at(inside), width) for each, width in levels] if 4 * inside.size > len(rate.values) else levels


def _edge_pixels(rate: Rater, pose: Floats) -> int:
    """How many pixels hold the samples on the fixed image's edges, in the image where they are fewer."""
    weights = np.square(rate.normals).sum(axis=0)
    points = rate.points[:, (weights > weights.mean() / 2) & np.isfinite(rate.moving.values(rate.points, pose))]
    keys = 2.0 ** (-17 * np.arange(len(points)))
    return min(np.unique(keys @ np.floor(places)).size for places in (points, applied(pose, points)))


def _fall(rate: Rater, pixel: float, motions: Motions, pose: Floats) -> float:
    """The least that the rating falls in a step. The directions include the one that crosses the fewest edges."""
    crossings = motions.along(rate.points, rate.normals)
    directions = np.linalg.eigh(crossings @ crossings.T)[1].T
    ratings = rate(pose @ motions.matrix(_both_ways(_STEP * pixel * directions)))
    return ratings[0] - ratings[1:].max()


def _lean(levels: Levels, pose: Floats) -> float:
    """The slopes of the parts' own ratings over their curvatures: 0 if each has its peak at the pose.

    A part that is flat, or that slides along a straight edge, adds to neither.
    """
    labels, rank = labelled(levels[0][0].points, _CUTS), len(pose) - 1
    parts = [part for label in range(1 << _CUTS) if (part := np.flatnonzero(labels == label)).size]
    shifted = [pose @ translation(_both_ways(_STEP * pixel * np.eye(rank))) for _, pixel in levels]
    ratings = np.array(
        [rate.at(part)(poses) for (rate, _), poses in zip(levels, shifted, strict=True) for part in parts]
    )
    here, ahead, behind = np.split(ratings, [1, 1 + rank], axis=1)
    return float(np.linalg.norm(ahead - behind) / (np.linalg.norm(np.maximum(2 * here - ahead - behind, 0)) + 1e-9))


def _is_as_good(rate: Rater, pose: Floats, rival: Floats) -> bool:
    """At the points that both take into the moving image."""
    values = rate.moving.values(rate.points, pose) + rate.moving.values(rate.points, rival)
    if not (shared := np.flatnonzero(values == values)).size:
        return True
    own, other = rate.at(shared)(np.array([pose, rival]))
    return other > _RIVAL_RATING * own
