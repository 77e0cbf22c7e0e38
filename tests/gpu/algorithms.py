"""Programs for each of the GPU schedule's algorithms, at sizes that take several blocks, with NumPy's results."""

from typing import NamedTuple

import numpy as np

import lamina

ROWS, ALL = "for y in range(H)", "for y in range(H) for x in range(W)"
PLANES = [(1, 1), (0, 3), (3, 0), (2, 1100), (37, 300), (130, 67)]
LINES = [(0,), (1,), (2,), (256,), (258,), (16385,), (70000,)]


class Case(NamedTuple):
    text: str
    expected: object
    stage: str  # one that only its algorithm makes
    shapes: list = PLANES
    dtype: type = np.uint8


def _plane(outputs, body, element="u8"):
    return f"pipeline main(a: {element}[H, W]) -> ({outputs}) {{\n{body}\n}}\n"


def _line(outputs, body):
    return f"pipeline main(a: i16[N]) -> ({outputs}) {{\n{body}\n}}\n"


def _scattered(function, start, places, terms):
    function.at(start, places.ravel(), terms.ravel())
    return start


def _recursive(a):
    out = a.copy()
    for x in range(a.shape[1] - 2, -1, -1):
        out[:, x] += 0.5 * out[:, x + 1]
    return out


def _seams(a):
    out = a.astype(np.int64)
    for y in range(1, len(a) if a.size else 0):
        out[y] += np.minimum(out[y - 1], np.append(out[y - 1, 1:], out[y - 1, -1]))
    return out


