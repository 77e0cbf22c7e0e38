"""The camera's pipeline in examples/streams, against SciPy."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

import lamina

EXAMPLE = Path(__file__).parents[3] / "examples" / "streams" / "camera.py"


def places_on_curve(raw, matrix, points, weights, affine, curve):
    """Before they are rounded."""
    scaled, (y, x) = np.clip((raw - 64.0) / 959, 0, 1), np.indices(raw.shape)
    tent, cross = np.outer([1, 2, 1], [1, 2, 1]) / 4, np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    planes = [
        ndimage.convolve(scaled * (y % 2 + x % 2 == channel), kernel, mode="mirror")
        for channel, kernel in enumerate([tent, cross, tent])
    ]
    colours = np.stack([ndimage.median_filter(plane, 3, mode="nearest").ravel() for plane in planes], 1) @ matrix.T
    mapped = cdist(colours, points) @ weights + colours @ affine[:3] + affine[3]
    return np.clip(mapped * (len(curve) - 1), 0, len(curve) - 1).reshape(*raw.shape, 3)


@pytest.mark.parametrize("device", ["cpu#1", pytest.param("opencl", marks=pytest.mark.opencl)])
def test_the_stream_matches_scipy(device):
    example = runpy.run_path(str(EXAMPLE))
    profile, sensor = example["profile"](), example["sensor"]
    camera = lamina.load(EXAMPLE.with_suffix(".lam"), mapping={"balanced": device, "in_gamut": device})
    pictures = [*camera.stream(sensor(6, 38, 70), overlap=True, **profile)]
    for picture, raw in zip(pictures, sensor(6, 38, 70), strict=True):
        places = places_on_curve(raw, **profile)
        least, greatest = (profile["curve"][np.round(places + error).astype(int)] for error in (-0.02, 0.02))
        assert ((least <= picture) & (picture <= greatest)).all() and picture.std() > 20
