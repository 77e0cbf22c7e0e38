import numpy as np
import pytest

import lamina
from tests.programs.guard_pages import call_guarded

SCANS = {
    "there and back": """pipeline p(a: u8[H, W]) -> (out: f32[H, W]) {
        out[y, x] = a[y, x]
        out[y, x] = max(out[y, x], out[y, x - 1] - 3) for x in range(1, W)
        out[y, x] = max(out[y, x], out[y, x + 1] - 5) for x in range(W - 2, -1, -1)
    }""",
    "channels, two back": """pipeline p(a: u8[H, W]) -> (out: i64[H, W, 3]) {
        out[y, x, c] = a[y, x] + c
        out[y, x, c] += out[y, x + 2, c] - out[y, x + 1, c] for x in range(W - 3, -1, -1)
    }""",
    "within a range": """pipeline p(a: u8[H, W]) -> (out: u16[H, W]) {
        out[y, x] = 0 if a[y, x] > 240 else 999
        out[y, x] = min(out[y, x], out[y, x - 1] + 1) for x in range(1, W)
        out[y, x] = max(out[y, x], 4 * a[y, x])
    }""",
    "totals": """pipeline p(a: u8[H, W]) -> (out: i32[H, W]) {
        out[y, x] = a[y, x] * a[y, x]
        out[y, x] += out[y, x - 1] for x in range(1, W)
        out[y, x] += out[y + 1, x] for y in range(H - 2, -1, -1)
    }""",
    "stops short": """pipeline p(a: u8[H, W]) -> (out: i32[H, W]) {
        out[y, x] = a[y, x]
        out[y, x] += out[y, x - 1] for x in range(2, W - 1)
    }""",
    "some columns": """pipeline p(a: u8[H, W]) -> (out: i64[H, W]) {
        out[y, x] = a[y, x]
        out[y, x] += out[y - 1, x] for y in range(1, H) for x in range(min(W, 20))
    }""",
}


@pytest.mark.parametrize("name", SCANS)
def test_scans_agree_with_the_reference(name):
    compiled, reference = (lamina.compile(SCANS[name], target=target) for target in ("cpu", "reference"))
    for shape in [(0, 0), (17, 1), (16, 2), (1, 9), (33, 10), (35, 27)]:
        a = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        wanted = reference(a)
        for flush in ("start", "end"):
            np.testing.assert_array_equal(call_guarded(compiled, {"a": a}, [wanted], flush)[0], wanted)


def test_totals_saturate():
    a = np.full((200, 200), 255, np.uint8)
    wanted = (a[::-1].astype(np.int64) ** 2).cumsum(0).cumsum(1)[::-1]
    np.testing.assert_array_equal(lamina.compile(SCANS["totals"])(a), wanted.clip(None, 2**31 - 1))
    assert wanted.max() >= 2**31
