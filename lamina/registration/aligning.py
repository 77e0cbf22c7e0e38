"""The course of a registration: search, climb the pyramid and check, and search more widely while the check fails."""

from typing import NamedTuple

import numpy as np

from lamina.registration.ascent import ascend
from lamina.registration.deforming import deform
from lamina.registration.metric import Part, SampledPart
from lamina.registration.motions import Floats, Motions, applied
from lamina.registration.outlines import interior_of
from lamina.registration.problem import Problem
from lamina.registration.rating import Rater
from lamina.registration.sampling import Samples, draw, labelled, thinned
from lamina.registration.search import NEARBY, Sweep, search
from lamina.registration.splines import Spline
from lamina.registration.verdict import Levels, Verdict, is_sharp, judge

_SAMPLES = 1 << 14  # on the two finest levels, and half as many on each one above
_LEAST_SAMPLES = 1 << 11
FLOOR = 0.3  # for `draw`
_CLEAR, _CLEAR_AFTER_A_MISS = 1.2, 1.4
_SAME_MATRIX, _SAME_SPLINE = 0.3, 1  # in pixels
TOLERANCE = 0.01  # in pixels of the level


class Alignment(NamedTuple):
    """`history` has the scores on each level, and `rating` compares the attempts of one registration."""

    pose: Floats
    spline: Spline | None
    history: list[list[float]]
    rating: float
    verdict: Verdict


def align(
    problem: Problem, model: str, starts: Floats, sweeps: list[Sweep], spline: Spline | None
) -> tuple[Problem, Alignment]:
    """With the problem that was solved. Where both images have an outline, what lies inside it has the last word."""
    found = _searched(problem, model, starts, sweeps, spline)
    fixed = interior_of(problem.fixed, problem.metric.kernels)
    if not (fixed and (moving := interior_of(problem.moving, problem.metric.kernels))):
        return problem, found
    inside = problem._replace(fixed=fixed, moving=moving)
    points = draw(fixed, _LEAST_SAMPLES, _LEAST_SAMPLES, FLOOR, problem.random, (moving, found.pose))
    is_sure = points.size and not found.verdict.doubt
    if is_sure and _holds(inside, model, found, points):
        return problem, found
    # An outline that moved is likely an object's, and may be all that two modalities have in common.
    has_moved = is_sure and not _is_unmoved(problem, model, found.pose)
    if not (inner := _searched(inside, model, starts, sweeps[:1] if has_moved else sweeps, spline)).verdict.doubt:
        return (problem, found) if is_sure and _agree(problem, found, inner, points) else (inside, inner)
    if is_sure and not has_moved:
        found = found._replace(verdict=Verdict("only the outline of the images matches, and not what lies inside it"))
    return problem, found


def _is_unmoved(problem: Problem, model: str, pose: Floats) -> bool:
    places = Motions(model, problem.fixed.corners / 2).places
    return np.linalg.norm(places(problem.unmoved) - places(pose), axis=1).min() < 2**problem.top


def _holds(problem: Problem, model: str, found: Alignment, points: Floats) -> bool:
    """Whether an alignment of the whole images is also on a peak of this problem."""
    levels, motions = _checked_levels(problem, points, found.spline), Motions(model, points)
    if not is_sharp(levels, motions, found.pose):
        return False
    cuts = problem.cuts_for(_LEAST_SAMPLES)
    samples = Samples(levels[0][0].points, problem.fixed[0].values(points), labelled(points, cuts), 1 << cuts)
    part = SampledPart(samples, problem.moving[0], problem.metric.kernels)
    pose = ascend(problem.metric, [part], part, motions, found.pose, 1, 5 * TOLERANCE).pose
    return _agree(problem, found, found._replace(pose=pose), points)


def _agree(problem: Problem, one: Alignment, other: Alignment, points: Floats) -> bool:
    first, second = (applied(each.pose, _displaced(problem, points, each.spline)) for each in (one, other))
    return np.linalg.norm(first - second, axis=0).mean() < (_SAME_SPLINE if one.spline else _SAME_MATRIX)


