"""Programs at the edges of what the analyses assume, each against a value worked out without them."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage

import lamina
from tests.programs.guard_pages import call_guarded


def test_a_window_whose_bounds_could_overflow(build):
    program = build("""pipeline p(a: u8[H, W] border clamp, r: i64) -> (square: i64[H, W], centred: i64[H, W]) {
      square[y, x] = sum(a[y + j, x + i] for j in range(r) for i in range(r))
      centred[y, x] = sum(a[y + j, x + i] for j in range(-r, r + 1) for i in range(-r, r + 1))
    }""")
    square, centred = program(np.ones((4, 40), np.uint8), 3)
    assert (set(square.flat), set(centred.flat)) == ({9}, {49})


def test_a_scatter_over_more_points_than_an_axis_may_have(build):
    program = build("""pipeline p(a: u8[N]) -> (h: i64[256]) {
      h[i] = 0
      h[(a[i % N] * 7 + a[i // N] * 3 + i) % 256] += 1 for i in range(N * N)
    }""")
    assert program(np.ones(100, np.uint8)).tolist() == np.bincount((10 + np.arange(10_000)) % 256).tolist()


def test_a_stage_read_at_indices_that_no_box_bounds(build):
    program = build("""pipeline p(a: u8[H, W] border clamp) -> (out: i64[H, W]) {
      g[y, x] = sum(a[y, i] for i in range(W)) + x
      out[y, x] = g[y ^ 1, x ^ 1] + g[y, x]
    }""")
    assert program(np.ones((2, 2), np.uint8)).tolist() == [[5, 5], [5, 5]]


def test_an_update_reads_its_loop_bounds_and_outer_filters_once(build):
    stepped = build("""pipeline p(a: u8[2]) -> (f: i64[2]) {
      f[x] = a[x]
      f[0] += i for i in range(f[0], 9, 2)
      f[1] += j < f[1] for j in range(f[1] + 2)
    }""")
    assert stepped(np.uint8([1, 1])).tolist() == [17, 4]
    filtered = build("""pipeline p(a: i64[N]) -> (f: i64[N]) {
      f[x] = a[x]
      f[j] += 1 for i in range(3) if f[0] < 1 for j in range(N)
    }""")
    assert filtered(np.zeros(4, np.int64)).tolist() == [1, 1, 1, 1]


def test_abs_of_what_fills_an_unsigned_lane(build):
    program = build("pipeline p(a: u8[200] border clamp) -> (out: u8[200]) { out[x] = abs(x - 3) + a[x - 3] }")
    assert program(np.zeros(200, np.uint8)).tolist() == [abs(x - 3) for x in range(200)]


def test_division_by_the_greatest_integer(build):
    program = build("pipeline p(a: i8[N]) -> (out: i64[N]) { out[x] = a[x] // 9223372036854775807 }")
    assert program(np.arange(-50, 50, dtype=np.int8)).tolist() == [-1] * 50 + [0] * 50


@pytest.mark.parametrize("flush", ["start", "end"])
def test_a_read_that_is_fixed_in_the_interior_is_not_made_where_there_is_none(build, flush):
    program = build("pipeline p(a: u32[W]) -> (out: u32[W]) { out[x] = a[min(x, 2)] }")
    (out,) = call_guarded(program, {"a": np.uint32([7])}, [np.uint32([7])], flush)
    assert out.tolist() == [7]


def test_an_array_too_large_to_count_is_an_error():
    program = lamina.compile("""pipeline p(n: i32) -> (out: f32) {
      f: f32[n, n, n, n]
      f[a, b, c, d] = 0.0
      f[0, 0, 0, 0] = 1.0
      out = f[0, 0, 0, 0]
    }""")
    assert program(2) == 1
    with pytest.raises(lamina.Error, match="out of memory"):
        program(2**16)


def test_a_long_chain_of_stencils():
    program = lamina.compile("""pipeline p(a: i32[H, W] border clamp) -> (out: i32[H, W]) {
      s(0)[y, x] = a[y, x]
      for j in range(30) { s(j + 1)[y, x] = max(s(j)[y - 1, x], s(j)[y + 1, x], s(j)[y, x - 1], s(j)[y, x + 1]) }
      out[y, x] = s(30)[y, x]
    }""")
    a = np.zeros((201, 101), np.int32)
    a[100, 50] = 1
    distance = np.add.outer(abs(np.arange(201) - 100), abs(np.arange(101) - 50))
    np.testing.assert_array_equal(program(a), (distance <= 30) & (distance % 2 == 0))


@pytest.mark.parametrize("kind", ["min", "max", "argmin", "argmax"])
def test_an_empty_reduction_fails_where_it_is_the_only_thing_that_can(build, kind):
    program = build(f"pipeline p(n: i64) -> (o: i64) {{ o = {kind}(i + 1 for i in range(n)) }}")
    assert program(1) == (0 if kind.startswith("arg") else 1)
    with pytest.raises(lamina.Error, match="no terms"):
        program(0)


def test_a_power_of_a_half_is_no_square_root(build):
    program = build("pipeline p(a: f32[N]) -> (out: f32[N]) { out[x] = a[x] ** 0.5 }")
    assert program(np.float32([-np.inf, 0.0])).tolist() == [np.inf, 0.0]


@pytest.mark.parametrize("shape", [(5, 70, 1), (9, 50, 3), (3, 4, 70), (2, 1, 2), (4, 0, 3), (4, 30, 0)])
def test_channels_whose_number_is_a_size(build, shape):
    program = build("""pipeline p(a: u8[H, W, C] border clamp) -> (box: u16[H, W, C], shifted: u8[H, W, C]) {
      box[y, x, c] = sum(a[y + i, x + j, c] for i in range(-2, 3) for j in range(-2, 3))
      shifted[y, x, c] = a[y, W - 1 - x, c]
    }""")
    a = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    box = scipy.ndimage.correlate(a.astype(np.uint16), np.ones((5, 5, 1)), mode="nearest")
    for flush in ("start", "end"):
        found = call_guarded(program, {"a": a}, [box, a], flush)
        np.testing.assert_array_equal(found[0], box)
        np.testing.assert_array_equal(found[1], a[:, ::-1])
    np.testing.assert_array_equal(program(np.repeat(a, 2, axis=1)[:, ::2])[0], box)


def test_an_empty_argmin_is_no_index_to_read_at(build):
    program = build("""pipeline p(a: u8[3], k: u32) -> (o: u8) { o = a[argmin(a[i] for i in range(k, 3))] }""")
    assert program(np.uint8([1, 5, 4]), 1) == 4
    with pytest.raises(lamina.Error, match="no terms"):
        call_guarded(program, {"a": np.uint8([1, 5, 4]), "k": 200}, [np.uint8(0)], "end")


@pytest.mark.parametrize(
    ("formula", "n", "s", "length"),
    [
        ("n * s - 2.5", 5, 0.7, 1),
        ("n * exp(s)", 20_000, 0.42660666, 30_640),
        ("n * 2 ** s", 20_000, 0.87746936, 36_743),
    ],
)
def test_an_extent_from_floats_is_the_same_in_the_code_as_in_the_runtime(formula, n, s, length):
    program = lamina.compile(f"""pipeline p(n: i32, s: f32) -> (out: u8[i32({formula})], k: i64) {{
      out[x] = 1
      k = i32({formula})
    }}""")
    room = np.zeros(length + 2, np.uint8)
    assert program(n, s, out=(room[:length], np.zeros((), np.int64)))[1] == room.sum() == length


def test_a_resize_to_a_size_that_comes_from_floats():
    program = lamina.compile("""import "std/geometry.lam"
    def scaled(n, s) = max(i32(round(n * s)), 1)
    pipeline p(a: u8[H, W], s: f32) -> (out: u8[scaled(H, s), scaled(W, s)]) {
      out = resize_area(a, scaled(H, s), scaled(W, s))
    }""")
    small = np.arange(120, dtype=np.uint8).reshape(3, 40)
    assert np.array_equal(program(small.repeat(2, 0).repeat(2, 1), 0.5), small)


def test_no_pixel_is_searched_for_a_fault_that_the_sizes_rule_out(command):
    """Not for the sake of the mean, nor because the `min` might be empty at any size."""
    Path("p.lam").write_text("""pipeline p(a: u8[N], b: u8[M]) -> (out: u8[N]) {
      both[x] = a[x] + b[x]
      mean = sum(both[x] for x in range(N)) // N
      low = min(a[x] for x in range(N) if a[x] >= a[0])
      out[x] = both[x] - low - mean
    }""")
    assert re.search(r"^out\.fault .* 0$", command("explain p.lam --set N=300 --set M=500"), re.MULTILINE)
    command("bench p.lam --set N=300 --set M=299", fails="`b` is read outside")
