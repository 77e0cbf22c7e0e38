import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

import lamina
from tests.registration.pairs import IN_ONE_PROCESS, bent, blobs, error, motion, noisy, pair, photo

pytestmark = IN_ONE_PROCESS
TRUTH = motion(photo().shape, 11, (14.3, -20.6))
FIXED, MOVING = pair(photo(), TRUTH)


def check(found, truth, within=0.3):
    assert found.converged and found.doubt is None
    assert error(found.matrix, truth, found.fixed_shape) < within


@pytest.mark.parametrize("metric", ["mi", "nmi"])
@pytest.mark.parametrize("shape", [photo().shape, (40, 44, 48)])
@pytest.mark.parametrize(
    ("transform", "degrees", "scale"),
    [("translation", 0, 1), ("rigid", 9, 1), ("similarity", -7, 1.08), ("affine", 6, [1.07, 0.94, 1.02])],
)
def test_each_model_is_recovered_and_kept_to(transform, degrees, scale, shape, metric):
    rank = len(shape)
    truth = motion(shape, degrees, 0.07 * np.array(shape) * [1, -1, 1][:rank], np.resize(scale, rank))
    found = lamina.register(*pair(photo() if rank == 2 else blobs(shape), truth), transform, metric=metric)
    check(found, truth)
    assert found.score == found.history[-1][-1] and (1 < found.score <= 2 or metric == "mi")
    assert all(scores == sorted(scores) for scores in found.history)
    stretches = np.linalg.svd(found.matrix[:-1, :-1], compute_uv=False)
    assert transform == "affine" or np.allclose(stretches, stretches[0] if transform == "similarity" else 1, atol=1e-7)
    assert transform != "translation" or np.allclose(found.matrix[:-1, :-1], np.eye(rank), atol=1e-12)


@pytest.mark.parametrize("degrees", [45, 100, 180, -130])
def test_the_search_finds_any_turn(degrees):
    truth = motion(photo().shape, degrees, (9, 12))
    check(lamina.register(*pair(photo(), truth)), truth)


def test_a_symmetric_outline_is_not_matched_the_wrong_way_round():
    image = np.zeros((200, 200))
    image[60:140, 35:165], image[110:140, 120:165] = 0.35, 0.6
    truth = motion(image.shape, 174, (12, -9))
    check(lamina.register(*pair(image, truth)), truth)


def fields_of_view(shift=0):
    y, x = np.indices(FIXED.shape) - np.reshape([100 + shift, 150], (2, 1, 1))
    return {
        "disc": np.hypot(y, x) < 90,
        "fan": (np.hypot(y + 90, x) < 180) & (abs(x) < 0.7 * (y + 90)),
        "frame": (abs(y) < 92) & (abs(x) < 142),
    }


@pytest.mark.parametrize("name", fields_of_view())
@pytest.mark.parametrize(("degrees", "shift", "drift"), [(3, (2, 2), 0), (0, (1, -1), 0), (2, (-5, 4), 4)])
def test_the_contents_win_over_a_field_of_view(name, degrees, shift, drift):
    truth = motion(FIXED.shape, degrees, shift)
    fixed, moving = pair(0.3 + 0.3 * photo(), truth)
    check(lamina.register(fixed * fields_of_view()[name], moving * fields_of_view(drift)[name]), truth)


def test_a_field_of_view_alone_is_no_match():
    fan = fields_of_view()["fan"]
    assert "only the outline" in lamina.register((FIXED + 1) * fan, (blobs(FIXED.shape) + 1) * fan).doubt


def test_a_crop_is_found_in_either_image():
    crop, box = motion((1, 1), shift=(30, 150)), np.s_[30:130, 150:270]
    check(lamina.register(FIXED[box], MOVING), TRUTH @ crop)
    check(lamina.register(MOVING, FIXED[box]), np.linalg.inv(TRUTH @ crop))


@pytest.mark.parametrize("image", [photo(), blobs((36, 40, 44))], ids=["2-D", "3-D"])
def test_a_smooth_deformation_is_recovered(image):
    fixed, moving, truth = bent(image, 5 if image.ndim == 2 else 2)
    found = lamina.register(fixed, moving, "bspline")
    places = found.locate(np.moveaxis(np.indices(image.shape), 0, -1))
    assert found.converged and np.linalg.norm(places - truth, axis=-1).mean() < 0.4
    wanted = ndimage.map_coordinates(moving, np.moveaxis(places, -1, 0), order=1, cval=np.nan)
    np.testing.assert_allclose(found.resample(moving)[wanted == wanted], wanted[wanted == wanted], atol=1e-3)


