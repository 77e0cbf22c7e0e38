"""The metric of every pixel, across devices. Run as a script, this checks two OpenCL devices."""

import os
import subprocess
import sys

import numpy as np
import pytest

import lamina
from lamina.registration import slabs
from lamina.registration.inputs import pixels_of
from lamina.registration.kernels import Kernels
from lamina.registration.metric import Metric, SampledPart
from lamina.registration.motions import lattice
from lamina.registration.pyramids import Level
from lamina.registration.sampling import Samples
from lamina.registration.splitting import split
from tests.registration.pairs import IN_ONE_PROCESS, ROOT, blobs, error, motion, pair, photo

pytestmark = IN_ONE_PROCESS


def images(shape):
    fixed, moving = blobs(shape), blobs(np.add(shape, 3), seed=1)
    fixed[5:9, 5:9] = moving[shape[0] // 2] = np.nan
    return fixed, moving


def check_schemes(shape, devices):
    whole = lamina.SplitPair(*images(shape), regions=4)
    for scheme, halo in [("host", 0), ("host", 3), ("lists", 0), ("lists", 3)]:
        parted = lamina.SplitPair(*images(shape), devices, scheme=scheme, halo=halo, regions=4)
        for degrees in range(0, 181, 15):
            # With no shift, the quarter turns land on the slabs' very edges.
            matrix = motion(shape, degrees, degrees % 2 * 0.3)
            assert np.array_equal(parted.histogram(matrix), whole.histogram(matrix)), (scheme, halo, degrees)
            assert parted.bytes_moved or degrees < 30


@pytest.mark.parametrize(("shape", "count"), [((61, 61), 2), ((37, 90), 5), ((17, 20, 23), 3)])
def test_both_schemes_give_the_histogram_of_one_device(shape, count, monkeypatch):
    monkeypatch.setattr(slabs, "_CHUNK", 900)
    check_schemes(shape, ["cpu"] * count)


@pytest.mark.opencl
def test_two_opencl_devices_give_that_of_the_cpu():
    settings = os.environ | {"POCL_DEVICES": "pthread pthread"}
    subprocess.run([sys.executable, "-m", "tests.registration.test_devices"], cwd=ROOT, env=settings, check=True)


@pytest.mark.parametrize("scheme", slabs.SCHEMES)
@pytest.mark.parametrize("shape", [(61, 50), (17, 20, 23)])
def test_it_is_the_sampled_metric_with_a_sample_on_each_pixel(shape, scheme):
    kernels, matrix, identity = Kernels(len(shape), 2), motion(shape, 40, 0.4), np.eye(len(shape) + 1)
    fixed, moving = (pixels_of(image, "", False, kernels) for image in images(shape))
    points = lattice([np.arange(extent, dtype=np.float32) for extent in shape])
    values = np.clip((fixed.array.ravel() - fixed.low) / (fixed.high - fixed.low), 0, 1)
    samples = Samples(points, values, np.zeros(points.shape[1], np.uint8), 1)
    parts = [
        SampledPart(samples, Level(moving, identity), kernels),
        slabs.SlabsPart(split(fixed, moving, ["cpu", "cpu"], scheme, 0, 1), identity, identity),
    ]
    (score, gradient), (found, summed) = (Metric(kernels, False).read([part], matrix) for part in parts)
    assert found == pytest.approx(score, abs=1e-5)
    np.testing.assert_allclose(summed, gradient, atol=2e-3 * np.abs(gradient).max())


def test_bytes_are_counted_for_the_samples_that_leave_their_slab():
    image, down = blobs((41, 30)), motion((1, 1), shift=(5, 0))
    # The slabs meet at row 20. A message has four floats, and a sample reads four pixels.
    for scheme, halo, rows in [("host", 0, 5), ("lists", 0, 5), ("lists", 3, 2), ("host", 5, 0)]:
        parted = lamina.SplitPair(image, image, ["cpu", "cpu"], scheme=scheme, halo=halo)
        assert parted.histogram(down).sum() / 2**20 == pytest.approx(36 * 30, abs=0.01)
        assert parted.bytes_moved == rows * 30 * 16


def test_a_registration_is_refined_on_devices():
    truth = motion(photo().shape, 20, (3, 8))
    given = {"mask": np.indices(photo().shape)[0] > 20, "moving_spacing": 1.05}
    plain = lamina.register(*pair(photo(), truth), "similarity", **given)
    found = lamina.register(*pair(photo(), truth), "similarity", devices=["cpu", "cpu"], scheme="lists", **given)
    assert found.converged and error(found.matrix, truth, photo().shape) < 0.1
    assert found.history[:-1] == plain.history and found.history[-1][-1] > found.history[-1][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"devices": "cpu"}, "`devices` must be a list of 1 to 8 targets"),
        ({"devices": ["cpu"] * 9}, "`devices` must be a list"),
        ({"devices": ["cpu", "cuda"]}, "there is no device 'cuda'"),
        ({"scheme": "list"}, "did you mean `lists`"),
        ({"halo": -1}, "`halo` must be an integer"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(lamina.Error, match=message):
        lamina.SplitPair(np.eye(9), np.eye(9), **arguments)


def test_no_overlap_is_an_error():
    with pytest.raises(lamina.Error, match="do not overlap"):
        lamina.SplitPair(np.eye(9), np.eye(9)).score(motion((1, 1), shift=20))


if __name__ == "__main__":
    check_schemes((61, 61), ["opencl:0", "opencl:1"])
