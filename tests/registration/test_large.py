"""Images in chunks. The copies in memory are made tiny here, so that small images take the way of huge ones."""

import functools
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from PIL import Image

import lamina
from lamina.chunks import layers
from lamina.registration import pooling, refining, resampling
from lamina.registration.motions import translation
from lamina.tools.registering import formats
from tests.registration.pairs import IN_ONE_PROCESS, bent, blobs, error, motion, pair
from tests.registration.test_command import printed_matrix

pytestmark = IN_ONE_PROCESS
SHAPE = (700, 800)
TRUTH = motion(SHAPE, 9, (31, -24))


@pytest.fixture(autouse=True)
def _little_memory(monkeypatch):
    monkeypatch.setattr(pooling, "MOST_PIXELS", 1 << 13)
    monkeypatch.setattr(resampling, "CHUNK_BYTES", 1 << 18)


@functools.cache
def texture():
    return (blobs(SHAPE, 2) + blobs(SHAPE, 6, 1) + blobs(SHAPE, 20, 2)) / 3


@functools.cache
def images():
    return tuple(image.astype(np.float32) for image in pair(texture(), TRUTH))


def stored(array):
    return zarr.create_array({}, data=array, chunks=(100,) * array.ndim, compressors=None)


@pytest.mark.parametrize(("shape", "steps"), [((23, 31), (3, 4)), ((9, 14, 11), (1, 3, 2))])
def test_means_do_not_depend_on_the_chunks(shape, steps):
    image = np.random.default_rng(0).random(shape, np.float32)
    image[image < 0.02], counts = np.inf, np.array(shape) // steps
    known = np.where(image < np.inf, image.clip(0.2, 0.9), np.nan)[tuple(map(slice, counts * steps))]
    wanted = np.nanmean(known.reshape(np.c_[counts, steps].ravel()), tuple(range(1, 2 * len(shape), 2)))
    source, corner = layers.Source(da.from_array(image, 5)), np.full((1, len(shape)), -1)
    (found,), _ = pooling.means(source, pooling.Pool(steps, 0.2, 0.9), corner, counts + 2)
    np.testing.assert_allclose(found, np.pad(wanted, 1, constant_values=np.nan), rtol=1e-6)


def test_the_result_is_exact_to_the_full_resolution_despite_wild_and_missing_values():
    fixed, moving = images()
    spoiled = np.where(np.random.default_rng(0).random(SHAPE) < 5e-4, np.float32(1e6), moving)
    spoiled[:150, :100] = np.nan
    found = lamina.register(da.from_array(fixed, ((170, 0, 300, 230), 230)), stored(spoiled), "affine")
    assert found.converged and error(found.matrix, TRUTH, SHAPE) < 0.1  # a copy's pixel is 9 wide

    lazy = found.resample(da.from_array(np.dstack([moving, -moving]), (333, 211, 1)), fill=7)
    assert isinstance(lazy, da.Array) and min(lazy.numblocks[:2]) > 2
    np.testing.assert_allclose(lazy.compute(), found.resample(np.dstack([moving, -moving]), fill=7), atol=1e-3)


def test_a_spline_is_refined_and_resamples_lazily():
    fixed, moving, truth = bent(texture(), 14)
    found = lamina.register(stored(fixed), da.from_array(moving, 300), "bspline")
    inner = np.s_[20:-20:9, 20:-20:9]
    places = found.locate(np.moveaxis(np.indices(SHAPE), 0, -1)[inner])
    assert found.converged and np.linalg.norm(places - truth[inner], axis=-1).mean() < 0.3
    np.testing.assert_allclose(found.resample(stored(moving)).compute(), found.resample(moving), atol=1e-3)


def test_a_mask_or_a_start_narrows_what_is_copied():
    (fixed, moving), mask = images(), np.zeros(SHAPE, bool)
    mask[150:550, 200:650] = True
    found = lamina.register(da.from_array(np.where(mask, fixed, moving), 256), moving, mask=stored(mask))
    assert found.converged and error(found.matrix, TRUTH, SHAPE) < 0.1
    small, truth = fixed[300:360, 400:470], TRUTH @ translation(np.array([300, 400]))
    found = lamina.register(small, stored(moving), initial=truth @ translation(np.array([3, -4])))
    assert found.converged and error(found.matrix, truth, small.shape) < 0.1
    with pytest.raises(lamina.Error, match="fixed image is too small to be found in a reduced copy"):
        lamina.register(small[:20, :20], stored(moving))


def test_what_cannot_be_matched_says_so():
    with pytest.raises(lamina.Error, match="the moving image is constant"):
        lamina.register(images()[0], da.ones(SHAPE, "f4", chunks=300))
    assert not lamina.register(images()[0], da.from_array(images()[1][::-1], 300), "translation").converged


def test_a_pose_that_keeps_moving_on_the_finer_levels_is_in_doubt(monkeypatch):
    monkeypatch.setattr(refining, "_MARGIN", 0)  # so that no step is short enough
    assert "does not settle" in lamina.register(*map(stored, images())).doubt


def test_the_command_never_reads_an_image_whole(command, monkeypatch):
    (fixed, moving), sizes, read = images(), [], zarr.Array.__getitem__
    axes = [{"name": name} for name in "tcyx"]
    attributes = {"ome": {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}]}}
    group = zarr.create_group("moving.ome.zarr", attributes=attributes)
    group.create_array("0", data=np.stack([moving, 2 * moving])[None], chunks=(1, 1, 100, 100), compressors=None)
    zarr.create_array("fixed.zarr", data=fixed, chunks=(100, 100), compressors=None)
    with monkeypatch.context() as patch:
        patch.setattr("lamina.chunks.stores.CHUNK_BYTES", 1 << 18)
        patch.setattr(zarr.Array, "__getitem__", lambda *given: sizes.append((found := read(*given)).size) or found)
        text = command("register fixed.zarr moving.ome.zarr -o out.ome.zarr --overlay check.png --scheduler local")
    assert error(printed_matrix(text), TRUTH, SHAPE) < 0.1 and max(sizes) < fixed.size / 4
    written, inner = formats.read("out.ome.zarr").array, np.s_[200:500, 200:600]
    assert np.abs(written[inner] - np.sin(1.3 * np.pi * texture()[inner][..., None]) ** 2 * [1, 2]).mean() < 0.02
    assert Image.open("check.png").width > 1000 and len([*Path().iterdir()]) == 4
