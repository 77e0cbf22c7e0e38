import numpy as np
import pytest

import lamina
from tests.programs.guard_pages import call_guarded

WARP = """pipeline warp(img: u8[H, W, 3] border {}, v: f32[N], u: i32[N]) -> (out: i32[N, 3]) {{
  out[x, c] = sum((3 + i + 2 * j) * img[i32(floor(v[x])) + i, u[x] + j, c] for i in range(-1, 1) for j in range(2))
}}"""


@pytest.mark.parametrize("border", ["clamp", "constant(7)", "mirror"])
def test_each_vector_may_lie_inside_on_the_edge_or_outside(border):
    compiled, reference = (lamina.compile(WARP.format(border), target=target) for target in ("cpu", "reference"))
    rng = np.random.default_rng(0)
    for height, width in [(1, 1), (2, 2), (5, 9)]:
        rows, columns = np.meshgrid([-0.5, 0, 1, height - 0.5, height, np.nan, 1e20], [-1, 0, width - 2, width - 1])
        arguments = {
            "img": rng.integers(0, 256, (height, width, 3), np.uint8),
            "v": np.repeat(rows, 72).astype(np.float32),
            "u": np.repeat(columns, 72).astype(np.int32),
        }
        wanted = reference(**arguments)
        for flush in ("start", "end"):
            np.testing.assert_array_equal(call_guarded(compiled, arguments, [wanted], flush)[0], wanted)


def test_rows_may_be_further_apart_than_32_bits_reach():
    rows = np.lib.stride_tricks.as_strided(np.zeros(2**31 + 64, np.uint8), (3, 4, 3), (2**30 + 8, 3, 1))
    rows[:] = np.arange(36).reshape(3, 4, 3)
    v, u = np.full(64, 2, np.float32), np.ones(64, np.int32)
    compiled, reference = (lamina.compile(WARP.format("clamp"), target=target) for target in ("cpu", "reference"))
    np.testing.assert_array_equal(compiled(rows, v, u), reference(rows.copy(), v, u))
