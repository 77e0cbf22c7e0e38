"""Finds a pose that is near enough to climb from: rates a grid of them on small images, and improves the best."""

import functools
import math
from typing import NamedTuple

import numpy as np

from lamina.registration.motions import Floats, Motions, applied, homogeneous, lattice, rotation, translation
from lamina.registration.pyramids import Pyramid
from lamina.registration.rating import Rater
from lamina.registration.sampling import draw, thinned

_PIXELS = {2: 2400, 3: 20000}  # the most that the smaller image has on the level where the search starts
_STEPS = ((1, 1, 0.5), (1, 0.5), (0.5,))  # in pixels, by which poses are improved on each level
_FLOOR = 1  # for `draw`. Edges alone mislead here, as their blurred pixels mix the values on both sides
_GRID_EDGES = 0.4  # edges agree only near the right pose, so they count for less on a grid
_APART = 2  # poses that are fewer pixels apart are on one peak
_RIVAL_SHARE = 0.7  # of the best rating


class Sweep(NamedTuple):
    """A grid of at most `poses` poses, of which the `kept` best are improved.

    It spans turns up to `angle` degrees and scales within a factor `scale`. Its shifts reach a share `reach` of the
    smaller image, and if it `roams`, across all of the larger.
    """

    angle: float
    reach: float
    poses: int
    kept: int
    scale: float = 1
    roams: bool = False
    samples: int = 512  # on the first level, and twice as many on each finer one


NEARBY = Sweep(0, 0, 1, 1, samples=1024)
SWEEPS = {
    2: [
        Sweep(30, 0.25, 2000, 12, samples=1024),
        Sweep(30, 0.3, 6000, 32, samples=1024),
        Sweep(180, 0.35, 25_000, 48),
        Sweep(20, 0.55, 50_000, 96, 1.15, roams=True),
        Sweep(180, 0.35, 200_000, 192, 2, roams=True),
    ],
    3: [
        Sweep(25, 0.17, 1500, 6),
        Sweep(45, 0.3, 25_000, 24),
        Sweep(15, 0.45, 40_000, 32, 1.3, roams=True),
        Sweep(180, 0.2, 150_000, 96),
    ],
}
"""For each rank, in the order in which they are tried."""


def first_level(fixed: Pyramid, moving: Pyramid) -> int:
    return min(image.first_within(_PIXELS[len(image.shape)]) for image in (fixed, moving))


def search(
    fixed: Pyramid, moving: Pyramid, top: int, model: str, starts: Floats, sweep: Sweep, random: np.random.Generator
) -> Floats:
    """The best pose from level `top` down, then any that are nearly as good. The starts differ only by shifts."""
    if 2 * moving[top].size < fixed[top].size:  # most of the larger image's samples would miss the smaller
        return np.linalg.inv(search(moving, fixed, top, model, np.linalg.inv(starts), sweep, random))
    points = draw(fixed, sweep.samples << len(_STEPS) - 1, 1 << 12, _FLOOR, random)
    if not points.size:
        return starts[:1]
    motions, poses, ratings = Motions(model, points), starts, np.zeros(len(starts))
    twins = starts[:0]
    for depth, steps in enumerate(_STEPS):
        number = max(top - depth, 0)
        rate, pixel = Rater.of(fixed[number], moving[number], thinned(points, sweep.samples << depth)), 2.0**number
        if not depth and sweep is not NEARBY:
            poses = _grid(fixed, moving, model, starts, sweep, motions, pixel)
            ratings = rate(poses, _GRID_EDGES)
        best = _best_apart(poses, ratings, max(sweep.kept >> depth, 2), motions, _APART * pixel)
        poses = np.concatenate([poses[best], twins])
        for step in steps:
            poses, ratings = _improved(poses, rate, motions, step * pixel)
        has_twins = not depth and sweep.angle and model != "translation"
        twins = _twins(poses[ratings.argmax()], rate, pixel) if has_twins else twins[:0]
    peaks = _best_apart(poses, ratings, 3, motions, _APART * 2.0**top)
    return poses[[peak for peak in peaks if peak == peaks[0] or ratings[peak] > _RIVAL_SHARE * ratings[peaks[0]]]]