def _searched(problem: Problem, model: str, starts: Floats, sweeps: list[Sweep], spline: Spline | None) -> Alignment:
    """The best alignment of as many sweeps as it takes to be sure.

    A peak that is not clear may be a near miss in a repeating image. It will do if it is by a given start, if the first
    two sweeps both end on one, or if no wider sweep but the last finds a better.
    """
    attempts: list[Alignment] = []
    for count, sweep in enumerate(sweeps, 1):
        problem.report("searching more widely" if attempts else "searching")
        poses = search(problem.fixed, problem.moving, problem.top, model, starts, sweep, problem.random)
        attempts.append(_attempt(problem, model, poses[0], poses[1:], spline))
        if attempts[-1].verdict.clarity > (_CLEAR if count == 1 else _CLEAR_AFTER_A_MISS):
            return attempts[-1]
        best = max(attempts, key=lambda attempt: attempt.rating)
        is_repeated = count == 2 and all(attempt.verdict.clarity > 1 for attempt in attempts)
        if not best.verdict.doubt and (sweep is NEARBY or is_repeated or count == len(sweeps) - 1):
            return best
    return max(attempts, key=lambda attempt: attempt.rating)


def polish(problem: Problem, model: str, found: Alignment, whole: Part) -> Alignment:
    """Climbs on, with the metric of all the pixels."""
    problem.report("using every pixel")
    points = draw(problem.fixed, _LEAST_SAMPLES, _SAMPLES, FLOOR, problem.random, (problem.moving, found.pose))
    samples = Samples(points, problem.fixed[0].values(points), labelled(points, 0), 1)
    guide = SampledPart(samples, problem.moving[0], problem.metric.kernels)
    problem.metric.read([guide], found.pose)
    pose, scores, _ = ascend(problem.metric, [whole], guide, Motions(model, points), found.pose, 0.5, TOLERANCE)
    return found._replace(pose=pose, history=[*found.history, scores])


def _attempt(problem: Problem, model: str, pose: Floats, rivals: Floats, spline: Spline | None) -> Alignment:
    points = draw(problem.fixed, _SAMPLES, _SAMPLES, FLOOR, problem.random, (problem.moving, pose))
    if not points.size:
        return Alignment(
            pose, spline, [], -np.inf, Verdict("the images do not overlap in the best pose that was found")
        )
    motions, history, has_settled = Motions(model, thinned(points, _LEAST_SAMPLES)), list[list[float]](), False
    labels = labelled(points, cuts := problem.cuts_for(_SAMPLES))
    for number in range(max(problem.top - 1, 0), -1, -1):
        problem.report(f"level {number}")
        count = max(_SAMPLES >> max(number - 1, 0), _LEAST_SAMPLES)
        some, fewer = thinned(points, count), problem.cuts_for(count)
        samples = Samples(
            some, problem.fixed[number].values(some), thinned(labels, count) >> np.uint8(cuts - fewer), 1 << fewer
        )
        part, pixel = SampledPart(samples, problem.moving[number], problem.metric.kernels), 2.0**number
        pose, scores, has_settled = ascend(problem.metric, [part], part, motions, pose, pixel, TOLERANCE * pixel)
        history.append(scores)
        if spline and number <= problem.top - 2:
            break
    if spline:
        spline, more, has_settled = deform(problem, pose, spline)
        history, rivals = history + more, rivals[:0]

    problem.report("checking")
    levels = _checked_levels(problem, thinned(points, _LEAST_SAMPLES), spline)
    verdict = judge(levels, motions, pose, rivals)
    if not (has_settled or verdict.doubt):
        verdict = Verdict("the score was still rising when the optimizer ran out of steps")
    return Alignment(pose, spline, history, float(levels[-1][0](pose)), verdict)


def _displaced(problem: Problem, points: Floats, spline: Spline | None) -> Floats:
    if not spline:
        return points
    indices = applied(np.linalg.inv(problem.fixed_to_space), points)
    return applied(problem.fixed_to_space, indices + spline.at(indices.T).T).astype(np.float32, order="C")


def _checked_levels(problem: Problem, points: Floats, spline: Spline | None) -> Levels:
    places = _displaced(problem, points, spline)
    numbers = range(problem.top, -1, -1)[:4]
    return [(Rater.of(problem.fixed[n], problem.moving[n], points)._replace(points=places), 2.0**n) for n in numbers]
