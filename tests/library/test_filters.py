"""The standard library against OpenCV, through the benchmark's cases, and against SciPy."""

import doctest
import importlib
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import lamina

ROOT = Path(__file__).parents[2]
FILES = sorted((ROOT / "lamina" / "library").glob("*.lam"))
PIPELINES = {name for file in FILES for name in re.findall(r"^pipeline (\w+)", file.read_text(), re.MULTILINE)}
SIZES = [(1, 1), (1, 7), (2, 3), (9, 1), (21, 75)]


def std(name, **options):
    return lamina.compile('import "std/filters.lam"', entry=name, **options)


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


@pytest.fixture
def cases(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("library_cases")


@pytest.mark.peers
@pytest.mark.parametrize("group", ["conversions", "geometry", "smoothing", "morphology", "gradients", "measures"])
def test_agrees_with_opencv(cases, group):
    """On the `reference` target, since compiling every case takes a minute. The benchmark checks each one compiled."""
    for case in getattr(cases, group)():
        program = case.compile(case.arguments(noise(4, 4, 3)), target="reference")
        for size in SIZES:
            arguments = case.arguments(noise(*size, 3))
            assert case.agree(program(*arguments), case.opencv(*arguments, None)), (case.name, size)


@pytest.mark.peers
def test_the_benchmark_has_every_filter(cases):
    parts = {"affine_maps", "perspective_maps", "gaussian_kernel"}
    assert {case.pipeline for case in cases.FILTERS} == PIPELINES - parts


def test_the_manual_lists_every_filter_and_its_examples_hold():
    page = (ROOT / "docs" / "library.md").read_text()
    assert {name.removesuffix("_colour") for name in PIPELINES} <= set(re.findall(r"`(\w+)", page))
    (text,), (shown,) = (re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("lam", "pycon"))
    names = {"np": np, "lamina": lamina, "outlines": lamina.compile(text)}
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(shown, names, "", None, 0))
    assert attempted and not failed


def window_mean(img, radius):
    return np.floor(ndimage.uniform_filter(img.astype(float), 2 * radius + 1, mode="mirror") + 0.5)


def zoomed(img, height, width):
    factors = np.divide([height, width], img.shape)
    return ndimage.zoom(img.astype(float), factors, order=1, mode="nearest", grid_mode=True)


@pytest.mark.parametrize(
    ("name", "dtype", "arguments", "oracle", "atol"),
    [
        ("box", np.uint8, (9,), window_mean, 0),
        ("box", np.int16, (2,), window_mean, 0),
        ("dilate", np.uint8, (6,), lambda img, r: ndimage.maximum_filter(img, 2 * r + 1, mode="nearest"), 0),
        ("median5", np.uint16, (), lambda img: ndimage.median_filter(img, 5, mode="nearest"), 0),
        (
            "gaussian",
            np.float64,
            (2.0,),
            lambda img, s: ndimage.gaussian_filter(img, s, mode="mirror", truncate=3),
            1e-3,
        ),
        ("resize_linear", np.uint8, (13, 101), zoomed, 0.51),
        ("integral", np.uint8, (), lambda img: np.pad(img, (1, 0)).cumsum(0).cumsum(1), 0),
    ],
)
def test_compiled_filter_agrees_with_scipy(name, dtype, arguments, oracle, atol):
    program = std(name)
    for size in [*SIZES, (70, 131)]:
        img = noise(*size).astype(dtype) - 100 * (dtype is np.int16)
        np.testing.assert_allclose(program(img, *arguments), oracle(img, *arguments), atol=atol, err_msg=str(size))


@pytest.mark.parametrize("name", ["resize_cubic", "resize_area"])
def test_compiled_resize_agrees_with_the_reference(name):
    img = noise(21, 75)
    for size in [(1, 1), (8, 31), (30, 140)]:
        np.testing.assert_allclose(std(name)(img, *size), std(name, target="reference")(img, *size), atol=1)


def test_an_integral_that_does_not_fit_is_an_error():
    integral, white = std("integral"), np.full((2900, 2900), 255, np.uint8)
    assert integral(white)[-1, -1] == 255 * white.size
    with pytest.raises(lamina.Error, match="use `integral_float`"):
        integral(np.pad(white, 2, "edge"))


def test_std_is_the_library_from_any_folder(tmp_path, monkeypatch):
    (tmp_path / "std").mkdir()
    (tmp_path / "std" / "sums.lam").write_text("pipeline mean(img: u8[H, W]) -> (out: f64) { out = -1 }")
    monkeypatch.chdir(tmp_path)
    img = np.uint8([[1, 2]])
    assert lamina.compile('import "std/sums.lam"', entry="mean", target="reference")(img) == 1.5
    assert lamina.compile('import "./std/sums.lam"', entry="mean", target="reference")(img) == -1
    with pytest.raises(lamina.Error, match=r"(?s)library has no `std/filter.lam`.*did you mean `std/filters.lam`"):
        lamina.compile('import "std/filter.lam"')