def _grid(
    fixed: Pyramid, moving: Pyramid, model: str, starts: Floats, sweep: Sweep, motions: Motions, pixel: float
) -> Floats:
    """The finest that the sweep can afford."""
    rank = len(fixed.shape)
    own, other = np.ptp(applied(starts[0], fixed.corners), axis=1), np.ptp(moving.corners, axis=1)
    reach = sweep.reach * np.minimum(own, other) + sweep.roams * np.abs(own - other) / 2
    angle = math.radians(sweep.angle) if model != "translation" else 0
    scale = math.log(sweep.scale) if model in ("similarity", "affine") else 0
    arm = motions.radius * math.sqrt(2 / rank)  # how far the points are from an axis
    spans = [*reach.tolist(), *[angle * arm] * (2 * rank - 3), scale * motions.radius]

    step, in_ball = pixel, 0.5 if rank == 3 and angle else 1
    while len(starts) * in_ball * math.prod(2 * round(span / step) + 1 for span in spans) > sweep.poses:
        step *= 1.1
    lines = [np.arange(-round(span / step), round(span / step) + 1) * step for span in spans]
    turns = rotation(_within_ball(lattice(lines[rank:-1]).T) / arm)[:, :rank, :rank]
    linear = starts[0, :rank, :rank] @ (np.exp(lines[-1] / motions.radius)[:, None, None, None] * turns)
    linear = linear.reshape(-1, 1, rank, rank)
    # The samples' middle is the pivot, and it lands near to where a start takes it.
    pivots = applied(starts, motions.centre[:, None]).transpose(0, 2, 1) + lattice(lines[:rank]).T
    return homogeneous(linear, pivots.reshape(-1, rank) - linear @ motions.centre).reshape(-1, rank + 1, rank + 1)


def _twins(pose: Floats, rate: Rater, pixel: float) -> Floats:
    """The best pose after each turn about the edges' main axes: a symmetric outline also fits the wrong way round."""
    rank, weights = len(rate.points), np.square(rate.normals).sum(axis=0).astype(float) ** 2 + 1e-100
    centre = rate.points @ weights / weights.sum()
    offsets = rate.points - centre[:, None]
    frame = homogeneous(np.linalg.eigh(offsets * weights @ offsets.T)[1] * pixel, centre)
    turned = pose @ frame @ _turns(rank) @ np.linalg.inv(frame)
    return turned[np.arange(len(turned)), rate(turned, _GRID_EDGES).argmax(axis=1)]


@functools.cache
def _turns(rank: int) -> Floats:
    """Quarter turns in 2-D and half turns in 3-D, each with shifts of a few pixels."""
    turns = rotation(np.radians([[90], [180], [-90]] if rank == 2 else 180 * np.eye(3)))
    shifts = np.linspace(-7, 7, 9) if rank == 2 else np.linspace(-3, 3, 4)
    return turns[:, None] @ translation(lattice([shifts] * rank).T)


def _within_ball(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1)
    return vectors[lengths <= 1.15 * np.abs(vectors).max()]


def _best_apart(poses: Floats, ratings: Floats, count: int, motions: Motions, distance: float) -> list[int]:
    """The indices of at most `count` poses, best first, none of them within that distance of a better one."""
    order = np.argsort(-ratings, kind="stable")[: 16 * count]
    places, is_open = motions.places(poses[order]), np.ones(len(order), bool)
    chosen: list[int] = []
    while len(chosen) < count and is_open[best := is_open.argmax()]:
        chosen.append(order[best])
        is_open &= np.square(places - places[best]).sum(axis=1) > distance**2
    return chosen


def _improved(poses: Floats, rate: Rater, motions: Motions, step: float) -> tuple[Floats, Floats]:
    """Tries a step each way in each direction, and the top of a parabola through those; with the new ratings."""
    axes = np.eye(len(motions)) * step
    tried = poses[:, None] @ motions.matrix(np.vstack([0 * axes[0], axes, -axes]))
    ratings = rate(tried)
    here, ahead, behind = ratings[:, :1], ratings[:, 1 : len(axes) + 1], ratings[:, len(axes) + 1 :]
    bend = np.maximum(2 * here - ahead - behind, np.abs(ahead - behind) / 2 + 1e-9)
    tops = poses[:, None] @ motions.matrix(((ahead - behind) / (2 * bend) * step)[:, None] * [[0.5], [1]])
    tried, ratings = np.concatenate([tried, tops], axis=1), np.hstack([ratings, rate(tops)])
    best = np.arange(len(poses)), ratings.argmax(axis=1)
    return tried[best], ratings[best]
