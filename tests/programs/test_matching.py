"""Wide windows, searches over offsets and wavefronts, which the autoscheduler treats in ways of their own."""

import numpy as np
import pytest

import lamina

PROGRAMS = {
    "stereo": """(a: u8[H, W] border clamp, b: u8[H, W] border reflect) -> (out: u8[H, W]) {
        cost[y, x, d] = sum(abs(a[y + i, x + j] - b[y + i, x + j - d]) for i in range(-1, 2) for j in range(-2, 3))
        out[y, x] = argmin(cost[y, x, d] for d in range(12))
    }""",
    "window": """(a: u8[H, W] border constant(7), b: u8[H, W] border wrap) -> (out: i32[H, W]) {
        out[y, x] = sum((a[y + i, x + j] - i) * b[y - i, x + j] for i in range(-4, 5) for j in range(-4, 5))
    }""",
    "wavefront": """(a: u8[H, W], b: u8[H, W]) -> (out: i32[H, W] border clamp) {
        out[y, x] = a[y, x]
        out[y, x] += min(out[y - 1, x - 1], out[y - 1, x + 1] + b[y, x]) for y in range(1, H) for x in range(W)
    }""",
    "chain along a row": """(a: u8[H, W], b: u8[H, W]) -> (out: i32[H, W] border clamp) {
        out[y, x] = a[y, x]
        out[y, x] = min(out[y - 1, x + 1], out[y, x - 1]) + b[y, x] for y in range(1, H) for x in range(W)
    }""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_matches_reference(name):
    compiled, reference = (lamina.compile(f"pipeline p{PROGRAMS[name]}", target=t) for t in ("cpu", "reference"))
    for shape in [(0, 3), (1, 1), (2, 9), (7, 33), (11, 75)]:
        a, b = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
        np.testing.assert_array_equal(compiled(a, b), reference(a, b))


def test_a_window_whose_height_is_a_parameter():
    """Its line buffer is folded at each call."""
    source = """pipeline p(a: u8[H, W] border clamp, r: i32 = 2) -> (out: i64[H, W]) {
        cube[y, x] = a[y, x] * a[y, x + 1] * a[y, x - 1] // 7
        out[y, x] = sum(cube[y + i, x] ^ i for i in range(-r, 2 * r))
    }"""
    compiled, reference = (lamina.compile(source, target=target) for target in ("cpu", "reference"))
    a = np.random.default_rng(0).integers(0, 256, (45, 40), np.uint8)
    for r in (-1, 0, 1, 3, 11, 60):
        np.testing.assert_array_equal(compiled(a, r), reference(a, r))


@pytest.mark.parametrize("last", ["x", "x - 1"])
def test_batches_are_shared_among_threads(last):
    """Without a neighbour along it, the last axis may be one of channels."""
    source = f"""pipeline p(a: u8[N, H, W] border mirror) -> (out: i32[N, H, W]) {{
        cube[n, y, x] = a[n, y, x] * a[n, y + 1, {last}] * a[n, y - 1, x] // 7
        out[n, y, x] = cube[n, y - 1, x] - cube[n, y + 2, x]
    }}"""
    compiled, reference = lamina.compile(source, threads=3), lamina.compile(source, target="reference")
    for shape in [(0, 2, 2), (1, 1, 1), (1, 700, 333), (2, 1500, 3), (5, 97, 401), (600, 9, 35)]:
        a = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        np.testing.assert_array_equal(compiled(a), reference(a))
