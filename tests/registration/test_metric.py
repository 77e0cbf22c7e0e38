"""The metric's kernels against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import interpolate, ndimage, stats

from lamina.registration.kernels import Kernels
from lamina.registration.metric import BINS, Metric, SampledPart
from lamina.registration.motions import applied
from lamina.registration.pyramids import InMemory, Level, Pyramid
from lamina.registration.sampling import Samples, labelled
from tests.registration.pairs import IN_ONE_PROCESS, blobs, motion

pytestmark = IN_ONE_PROCESS
SHAPES = [(50, 60), (20, 24, 28)]


def setting(shape, count=5003):
    """Samples, a moving level and a pose that keeps them inside it."""
    image, rank = blobs(shape).astype(np.float32), len(shape)
    points = (np.random.default_rng(1).uniform(0.2, 0.75, (count, rank)) * shape).T.astype(np.float32, order="C")
    values = 1 - ndimage.map_coordinates(image, points, order=1)
    level = Level(InMemory(image, 0, 1, Kernels(rank, 2)), np.eye(rank + 1))
    return Samples(points, values, labelled(points, 2), 4), level, motion(shape, 3, 0.7)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_score_and_its_gradient(shape, normalized):
    samples, level, pose = setting(shape)
    window = interpolate.BSpline.basis_element(np.arange(-2, 3), extrapolate=False)

    def score(pose):
        moving = ndimage.map_coordinates(level.pixels.array.astype(float), applied(pose, samples.points), order=1)
        joint = np.zeros((4, BINS, BINS + 3))
        shares = np.nan_to_num(window(moving[:, None] * BINS + 1 - np.arange(BINS + 3)))
        np.add.at(joint, (samples.labels, np.minimum(samples.values * BINS, BINS - 1).astype(int)), shares)
        both, of_fixed, of_moving = (
            np.average(stats.entropy(part, axis=1), weights=joint.sum(axis=(1, 2)))
            for part in (joint.reshape(4, -1), joint.sum(axis=2), joint.sum(axis=1))
        )
        return (of_fixed + of_moving) / both if normalized else of_fixed + of_moving - both

    kernels = level.pixels.kernels
    found, gradient = Metric(kernels, normalized).read([SampledPart(samples, level, kernels)], pose)
    assert found == pytest.approx(score(pose), abs=1e-4)
    steps = 1e-6 * np.eye(pose.size).reshape(-1, *pose.shape)[: gradient.size]
    wanted = [(score(pose + step) - score(pose - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient.ravel(), wanted, atol=2e-3 * np.abs(wanted).max())


def test_parts_add_up_to_the_whole():
    samples, level, pose = setting(SHAPES[0], 70001)
    kernels, pose = level.pixels.kernels, pose @ motion(SHAPES[0], 30, 9)  # some now fall outside
    whole, *parts = (
        SampledPart(Samples(*(array[..., some] for array in samples[:3]), 4), level, kernels)
        for some in (np.s_[:], np.s_[:5], np.s_[5:1234], np.s_[1234:])
    )
    assert np.array_equal(whole.histogram(pose), sum(part.histogram(pose) for part in parts))
    (score, gradient), (same, summed) = (Metric(kernels, False).read(each, pose) for each in ([whole], parts))
    assert score == same
    np.testing.assert_allclose(summed, gradient, atol=1e-4 * np.abs(gradient).max())


def test_levels_are_means_of_known_pixels_in_their_true_places():
    z, y, x = np.indices((9, 33, 64), np.float32)
    ramp = 4 * z + y + x
    pyramid = Pyramid(InMemory(ramp, 0, 200, Kernels(3, 2)), np.diag([1.0, 1, 4, 1]))
    assert [pyramid[number].pixels.shape for number in range(4)] == [(9, 33, 64), (4, 16, 64), (4, 8, 64), (4, 4, 32)]
    level = pyramid[3]
    places = applied(np.linalg.inv(level.to_index), np.indices(level.pixels.shape).reshape(3, -1))
    middle = np.s_[10:-10]  # the ends are clamped
    np.testing.assert_allclose(level.pixels.array.ravel()[middle], ([4, 1, 0.25] @ places)[middle], atol=1e-4)
    holed = np.float32([[np.nan, 1, np.nan, np.nan], [0.5, 1e6, np.nan, np.nan]])
    np.testing.assert_array_equal(InMemory(holed, 0, 3, Kernels(2, 2)).shrunk((2, 2)).array, [[1.5, np.nan]])