@pytest.mark.parametrize("role", [0, 1])
def test_missing_and_wild_values_are_ignored(role):
    images = [FIXED.copy(), MOVING.copy()]
    images[role][60:110, 100:170], images[role][150, 150], images[role][20, 30] = np.nan, 1e6, -np.inf
    check(lamina.register(*images), TRUTH)


def test_the_thread_count_changes_nothing_and_the_seed_little():
    one, two, four = (lamina.register(FIXED, MOVING, "affine", threads=threads).matrix for threads in (1, 2, 4))
    assert one.tolist() == two.tolist() == four.tolist()
    assert 0 < error(lamina.register(FIXED, MOVING, "affine", seed=1).matrix, one, FIXED.shape) < 0.1


def test_thick_slices():
    fixed = blobs((64, 40, 44))
    found = lamina.register(fixed, fixed[::4], moving_spacing=(4, 1, 1))
    check(found, np.diag([0.25, 1, 1, 1]), 0.05)
    check(lamina.register(fixed[::4], fixed, fixed_spacing=(4, 1, 1)), np.diag([4, 1, 1, 1]), 0.1)


def test_a_matrix_for_a_spacing_turns_and_mirrors():
    flipped = np.array([[0, 2e-6, 0], [-1e-6, 0, 0], [0, 0, 1]]) @ np.diag([1, -1, 1])
    found = lamina.register(FIXED, MOVING[::-2, ::-1].T, fixed_spacing=1e-6, moving_spacing=flipped)
    rows, columns = np.array(MOVING.shape) - 1
    check(found, np.array([[0, -1, columns], [-0.5, 0, rows / 2], [0, 0, 1]]) @ TRUTH)


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: np.uint8(250 * a.clip(0, 1)),
        lambda a: (30000 * a).astype(">i2"),
        lambda a: 1e12 + a.astype(float),
        lambda a: 1e-30 * a,
        lambda a: np.asfortranarray(a, np.float16),
        lambda a: np.ma.masked_greater(a, 0.98),
    ],
)
def test_any_type_range_and_layout(convert):
    check(lamina.register(convert(FIXED), convert(MOVING)), TRUTH)


def test_a_few_bright_spots_are_not_wild():
    spots = np.zeros((600, 600))
    spots[tuple(np.random.default_rng(0).integers(60, 540, (2, 14)))] = 1
    spots = ndimage.maximum_filter(spots, 4)
    found = lamina.register(spots, np.roll(spots, (7, -12), (0, 1)), "translation")
    check(found, motion(spots.shape, shift=(7, -12)))


def test_masks_choose_between_two_motions():
    other, right = motion(FIXED.shape, -4, (-5, 6)), np.indices(FIXED.shape)[1] >= 150
    moving = np.where(right, pair(photo(), other)[1], MOVING)
    check(lamina.register(FIXED, moving, mask=~right), TRUTH, 0.5)
    check(lamina.register(FIXED, moving, moving_mask=right), other, 0.5)


def test_a_periodic_image_is_ambiguous_unless_a_start_is_given():
    tiles = np.tile(blobs((24, 24), 2), (6, 6))
    fixed, moving = noisy(tiles), noisy(np.roll(tiles, (5, 7), (0, 1)), 1)
    assert "more than one pose" in lamina.register(fixed, moving).doubt
    found = lamina.register(fixed, moving, initial=motion(tiles.shape, 1, (27, 8)))
    check(found, motion(tiles.shape, shift=(29, 7)))
    check(lamina.register(fixed, moving, "affine", initial=found), found.matrix)


