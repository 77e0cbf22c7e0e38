"""Borders, and which accesses outside the extents are errors."""

import numpy as np
import pytest

import lamina
from tests.programs.guard_pages import guarded

# `abcd` from -7 to 10, and `a` alone; `.` is the constant.
BORDERS = {
    "clamp": ("aaaaaaaabcdddddddd", "a" * 18),
    "mirror": ("babcdcbabcdcbabcdc", "a" * 18),
    "reflect": ("bcddcbaabcddcbaabc", "a" * 18),
    "wrap": ("bcdabcdabcdabcdabc", "a" * 18),
    "constant(46)": (".......abcd.......", ".......a.........."),
}


def letters(text):
    return guarded(np.frombuffer(text.encode(), np.uint8), "end")


@pytest.mark.parametrize("border", BORDERS)
def test_a_border_reaches_any_distance(build, border):
    program = build(f"""pipeline p(a: u8[N] border {border}, at: i64[M]) -> (near: u8[18], far: u8[M]) {{
      near[x] = a[x - 7]
      far[x] = a[at[x]]
    }}""")
    at = np.int64([-(2**63), -24 * 10**15 + 1, 24 * 10**15 + 2, 2**63 - 1])
    far = {"clamp": "aadd", "mirror": "cbcb", "reflect": "abca", "wrap": "abcd", "constant(46)": "...."}[border]
    assert [result.tobytes().decode() for result in program(letters("abcd"), at)] == [BORDERS[border][0], far]
    assert program(letters("a"), at)[0].tobytes().decode() == BORDERS[border][1]
    if border.startswith("constant"):
        assert program(letters(""), at)[0].tobytes().decode() == "." * 18
    else:
        with pytest.raises(lamina.Error, match="`a`"):
            program(letters(""), at)


def test_a_border_extends_every_axis_of_a_declared_stage(build):
    program = build("""pipeline p(a: u8[H, W, 2]) -> (out: u8[H, W, 2]) {
      f: u8[H, W, 2] border constant(9)
      f[y, x, c] = a[y, x, c]
      out[y, x, c] = f[y - 1, x + 1, c + 1]
    }""")
    assert program(np.arange(8, dtype=np.uint8).reshape(2, 2, 2)).ravel().tolist() == [9, 9, 9, 9, 3, 9, 9, 9]


# In these, `a` is [10, 20, 30], and `at` is [0, 1, 2] or, to go outside, [0, 3, 2].
PROGRAM = """pipeline pick(a: i32[N], at: i32[N]) -> (out: i32[N]) {{ out[x] = a[at[x]] }}
pipeline p(a: i32[N], at: i32[N]) -> (out: i32[N]) {{
{}
}}"""
INSIDE, OUTSIDE = [0, 1, 2], [0, 3, 2]

HARMLESS = {
    "a branch not taken": ("out[x] = a[x - 1] if x > 0 else 0", [0, 10, 20]),
    "a branch that data rules out": ("out[x] = a[at[x]] if at[x] < N else -1", [10, -1, 30]),
    "short circuits": ("out[x] = (at[x] < N and a[at[x]] > 10) + 2 * (at[x] >= N or a[at[x]] > 10)", [0, 2, 3]),
    "a filtered term": ("out[x] = sum(a[x + d] for d in range(-1, 2) if 0 <= x + d < N)", [30, 60, 50]),
    "a term after the deciding one": ("out[x] = any(a[at[i]] == 10 for i in range(N))", [1, 1, 1]),
    "an unread point of a stage": ("f[x] = a[at[x]]\nout[x] = f[x // 2 * 2]", [10, 10, 30]),
    "an unread element": ("f: i32[N]\nf[x] = a[at[x]]\nout[x] = f[x // 2 * 2]", [10, 10, 30]),
    "an unread element of a call's result": ("f = pick(a, at)\nout[x] = f[x // 2 * 2]", [10, 10, 30]),
    "an unused scalar": ("s = a[at[1]]\nout[x] = s if N > 3 else 1", [1, 1, 1]),
    "an overwritten element": ("out[x] = a[at[x]]\nout[1] = 5", [10, 5, 30]),
    "a filtered update": ("out[x] = 0\nout[at[i]] += a[at[i]] for i in range(N) if at[i] < N", [10, 0, 30]),
}

