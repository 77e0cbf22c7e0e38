"""Takes an alignment of two large images' copies down to their own pixels, with patches around some spots."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from lamina.registration.aligning import FLOOR, TOLERANCE, Alignment
from lamina.registration.ascent import ascend
from lamina.registration.deforming import WAVE, Bender, finest_level
from lamina.registration.large import LargeImage
from lamina.registration.metric import SampledPart
from lamina.registration.motions import Floats, Motions, applied
from lamina.registration.pooling import Integers
from lamina.registration.problem import Problem
from lamina.registration.pyramids import Level
from lamina.registration.sampling import Samples, draw, labelled
from lamina.registration.verdict import Verdict

_FINER = 5  # the most by which a level's pixels are narrower than the last one's
_MARGIN = 4  # of a patch, in the level's pixels
_ROUNDS = 3  # of reading a level's patches, if the samples keep moving towards their edges
_SPOTS, _SAMPLES_PER_SPOT = 1024, 32
_SIDE = {2: 12, 3: 5}  # of a spot, in the level's pixels
_SPOTS_PER_CELL, _MOST_SPOTS = {2: 16, 3: 8}, 1 << 13  # for a spline
_LINES = {2: 5, 3: 3}  # of a spline's samples, through each spot along each axis

_Reader = Callable[[Floats, Floats, Integers], tuple[Level, Level] | None]
"""Both images around some fixed points and the moving ones that match them, given each one's spot."""
_Step = tuple[Alignment, float] | None
"""With how far it moved the samples, as a root mean square."""


def refine(problem: Problem, model: str, found: Alignment, images: Sequence[LargeImage], finest: float) -> Alignment:
    """Down to pixels `finest` wide, or to the last level whose patches are not blank."""

    def read(pixel: float, points: Floats, places: Floats, spots: Integers) -> tuple[Level, Level] | None:
        problem.report(f"reading patches at 1:{pixel / finest:.0f}")
        fixed = images[0].around(points, spots, problem.fixed_to_space, pixel, 0)
        moving = fixed and images[1].around(places, spots, problem.moving_to_space, pixel, _MARGIN)
        return (fixed, moving) if fixed and moving else None

    reached = 2.0 ** finest_level(problem, found.spline) if found.spline else 1
    levels = math.ceil(math.log(reached / finest, _FINER) - 1e-9)
    for pixel in np.geomspace(reached, finest, levels + 1)[1:].tolist():
        trial, reader = found, functools.partial(read, pixel)
        for _ in range(_ROUNDS):
            step = (
                _bent(problem, trial, reader, pixel) if found.spline else _moved(problem, model, trial, reader, pixel)
            )
            if not step:
                return found
            trial, distance = step
            if distance < _MARGIN / 2 * pixel:
                break
        else:
            return found._replace(verdict=Verdict(f"the pose does not settle at 1:{pixel / finest:.0f} of full size"))
        found = trial
    return found


def _moved(problem: Problem, model: str, found: Alignment, read: _Reader, pixel: float) -> _Step:
    middles = draw(problem.fixed, _SPOTS, 16 * _SPOTS, FLOOR, problem.random, (problem.moving, found.pose))
    spots: Integers = np.arange(len(middles[0])).repeat(_SAMPLES_PER_SPOT)
    offsets = problem.random.uniform(-0.5, 0.5, (len(middles), len(spots))) * (_SIDE[len(middles)] * pixel)
    points = (middles[:, spots] + offsets).astype(np.float32, order="C")
    if not (spots.size and (levels := read(points, applied(found.pose, points), spots))):
        return None
    cuts = problem.cuts_for(len(spots))
    samples = Samples(points, levels[0].values(points), labelled(middles, cuts)[spots], 1 << cuts)
    part, motions = SampledPart(samples, levels[1], problem.metric.kernels), Motions(model, points)
    pose, scores, _ = ascend(problem.metric, [part], part, motions, found.pose, pixel, TOLERANCE * pixel)
    distance = float(np.linalg.norm(motions.places(pose) - motions.places(found.pose)))
    return found._replace(pose=pose, history=[*found.history, scores]), distance


def _bent(problem: Problem, found: Alignment, read: _Reader, pixel: float) -> _Step:
    """The spots lie on a lattice. Only what is added to the spline is penalized for bending."""
    assert found.spline
    bender, rank = Bender(problem, found.pose, found.spline), len(found.pose) - 1
    middles = bender.lines(min(_SPOTS_PER_CELL[rank] * bender.cells, _MOST_SPOTS))
    counts, each = [*map(len, middles)], _LINES[rank]
    offsets = (problem.random.uniform(-0.5, 0.5, each * count) * (_SIDE[rank] * pixel) for count in counts)
    lines: list[Floats] = [line.repeat(each) + offset for line, offset in zip(middles, offsets, strict=True)]
    spots = np.arange(math.prod(counts)).reshape(counts)
    for axis in range(rank):
        spots = spots.repeat(each, axis)
    if not (levels := read(*bender.matches(lines), spots.ravel())):
        return None
    weights, scores, _ = bender.climb(lines, *levels, pixel, np.zeros(found.spline.coefficients.shape), WAVE)
    return found._replace(spline=bender.bent(weights), history=[*found.history, scores]), float(np.linalg.norm(weights))
