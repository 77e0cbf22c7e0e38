"""Programs that scatter onto a coarse grid, or slice a volume by data, against NumPy."""

import numpy as np
import pytest

import lamina
from tests.programs.guard_pages import call_guarded
from tests.programs.support import COMPILED_TARGETS

SIZES = [(0, 0), (1, 1), (3, 40), (37, 5), (260, 203)]


def test_a_scatter_split_into_cells_keeps_the_order_of_its_updates():
    program = lamina.compile("""pipeline p(a: u8[H, W]) -> (f: i64[H // 3 + 2, W // 5 + 3, 4]) {
      f[y, x, k] = 1
      f[(y + 2) // 3, (x + 6) // 5, a[y, x] % 4] = (
        3 * f[(y + 2) // 3, (x + 6) // 5, a[y, x] % 4] + a[y, x]) % 1009 for y in range(H) for x in range(1, W)
    }""")
    for height, width in SIZES:
        a = np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)
        wanted = np.ones((height // 3 + 2, width // 5 + 3, 4), np.int64)
        for (y, x), value in np.ndenumerate(a[:, 1:]):
            at = (y + 2) // 3, (x + 7) // 5, value % 4
            wanted[at] = (3 * wanted[at] + value) % 1009
        np.testing.assert_array_equal(call_guarded(program, {"a": a}, [wanted], "end")[0], wanted)


def test_a_padded_border_reaches_any_distance_and_leaves_other_reads_alone():
    program = lamina.compile("""pipeline p(a: u8[N], far: i32) -> (near: i64[256], beyond: i64[256], half: i64[256]) {
      counts: i64[256] border constant(0)
      counts[i] = 0
      counts[a[x]] += 1 for x in range(N)
      near[i] = counts[i - 1] + 2 * counts[i + 2]
      beyond[i] = counts[i + far]
      half[i] = counts[clamp(i - 1, 0, 255)] if i - 1 < 256 else 0
    }""")
    a = np.uint8([0, 0, 1, 7, 254, 255, 255, 255])
    counts, i = np.pad(np.bincount(a), 300), np.arange(256) + 300
    for far in (-280, -9, 0, 9, 280):
        near, beyond, half = program(a, far)
        np.testing.assert_array_equal(near, counts[i - 1] + 2 * counts[i + 2])
        np.testing.assert_array_equal(beyond, counts[i + far])
        np.testing.assert_array_equal(half, counts[np.maximum(i - 1, 300)])


@pytest.mark.parametrize("depth", [5, 8, 11])
def test_a_volume_that_is_tabulated_blurred_and_sliced(depth):
    program = lamina.compile(f"""pipeline p(a: u8[H, W] border clamp) -> (out: f32[H, W]) {{
      curves[k, y, x] = exp(-abs(a[y, x] - 30 * k) / 50)
      smooth[k, y, x] = sum(curves[k, 2 * y + j, 2 * x + i] for j in range(2) for i in range(2))
      step[y, x] = a[y, x] * {depth - 1} // 256
      out[y, x] = sum(smooth[step[y, x] + d, y // 2, x // 2 + i] * (1 + d) for d in range(2) for i in range(2))
    }}""")
    for height, width in SIZES[1:]:
        a = np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)
        curves = np.exp(-np.abs(np.pad(a, (0, 4), "edge") - 30 * np.arange(depth)[:, None, None]) / 50)
        smooth = (curves[:, :-1, :-1] + curves[:, 1:, :-1] + curves[:, :-1, 1:] + curves[:, 1:, 1:])[:, ::2, ::2]
        (y, x), step = np.indices(a.shape), a.astype(int) * (depth - 1) // 256
        wanted = sum(smooth[step + d, y // 2, x // 2 + i] * (1 + d) for d in range(2) for i in range(2))
        (found,) = call_guarded(program, {"a": a}, [wanted.astype(np.float32)], "end")
        np.testing.assert_allclose(found, wanted, rtol=1e-5)


def test_quotients_of_small_integers_are_correctly_rounded(build):
    program = build("""pipeline p(a: i16[N]) -> (q: f32[N, 4]) {
      q[x, c] = a[x] / 255 if c == 0 else a[x] / -7 if c == 1 else a[x] / 0.3 if c == 2 else a[x] / 65535
    }""")
    a = np.arange(-(2**15), 2**15).astype(np.int16)
    assert program(a).tobytes() == (a[:, None] / np.float32([255, -7, 0.3, 65535])).tobytes()


@pytest.mark.parametrize(("element", "lo", "hi"), [("u8", 0, 255), ("i8", -128, 127), ("i16", -9000, 9000)])
def test_gathers_whose_lanes_load_their_own_indices(element, lo, hi):
    program = lamina.compile(f"""pipeline p(a: f32[300000], at: {element}[100]) -> (out: f32[100]) {{
      out[x] = a[100000 - 3 * at[x] + 5 * x] - a[100001 - 3 * at[x] + 5 * x] * a[40000 + at[x]]
    }}""")
    a, at = np.arange(300_000, dtype=np.float32) % 1001, np.linspace(lo, hi, 100).astype(int)
    i = 100_000 - 3 * at + 5 * np.arange(100)
    narrow = at.astype(f"{element[0]}{int(element[1:]) // 8}")
    np.testing.assert_array_equal(program(a, narrow), a[i] - a[i + 1] * a[40_000 + at])


@pytest.mark.parametrize(("border", "mode"), [("clamp", "edge"), ("constant(3)", "constant")])
def test_a_deep_pyramid_whose_margins_are_trimmed(border, mode):
    program = lamina.compile(f"""pipeline p(a: u8[N] border {border}) -> (out: i64[N // 32 + 9]) {{
      level(0)[x] = a[x]
      for j in range(1, 6) {{
        level(j)[x] = sum(level(j - 1)[2 * x + d] * (d + 4) for d in range(-3, 4)) % 1009
      }}
      out[x] = level(5)[x - 4]
    }}""")
    for size in (1, 2, 33, 700):
        a = np.random.default_rng(0).integers(0, 256, size, np.uint8)
        level = np.pad(a.astype(int), 1024, mode, **({"constant_values": 3} if mode == "constant" else {}))
        for _ in range(5):
            level = np.correlate(level, np.arange(1, 8), "same")[::2] % 1009
        np.testing.assert_array_equal(program(a), level[28 : 28 + size // 32 + 9])


@pytest.mark.parametrize("target", COMPILED_TARGETS)
def test_records_that_are_gathered_and_interpolated_whole(target):
    source = """def lerp(a, b, t) = a + (b - a) * t
    pipeline p(grid: f32[W // 8 + 2, 8, 2], a: u8[H, W]) -> (out: f32[H, W]) {
      along[y, x, z, c] = lerp(grid[x // 8, z, c], grid[x // 8 + 1, z, c], x % 8 / 8) * grid[0, z, c]
      layer[y, x] = a[y, x] // 37
      out[y, x] = sum((1 + c + 2 * d) * along[y, x, layer[y, x] + d, c] for d in range(2) for c in range(2))
    }"""
    program, rng = lamina.compile(source, target=target), np.random.default_rng(0)
    for height, width in SIZES:
        grid, a = rng.random((width // 8 + 2, 8, 2), np.float32), rng.integers(0, 256, (height, width), np.uint8)
        x = np.arange(width)
        along = (grid[x // 8] + (grid[x // 8 + 1] - grid[x // 8]) * (x % 8 / 8)[:, None, None]) * grid[0]
        wanted = along[x, a // 37] @ [1, 2] + along[x, a // 37 + 1] @ [3, 4]
        (found,) = call_guarded(program, {"grid": grid, "a": a}, [wanted.astype(np.float32)], "end")
        np.testing.assert_allclose(found, wanted, rtol=1e-5)


@pytest.mark.parametrize(("cell", "shift"), [(8, 0), (16, -8), (64, 32), (64, 3), (24, 0)])
def test_vectors_that_start_where_a_cell_does(cell, shift):
    program = lamina.compile(f"""pipeline p(a: f32[N] border clamp, b: f32[M]) -> (out: f32[M]) {{
      out[x] = a[(x + {shift}) // {cell}] * ((x + {shift}) % {cell}) + b[x]
    }}""")
    for size in (0, 7, 8, 301):
        a, x = np.arange(1, 4, dtype=np.float32), np.arange(size) + shift
        np.testing.assert_array_equal(program(a, np.ones(size, np.float32)), a[(x // cell).clip(0, 2)] * (x % cell) + 1)