# Each has the array and line that the error names, and the result where nothing is outside.
FAULTY = {
    "a gather": ("out[x] = a[at[x]]", "a", 3, [10, 20, 30]),
    "a read times zero": ("out[x] = 0 * a[at[x]]", "a", 3, [0, 0, 0]),
    "a condition": ("out[x] = 1 if a[at[x]] > 0 else 1", "a", 3, [1, 1, 1]),
    "a term": ("out[x] = max(a[at[i]] for i in range(N))", "a", 3, [30, 30, 30]),
    "a term before the deciding one": ("out[x] = any(a[at[i]] == 30 for i in range(N))", "a", 3, [1, 1, 1]),
    "a loop's bound": ("out[x] = sum(1 for i in range(a[at[x]]))", "a", 3, [10, 20, 30]),
    "through a stage": ("f[x] = a[at[x]]\nout[x] = f[N - 1 - x]", "a", 3, [30, 20, 10]),
    "through a call": ("f = pick(a, at)\nout[x] = f[x]", "a", 1, [10, 20, 30]),
    "through a scan": (
        "f: i32[N]\nf[x] = a[at[x]]\nf[i] += f[i - 1] for i in range(1, N)\nout[x] = f[2]",
        "a",
        4,
        [60] * 3,
    ),
    "a declared stage": ("f: i32[N]\nf[x] = x\nout[x] = f[at[x]]", "f", 5, [0, 1, 2]),
    "an update": ("out[x] = 0\nout[at[i]] += 1 for i in range(N)", "out", 4, [1, 1, 1]),
    "an update with a border": (
        "f: i32[N] border clamp\nf[x] = 0\nf[at[i]] = 1 for i in range(N)\nout[x] = f[x]",
        "f",
        5,
        [1] * 3,
    ),
    "an update that nothing uses": ("f: i32[N]\nf[x] = 0\nf[at[i]] = 1 for i in range(N)\nout[x] = 2", "f", 5, [2] * 3),
    "an update's filter": ("out[x] = 0\nout[i] = 1 for i in range(N) if a[at[i]] > 10", "a", 4, [0, 1, 1]),
    "an assertion": ('assert a[at[1]] > 0, "positive"\nout[x] = 1', "a", 3, [1, 1, 1]),
}


def run(program, at, flush="end"):
    return program(guarded(np.int32([10, 20, 30]), flush), np.int32(at)).tolist()


@pytest.mark.parametrize("name", HARMLESS)
def test_a_read_that_no_output_needs_is_no_error(build, name):
    body, expected = HARMLESS[name]
    program = build(PROGRAM.format(body))
    assert run(program, OUTSIDE, "end") == run(program, OUTSIDE, "start") == expected


@pytest.mark.parametrize("name", FAULTY)
def test_an_access_outside_names_the_array_and_the_line(build, name):
    body, array, line, expected = FAULTY[name]
    program = build(PROGRAM.format(body))
    for at, flush in [(OUTSIDE, "end"), ([0, -1, 2], "start"), ([0, 2**31 - 1, 2], "end")]:
        with pytest.raises(lamina.Error, match=rf"(?s)`{array}`.*:{line}:"):
            run(program, at, flush)
    assert run(program, INSIDE) == expected


def test_whether_a_read_is_outside_can_depend_on_the_sizes(build):
    program = build("pipeline p(a: u8[N], b: u8[M]) -> (out: u8[N]) { out[x] = a[x] + b[x + 1] }")
    assert program(np.ones(70, np.uint8), guarded(np.ones(71, np.uint8), "end")).tolist() == [2] * 70
    assert program(np.ones(0, np.uint8), np.ones(0, np.uint8)).tolist() == []
    with pytest.raises(lamina.Error, match="`b`"):
        program(np.ones(70, np.uint8), guarded(np.ones(70, np.uint8), "end"))


def test_a_certain_fault_is_a_compile_error():
    with pytest.raises(lamina.Error, match=r"(?s)`img`.*:1:"):
        lamina.compile("pipeline p(img: u8[H, W, 3]) -> (out: u8[H, W]) { out[y, x] = img[y, x, 3] }")


@pytest.mark.parametrize("rounding", ["floor", "round", ""])
def test_whole_vectors_just_inside_and_outside_a_constant_border(build, rounding):
    source = f"""pipeline p(a: u8[H, W] border constant(7), at: f32[2, N]) -> (out: i32[N]) {{
      out[x] = sum(a[i32({rounding}(at[0, x])) + i, i32({rounding}(at[1, x])) - i] for i in range(2))
    }}"""
    places = [-np.inf, -1e20, *np.arange(-3, 6.1, 0.5), 3e9, np.inf, np.nan]
    at = np.float32(np.meshgrid(places, places)).reshape(2, -1).repeat(64, axis=1)
    image = guarded(np.arange(10, 22, dtype=np.uint8).reshape(3, 4), "end")
    np.testing.assert_array_equal(build(source)(image, at), lamina.compile(source, target="reference")(image, at))
