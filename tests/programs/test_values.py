"""What the language promises about values, with the right answers written out."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina

NAN, INF = math.nan, math.inf
LEAST, GREATEST = -(2**63), 2**63 - 1
DTYPES = {"bool": bool, "u8": "u1", "i16": "i2", "i32": "i4", "i64": "i8", "f16": "f2", "f32": "f4", "f64": "f8"}
COPIES = 27  # of a row of cases, so that each case falls in whole vectors and some fall in a tail

BLUR = """pipeline blur(img: u16[H, W] border clamp) -> (out: u16[H, W]) {
  bx[y, x] = (img[y, x - 1] + img[y, x] + img[y, x + 1]) // 3
  out[y, x] = (bx[y - 1, x] + bx[y, x] + bx[y + 1, x]) // 3
}"""

# Each is the type and values of `a` and `b`, then rows of an output's type, its expression and its values.
ELEMENTWISE = {
    "8-bit arithmetic": (
        ("u8", [100, 255, 0], [200, 255, 1]),
        ("u8", "a - b", [0, 0, 0]),
        ("i16", "a - b", [-100, 0, -1]),
        ("u8", "(a + b) // 2", [150, 255, 0]),
        ("u8", "a + b", [255, 255, 1]),
        ("u8", "wrap_u8(a + b)", [44, 254, 1]),
        ("i64", "a * b * b * b * b", [160_000_000_000, 255**5, 0]),
        ("i16", "wrap_i8(b) + (a < b) + True", [-54, 0, 3]),
        ("bool", "a & 4", [True, True, False]),
    ),
    "division": (
        ("i64", [-7, 7, 5, -7, LEAST], [2, -2, 0, -2, -1]),
        ("i64", "a // b", [-4, -4, 0, 3, LEAST]),
        ("i64", "a % b", [1, -1, 0, -1, 0]),
        ("i64", "a // 2 + a // 0", [-4, 3, 2, -4, LEAST // 2]),
        ("i64", "a % -2 + a % 0", [-1, -1, -1, -1, 0]),
        ("i64", "a // 3", [-3, 2, 1, -3, LEAST // 3]),
        ("f32", "a / b", [-3.5, -3.5, INF, 3.5, 2.0**63]),
    ),
    "64-bit integers": (
        ("i64", [GREATEST, -8, -8, 1, 5], [1, 1, 100, 64, -3]),
        ("i64", "a + b", [LEAST, -7, 92, 65, 2]),
        ("i64", "a >> b", [2**62 - 1, -4, -1, 0, 5]),
        ("i64", "a << b", [-2, -16, 0, LEAST, 5]),
        ("i64", "a ** 2", [1, 64, 64, 1, 25]),
        ("i64", "popcount(a)", [63, 61, 61, 1, 2]),
        ("i32", "~a", [-(2**31), 7, 7, -2, -6]),
        ("bool", "-8 <= a < b", [False, True, True, True, False]),
    ),
    "float to integer": (
        ("f32", [NAN, INF, 3e9, 254.9, -0.9, -INF, -129.5], [0] * 7),
        ("u8", "u8(a)", [0, 255, 255, 254, 0, 0, 0]),
        ("i16", "i8(a)", [0, 127, 127, 127, 0, -128, -128]),
        ("i32", "i32(a)", [0, 2**31 - 1, 2**31 - 1, 254, 0, -(2**31), -129]),
        ("i64", "u32(a)", [0, 2**32 - 1, 3_000_000_000, 254, 0, 0, 0]),
        ("i64", "i64(a)", [0, GREATEST, 3_000_000_000, 254, 0, LEAST, -129]),
        ("bool", "a", [True] * 7),
    ),
    "NaN": (
        ("f32", [NAN, INF, 2], [1, INF, 0]),
        ("bool", "a != a", [True, False, False]),
        ("bool", "isnan(a)", [True, False, False]),
        ("f32", "a * 0.0", [NAN, NAN, 0]),
        ("f32", "a - a", [NAN, NAN, 0]),
        ("f32", "a / b", [NAN, NAN, INF]),
        ("bool", "not a < b", [True, True, True]),
        ("bool", "a >= b", [False, True, True]),
        ("f32", "clamp(a, -1, 3)", [-1, 3, 2]),
    ),
    "rounding": (
        ("f32", [0.5, 1.5, 2.5, -2.5, 16777216], [3] * 5),
        ("f32", "round(a)", [0, 2, 2, -2, 16777216]),
        ("f32", "floor(a)", [0, 1, 2, -3, 16777216]),
        ("f32", "ceil(a)", [1, 2, 3, -2, 16777216]),
        ("f64", "a + 1", [1.5, 2.5, 3.5, -1.5, 16777216]),
        ("f64", "f64(a) + 0.1", [0.6, 1.6, 2.6, -2.4, 16777216.1]),
        ("f32", "a / b", [0.5 / 3, 0.5, 2.5 / 3, -2.5 / 3, 16777216 / 3]),
        ("f32", "a / 7", [0.5 / 7, 1.5 / 7, 2.5 / 7, -2.5 / 7, 16777216 / 7]),
    ),
    "f16 is for storage": (
        ("f16", [2048, 60000, 1], [1, 60000, 2**-11]),
        ("f32", "a + b", [2049, 120000, 1 + 2**-11]),
        ("f16", "a + b", [2048, INF, 1]),
    ),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise(build, name):
    (type, *operands), *rows = ELEMENTWISE[name]
    outputs = ", ".join(f"out{n}: {row[0]}[N]" for n, row in enumerate(rows))
    functions = "".join(f"def f{n}(a, b) = {row[1]}\n" for n, row in enumerate(rows))
    body = "".join(f"out{n}[x] = f{n}(left[x], right[x])\n" for n in range(len(rows)))
    program = build(f"{functions}pipeline p(left: {type}[N], right: {type}[N]) -> ({outputs}) {{\n{body}}}")
    results = program(*(np.array(values * COPIES, DTYPES[type]) for values in operands))
    for result, (type, expression, expected) in zip(results, rows, strict=True):
        assert_array_equal(result, np.array(expected * COPIES, DTYPES[type]), err_msg=expression, strict=True)


def test_constants_fold_to_the_same_values(build):
    constants = {
        "u8(inf - inf)": 0,
        "u8(inf)": 255,
        "u8(3e9)": 255,
        "u8(254.9)": 254,
        "u8(-0.9)": 0,
        "-7 // 2": -4,
        "7 % -2": -1,
        "5 // 0": 0,
        "1 << 99": LEAST,
        "i64(round(2.5))": 2,
        "2 ** 10": 1024,
    }
    body = "".join(f"out[{n}] = {text}\n" for n, text in enumerate(constants))
    program = build(f"pipeline p(a: u8[N]) -> (out: i64[{len(constants)}]) {{\nout[x] = 9\n{body}}}")
    assert program(np.zeros(1, np.uint8)).tolist() == list(constants.values())


def test_an_image_smaller_than_a_vector(build):
    blur = build(BLUR)
    assert blur(np.uint16([[7]])).tolist() == [[7]]
    assert blur(np.uint16([[0, 30, 60]])).tolist() == [[10, 30, 50]]
    assert blur(np.zeros((0, 5), np.uint16)).shape == (0, 5)


def test_axes_are_in_numpy_order(build):
    program = build("pipeline p(img: u8[H, W]) -> (out: i32[H, W]) { out[y, x] = 10 * y + x + img[y, x] }")
    for order in "CF":
        assert program(np.zeros((2, 3), np.uint8, order)).tolist() == [[0, 1, 2], [10, 11, 12]]
        assert program(np.array([[0, 5, 0], [0, 0, 0]], np.uint8, order=order)).tolist() == [[0, 6, 2], [10, 11, 12]]


def test_a_negative_index_floors(build):
    program = build("pipeline p(a: u8[4]) -> (out: u8[4]) { out[x] = a[(x - 1) % 4] }")
    assert program(np.uint8([0, 1, 2, 3])).tolist() == [3, 0, 1, 2]


def test_strict_fp_neither_fuses_nor_reorders(build):
    text = """pipeline p(a: f32[N], b: f32[M]) -> (square: f32[N], total: f32) {
      square[x] = a[x] * a[x] - 1
      total = sum(b[i] for i in range(M))
    }"""
    square, total = build(text, strict_fp=True)(np.full(70, 1 + 2**-12, np.float32), np.float32([2**24] + [1] * 200))
    assert (set(square.tolist()), total) == ({2**-11}, 2**24)


def test_reductions(build):
    program = build("""pipeline p(a: i16[N], stop: i64) -> (out: i64[12]) {
      out[k] = 0
      out[0] = sum(a[i] for i in range(N) if i != 1)
      out[1] = prod(a[i] for i in range(N - 1, -1, -2))
      out[2] = min(a[i] for i in range(N))
      out[3] = max(a[i] - a[j] for i in range(N) for j in range(i))
      out[4] = argmin(a[i] for i in range(N))
      out[5] = argmax(a[i] for i in range(N - 1, -1, -1))
      out[6] = median(a[i] for i in range(4))
      out[7] = any(a[i] > 8 for i in range(N)) + 2 * all(a[i] < 9 for i in range(N))
      out[8] = sum(i for i in range(a[0]))
      out[9] = sum(i for i in range(stop, 0)) + 10 * prod(i for i in range(stop, 0))
      out[10] = any(True for i in range(stop, 0)) + 2 * all(False for i in range(stop, 0))
      out[11] = max(a[i] for i in range(stop))
    }""")
    a = np.int16([5, -2, 9, -2, 9, 3])
    assert program(a, 2).tolist() == [24, 12, -2, 11, 1, 4, 5, 1, 10, 10, 2, 5]
    with pytest.raises(lamina.Error, match=r"(?s)max.*:14:"):
        program(a, 0)


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_a_long_sum_is_accurate_and_the_same_on_any_number_of_threads(build, type):
    text = f"""pipeline p(a: {type}[H, W]) -> (total: {type}, columns: {type}[W]) {{
      total = sum(a[y, x] for y in range(H) for x in range(W))
      columns[x] = sum(a[y, x] for y in range(H))
    }}"""
    programs = [build(text, threads=threads) for threads in (1, 3)]
    for shape in [(1, 300_001), (100_003, 3)]:
        # Terms that are much alike round the same way, so that adding them in order errs by thousands of ulp.
        a = np.random.default_rng(0).choice([0.1, 0.1, 0.1, 0.7], shape).astype(DTYPES[type])
        (total, columns), again = (program(a) for program in programs)
        tolerance = 8 * float(np.finfo(a.dtype).eps)
        assert float(total) == pytest.approx(math.fsum(a.ravel().tolist()), rel=tolerance, abs=0)
        assert float(columns[0]) == pytest.approx(math.fsum(a[:, 0].tolist()), rel=tolerance, abs=0)
        assert (total, columns.tolist()) == (again[0], again[1].tolist())