@pytest.mark.parametrize(
    ("fixed", "moving", "transform"),
    [
        (FIXED, blobs(FIXED.shape, 12), "affine"),
        (FIXED, MOVING[::-1], "rigid"),
        (FIXED, MOVING, "translation"),
        (*pair(photo(), motion(FIXED.shape, scale=1.08)), "rigid"),
        (blobs((64, 64), 0), blobs((64, 64), 0, 1), "similarity"),
        (blobs((64, 64), 5), blobs((64, 64), 5, 1), "bspline"),
        (blobs((20, 20, 20)), blobs((20, 20, 20), seed=1), "translation"),
        (*pair(np.tile(blobs((1, 96)), (96, 1)), motion((96, 96), 0, (5, 3))), "translation"),
        (blobs((16, 90)), blobs((5, 7), 2, 1), "translation"),
        (np.pad([[1]], 20), np.pad([[1]], 20), "affine"),
    ],
    ids=[
        "unrelated",
        "mirrored",
        "turned",
        "scaled",
        "noise",
        "unrelated and bent",
        "volumes",
        "stripes",
        "tiny",
        "dot",
    ],
)
def test_a_failure_says_so(fixed, moving, transform):
    found = lamina.register(fixed, moving, transform)
    assert not found.converged and found.doubt


def test_resampling_keeps_types_and_channels():
    found = lamina.register(FIXED[:150], MOVING)
    for order, interpolation in enumerate(["nearest", "linear"]):
        wanted = ndimage.affine_transform(MOVING, found.matrix, output_shape=(150, 300), order=order, cval=np.nan)
        made = found.resample(np.dstack([MOVING, -MOVING]), interpolation, fill=7)
        assert made.dtype == np.float32 and made.shape == (150, 300, 2) and (made == 7).any()
        assert np.mean(np.abs(made[..., 1] + wanted)[wanted == wanted] > 1e-3) < 1e-3  # ties may round either way
    labels = 2**60 + np.arange(MOVING.size).reshape(MOVING.shape)
    assert np.isin(found.resample(labels, "nearest", fill=2**60), labels).all()
    with pytest.raises(lamina.Error, match=r"has the shape \(150, 300\), and the moving image had \(200, 300\)"):
        found.resample(FIXED[:150])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fixed": np.ones((30, 30))}, "the fixed image is constant, so there is nothing to match"),
        ({"moving": np.zeros((300, 300), np.uint8)}, "the moving image is constant"),
        ({"moving": np.full((30, 30), np.nan)}, "the moving image has no finite value"),
        ({"fixed": np.eye(40), "mask": np.eye(40)}, "the fixed image is constant inside its mask"),
        ({"initial": motion((1, 1), shift=900)}, "the images do not overlap"),
        ({"mask": np.zeros(FIXED.shape)}, "mask is empty"),
        ({"moving_mask": np.ones((3, 3))}, r"its mask has \(3, 3\)"),
        ({"fixed": np.ones((30, 30, 3))}, "as if its last axis held channels"),
        ({"fixed": blobs((9, 9, 9))}, "the fixed image has 3 axes, and the moving image has 2"),
        ({"fixed": np.ones((0, 9))}, "each axis needs 4 pixels"),
        ({"fixed": np.ones(9)}, "must have 2 or 3 axes"),
        ({"fixed": "brain.nii"}, "must be an array of real numbers, found str"),
        ({"moving": MOVING * 1j}, "found an array of complex64"),
        ({"transform": "ridgid"}, "did you mean `rigid`"),
        ({"metric": None}, "there is no metric None"),
        ({"fixed_spacing": (1, 0)}, "`fixed_spacing` must be a positive number"),
        ({"moving_spacing": (1, np.nan)}, "`moving_spacing` must be finite"),
        ({"moving_spacing": 1e-3}, "check the spacings"),
        ({"initial": np.eye(4)}, "`initial` must be a 3x3 matrix"),
        ({"initial": np.diag([1, 0, 1])}, "`initial` flattens the image"),
        ({"grid_spacing": 20}, "is for the `bspline` transform"),
        ({"transform": "bspline", "grid_spacing": 0.1}, "`grid_spacing` is too small"),
        ({"regions": 0}, "`regions` must be an integer from 1 to 64"),
        ({"seed": -1}, "`seed` must be an integer"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(lamina.Error, match=message):
        lamina.register(**{"fixed": FIXED, "moving": MOVING} | arguments)


def test_only_splines_need_scipy(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.optimize", None)
    with pytest.raises(lamina.Error, match=r"(?s)needs the `scipy` package.*`registration` extra"):
        lamina.register(FIXED, MOVING, "bspline")
    script = "import lamina, sys; assert 'lamina.registration' not in sys.modules; lamina.register"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'scipy' not in sys.modules"], check=True)
