"""The evaluator against NumPy, SciPy and plain loops. `tests/programs` holds it to the language's rules as well."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal

import lamina
from tests.programs.support import example_arguments, reference_outputs

MODES = {"clamp": "nearest", "mirror": "mirror", "reflect": "reflect", "wrap": "grid-wrap", "constant(0)": "constant"}
SIZE = (23, 41)


def run(text, *arguments, **options):
    return lamina.compile(text, target="reference", **options)(*arguments)


def noise(*shape, high=256):
    return np.random.default_rng(0).integers(0, high, shape).astype(np.int32)


def example(name):
    return *example_arguments(name, *SIZE).values(), *reference_outputs(name, *SIZE)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (9, 14)])
@pytest.mark.parametrize("border", MODES)
def test_window_filters_match_scipy(border, shape):
    img, weights, mode = noise(*shape), noise(5, 7, high=9), MODES[border]
    window = "for i in range(-2, 3) for j in range(-3, 4)"
    outputs = "sums: i32[H, W], lows: i32[H, W], highs: i32[H, W], middles: i32[H, W]"
    text = f"""pipeline p(img: i32[H, W] border {border}, w: i32[5, 7]) -> ({outputs}) {{
      sums[y, x] = sum(w[i + 2, j + 3] * img[y + i, x + j] {window})
      lows[y, x] = min(img[y + i, x + j] {window})
      highs[y, x] = max(img[y + i, x + j] {window} if w[i + 2, j + 3] > 4)
      middles[y, x] = median(img[y + i, x + j] for i in range(-1, 1) for j in range(-2, 2))
    }}"""
    sums, lows, highs, middles = run(text, img, weights)
    assert_array_equal(sums, ndimage.correlate(img, weights, mode=mode))
    assert_array_equal(lows, ndimage.minimum_filter(img, (5, 7), mode=mode))
    assert_array_equal(highs, ndimage.maximum_filter(img, footprint=weights > 4, mode=mode))
    assert_array_equal(middles, ndimage.median_filter(img, (2, 4), mode=mode))


def test_row_reductions_match_numpy():
    a = noise(30, 9, high=5) - 2
    text = """pipeline p(a: i32[H, W]) -> (first: i64[H], last: i64[H], some: bool[H], running: i64[H, W]) {
      first[y] = argmin(a[y, i] for i in range(W))
      last[y] = argmax(f32(a[y, i]) for i in range(W - 1, -1, -1))
      some[y] = any(a[y, i] == 2 for i in range(W)) and not all(a[y, i] != 0 for i in range(W))
      running[y, x] = prod(a[y, i] for i in range(x + 1))
    }"""
    expected = a.argmin(1), 8 - a[:, ::-1].argmax(1), (a == 2).any(1) & ~a.all(1), a.cumprod(1)
    for found, wanted in zip(run(text, a), expected, strict=True):
        assert_array_equal(found, wanted)


def test_ranges_match_python_at_the_ends_of_i64():
    ends = [-(2**63), -(2**63) + 1, -5, 0, 7, 2**63 - 1]
    steps = [-(2**63), -(2**62), 2**62 + 1, 2**63 - 1]
    bounds = [(a, b, step) for a in ends for b in ends for step in steps] + [(-5, 7, 3), (7, -5, -4), (7, 7, 1)]
    text = """pipeline p(r: i64[N, 3]) -> (out: i64[N]) {
      out[n] = sum(i % 1000 + 1 for i in range(r[n, 0], r[n, 1], r[n, 2]))
    }"""
    assert run(text, np.int64(bounds)).tolist() == [sum(i % 1000 + 1 for i in range(*each)) for each in bounds]
    with pytest.raises(lamina.Error, match="step"):
        run(text, np.int64([[0, 1, 0]]))
    with pytest.raises(lamina.Error, match="smaller inputs"):
        run(text, np.int64([[0, 2**40, 1]]))


def test_strict_sums_and_accumulations_go_one_term_at_a_time():
    a = np.random.default_rng(0).random(5000, np.float32)
    text = """pipeline p(a: f32[N]) -> (total: f32, bins: f32[2]) {
      total = sum(a[i] for i in range(N))
      bins[k] = 0.0
      bins[i % 2] -= a[i] for i in range(N)
    }"""
    total, bins = run(text, a, strict_fp=True)
    assert [total, *bins] == [a.cumsum()[-1], -a[::2].cumsum()[-1], -a[1::2].cumsum()[-1]]


def test_updates_that_depend_on_earlier_steps_match_loops():
    a = noise(6, 7, high=7)
    text = """pipeline p(a: i32[H, W]) -> (out: i64[H, W]) {
      f: i64[H, W] border wrap
      f[y, x] = a[y, x]
      f[y, x] += f[y, a[y, x]] for x in range(W) if f[y, x - 1] % 3 != 0
      f[y, f[y, i] % W] += 1 for i in range(a[y, 0])
      f[i, j] = f[i - 1, j + 1] - f[i, j] for i in range(H) for j in range(W)
      out[y, x] = f[y, x]
    }"""
    f = a.astype(np.int64)
    for y, x in np.ndindex(6, 7):
        f[y, x] += f[y, a[y, x]] if f[y, x - 1] % 3 != 0 else 0
    for y in range(6):
        for i in range(a[y, 0]):
            f[y, f[y, i] % 7] += 1
    for i, j in np.ndindex(6, 7):
        f[i, j] = f[i - 1, (j + 1) % 7] - f[i, j]
    assert_array_equal(run(text, a), f)


def test_an_undeclared_stage_exists_at_wild_points():
    at = np.int64([[-(2**63), 2**63 - 1], [2**40, -(2**50)], [3, 3], [2**40, -(2**50)]])
    text = """pipeline p(at: i64[N, 2]) -> (out: i64[N]) {
      f[y, x] = y ^ (x >> 1)
      g[y, x] = f[f[y, x], y]
      out[n] = g[at[n, 0], at[n, 1]]
    }"""
    assert_array_equal(run(text, at), at[:, 0] ^ (at[:, 1] >> 1) ^ (at[:, 0] >> 1))


def test_a_chain_of_stencils_deeper_than_the_recursion_limit():
    text = """pipeline p(a: i32[N] border wrap) -> (out: i32[N]) {
      g(0) = a
      for j in range(1200) { g(j + 1)[x] = (g(j)[x] + g(j)[x + 1]) % 1009 }
      out[x] = g(1200)[x]
    }"""
    expected = a = noise(7)
    for _ in range(1200):
        expected = (expected + np.roll(expected, -1)) % 1009
    assert_array_equal(run(text, a), expected)


def test_histogram_and_equalize_match_numpy():
    img, counts = example("histogram")
    assert_array_equal(counts, [np.bincount(img[..., c].ravel(), minlength=256) for c in range(3)])
    img, out = example("equalize")
    assert_array_equal(out, np.bincount(img.ravel()).cumsum()[img] * 255 // img.size)


def test_stencil_chain_matches_scipy():
    img, out = example("stencil_chain")
    heat = np.pad(img.astype(float), 16, "edge")
    for _ in range(16):
        heat = heat + 0.2 * ndimage.laplace(heat)
    assert_allclose(out, heat[16:-16, 16:-16], atol=1e-6)


def test_iir_blur_matches_scipy():
    img, out = example("iir_blur")
    for axis in (0, 0, 1, 1):
        img = np.flip(signal.lfilter([0.1], [1, -0.9], img, axis, zi=0.9 * img.take([0], axis))[0], axis)
    assert_allclose(out, img, atol=2e-6)


def test_kmeans_matches_numpy():
    img, out = example("kmeans")
    centers = (2 * np.arange(8) + 1) * 16

    def nearest():
        return np.abs(img[..., None] - centers).argmin(-1)

    for _ in range(14):
        centers = np.array([img[nearest() == k].sum() // max((nearest() == k).sum(), 1) for k in range(8)], np.int64)
    assert_array_equal(out, centers[nearest()])


def test_a_stage_beyond_the_address_space_is_an_error():
    text = "pipeline p(n: i64) -> (out: i64) {\n f: i64[n, n, n]\n f[i, j, k] = i\n out = f[0, 0, 0] }"
    with pytest.raises(lamina.Error, match="out of memory"):
        run(text, 2**30)
