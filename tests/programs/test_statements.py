"""What the language promises about updates, calls, `repeat` and type variables."""

import numpy as np
import pytest

import lamina


def test_a_scatter_loses_no_count_on_any_number_of_threads(build):
    text = """pipeline p(img: u8[H, W]) -> (hist: i64[256]) {
      hist[level] = 0
      hist[img[y, x]] += 1 for y in range(H) for x in range(W)
    }"""
    for threads in (1, 2, 7):
        assert (
            build(text, threads=threads)(np.full((1000, 1000), 7, np.uint8)).tolist() == [0] * 7 + [10**6] + [0] * 248
        )


def test_updates_run_in_loop_order(build):
    program = build("""pipeline p(a: u8[N]) -> (last: i32[3], digits: i32[3], forward: i32[N], backward: i32[N]) {
      last[k] = -1
      last[a[i]] = i for i in range(N) if i < 4
      digits[k] = 0
      digits[a[i]] = 10 * digits[a[i]] + i + 1 for i in range(N)
      forward[x] = x + 1
      forward[i] *= forward[i - 1] for i in range(1, N)
      backward[x] = x + 1
      backward[i] -= backward[i - 1] for i in range(N - 1, 0, -1)
    }""")
    results = [result.tolist() for result in program(np.uint8([1, 0, 1, 1, 0]))]
    assert results == [[1, 3, -1], [25, 134, 0], [1, 2, 6, 24, 120], [1, 1, 1, 1, 1]]


def test_an_unbound_name_covers_its_axis(build):
    program = build("""pipeline p(img: u8[H, W]) -> (f: i32[H, W]) {
      f[y, x] = img[y, x]
      f[y, x] = f[y - 1, x] + img[y, x] for y in range(1, H)
      f[y, x] += f[y, x - 1] for x in range(1, W)
    }""")
    img = np.random.default_rng(0).integers(0, 256, (37, 70), np.uint8)
    assert program(img).tolist() == img.cumsum(0).cumsum(1).tolist()


def test_a_declared_type_converts_only_the_final_value(build):
    program = build("""pipeline p(a: u8[N]) -> (out: u8[N]) {
      out[x] = a[x]
      out[x] *= 3
      out[x] -= 200
    }""")
    assert program(np.uint8([10, 100, 200])).tolist() == [0, 100, 255]


def test_a_callee_has_its_own_border_and_extents(build):
    program = build("""pipeline shift(a: i32[N] border wrap, by: i64 = 1) -> (moved: i32[N + 1], total: i64) {
      moved[x] = a[x + by]
      total = sum(a[i] for i in range(N))
    }
    pipeline p(a: i32[N] border constant(0)) -> (out: i32[N + 2]) {
      once, first = shift(a)
      twice, second = shift(once, by=-1)
      out[x] = twice[x] + 100 * first + 1000 * second
    }""")
    assert program(np.int32([1, 2, 3])).tolist() == [8602, 8602, 8603, 8601, 8602]


def test_repeat_tests_its_condition_before_each_round(build):
    program = build("""pipeline halve(a: i32[N], rounds: i64, round: i64) -> (half: i32[N], more: bool, done: i64) {
      half[x] = a[x] // 2
      more = any(half[i] > 1 for i in range(N))
      done = 10 * rounds + round + 1
    }
    pipeline p(a: i32[N], limit: i64) -> (out: i32[N], trace: i64) {
      state: i32[N]
      state[x] = a[x]
      more = any(a[i] > 1 for i in range(N))
      rounds = 0
      repeat i in range(limit) while more { state, more, rounds = halve(state, rounds, i) }
      out[x] = state[x]
      trace = rounds
    }""")
    for a, limit, expected in [
        ([9, 3], 100, ([1, 0], 123)),
        ([9, 3], 2, ([2, 0], 12)),
        ([9, 3], 0, ([9, 3], 0)),
        ([9, 3], -1, ([9, 3], 0)),
        ([1, 1], 100, ([1, 1], 0)),
    ]:
        out, trace = program(np.int32(a), limit)
        assert (out.tolist(), trace) == expected


def test_a_type_variable_follows_the_argument(build):
    double = build("pipeline double(a: T[N]) -> (out: T[N]) { out[x] = T(2 * a[x]) }")
    for dtype, expected in [(np.uint8, [6, 200]), (np.int8, [6, 127]), (np.float64, [6, 200])]:
        np.testing.assert_array_equal(double(np.array([3, 100], dtype)), np.array(expected, dtype), strict=True)


def test_a_family_of_stages_and_a_table(build):
    program = build("""const TAPS = [1, 2, 1]
    pipeline p(a: u8[N] border constant(0)) -> (out: i32[N]) {
      g(0) = a
      for j in range(1, 3) { g(j)[x] = sum(TAPS[d + 1] * g(j - 1)[x + d] for d in range(-1, 2)) }
      out[x] = g(2)[x]
    }""")
    assert program(np.uint8([1, 0, 0, 0])).tolist() == [6, 4, 1, 0]


def test_an_assertion_fails_with_its_message(build):
    program = build("""pipeline p(a: f32[N], sigma: f32) -> (out: f32[N]) {
      assert sigma > 0, "sigma must be positive"
      out[x] = a[x] / sigma
    }""")
    assert program(np.float32([3]), 2.0).tolist() == [1.5]
    with pytest.raises(lamina.Error, match="sigma must be positive"):
        program(np.float32([3]), 0.0)