CASES = {
    "total": Case(
        _plane("out: i64", f"out = sum(a[y, x] * a[y, x] {ALL})"), lambda a: (a.astype(int) ** 2).sum(), "total"
    ),
    "float total": Case(
        _line("out: f32", "out = sum(abs(a[i]) / 3 for i in range(N))"),
        lambda a: np.abs(a / 3).sum(),
        "total",
        LINES,
        np.int16,
    ),
    "triangle": Case(
        _plane("out: i64", f"out = sum(a[y, x] {ROWS} for x in range(min(y, W)))"),
        lambda a: np.tril(a, -1).sum(),
        "tree",
    ),
    "row sums": Case(
        _plane("out: i64[H]", "row[y] = sum(a[y, x] for x in range(W))\nout[y] = row[y] - row[y // 2]"),
        lambda a: a.sum(1, int) - a.sum(1, int)[np.arange(len(a)) // 2],
        "tree",
    ),
    "column sums": Case(_plane("out: i64[W]", f"out[x] = sum(a[y, x] {ROWS})"), lambda a: a.sum(0), "partial"),
    "filtered histogram": Case(
        _plane("out: i64[32]", f"out[k] = k\nout[a[y, x] >> 3] -= a[y, x] {ALL} if a[y, x] % 3"),
        lambda a: _scattered(np.subtract, np.arange(32), a >> 3, a * (a % 3 > 0)),
        "private",
    ),
    "wide terms": Case(
        _plane("out: i64[2]", f"out[k] = 0\nout[a[y, x] & 1] += a[y, x] << 30 {ALL}"),
        lambda a: _scattered(np.add, np.zeros(2, int), a & 1, a.astype(int) << 30),
        "private",
    ),
    "greatest": Case(
        _plane("out: u8[8]", f"out[k] = 0\nout[a[y, x] & 7] = max(out[a[y, x] & 7], a[y, x]) {ALL}"),
        lambda a: _scattered(np.maximum, np.zeros(8, int), a & 7, a),
        "private",
    ),
    "least, from beyond i32": Case(
        _plane("out: u32[300]", f"out[k] = 4000000000\nout[a[y, x]] = min(out[a[y, x]], x) {ALL}"),
        lambda a: _scattered(np.minimum, np.full(300, 4000000000), a, np.indices(a.shape)[1]),
        "private",
    ),
    "least, of terms beyond i32": Case(
        _plane("out: u8[8]", f"out[k] = 99\nout[a[y, x] & 7] = min(out[a[y, x] & 7], (a[y, x] << 32) + 7) {ALL}"),
        lambda a: _scattered(np.minimum, np.full(8, 99), a & 7, (a.astype(int) << 32) + 7),
        "private",
    ),
    "large histogram": Case(
        _line("out: i64[65536]", "out[k] = 0\nout[a[i] + 32768] += 1 for i in range(N)"),
        lambda a: np.bincount(a.astype(int) + 32768, minlength=65536),
        "atomic",
        LINES[:5],
        np.int16,
    ),
    "float histogram": Case(
        _plane("out: f32[4]", f"out[k] = 0.0\nout[a[y, x] & 3] += a[y, x] / 2 {ALL}"),
        lambda a: _scattered(np.add, np.zeros(4), a & 3, a / 2),
        "parts",
    ),
    "prefix sum": Case(
        _line("out: i64[N]", "out[i] = a[i]\nout[i] += out[i - 1] for i in range(1, N)"),
        np.cumsum,
        "totals.prefix",
        LINES,
        np.int16,
    ),
    "suffix minimum": Case(
        _line("out: i16[N]", "out[i] = a[i]\nout[i] = min(out[i], out[i + 1]) for i in range(N - 2, -1, -1)"),
        lambda a: np.minimum.accumulate(a[::-1])[::-1],
        "prefix",
        LINES,
        np.int16,
    ),
    "integral": Case(
        _plane(
            "out: i32[H, W]",
            "out[y, x] = a[y, x]\nout[y, x] += out[y, x - 1] for x in range(1, W)\n"
            "out[y, x] += out[y - 1, x] for y in range(1, H)",
        ),
        lambda a: a.cumsum(0).cumsum(1),
        "turned",
    ),
    "recursive filter": Case(
        _plane(
            "out: f32[H, W]",
            "out[y, x] = a[y, x]\nout[y, x] += 0.5 * out[y, x + 1] for x in range(W - 2, -1, -1)",
            "f32",
        ),
        _recursive,
        "turned",
        dtype=np.float32,
    ),
    "wavefront": Case(
        _plane(
            "out: i64[H, W]",
            "out[y, x] = a[y, x]\nout[y, x] += min(out[y - 1, x], out[y - 1, min(x + 1, W - 1)])"
            " for y in range(1, H) for x in range(W)",
        ),
        _seams,
        "update(0).gpu_threads(x)",
    ),
    "transpose": Case(_plane("out: u8[W, H]", "out[x, y] = a[y, x]"), np.transpose, "gpu_stage(a)"),
    "gram": Case(
        _plane("out: i64[H, H]", "out[i, j] = sum(a[i, k] * a[j, k] for k in range(W))"),
        lambda a: a.astype(int) @ a.T,
        "unroll(i_row)",
    ),
    "any channels": Case(
        "pipeline main(a: u8[H, W, C] border wrap) -> (out: u8[H, W, C]) { out[y, x, c] = a[y - 1, x + 2, c] }",
        lambda a: np.roll(a, (1, -2), (0, 1)),
        "fuse(c, x",
        [(1, 1, 1), (9, 70, 3), (5, 3, 17), (2, 2, 0)],
    ),
}


def check(name, target, most=np.inf):
    """At those of its shapes that have at most so many elements."""
    case = CASES[name]
    program, least = lamina.compile(case.text, target=target), -30000 * (case.dtype is np.int16)
    for shape in (shape for shape in case.shapes if np.prod(shape) <= most):
        a = np.random.default_rng(shape).integers(least, -least or 256, shape).astype(case.dtype)
        found = np.asarray(program(a))
        tolerance = 1e-6 * (found.dtype.kind == "f")
        np.testing.assert_allclose(found, case.expected(a), rtol=tolerance, atol=0, err_msg=f"{name} at {shape}")
