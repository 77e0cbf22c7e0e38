"""What built programs compute, on the `reference` target."""

import numpy as np
import pytest
from xdsl.dialects import func

import lamina
from lamina.dialects import facts, image

HELPERS = """
pipeline bump(a: T[N], by: u8 = 1) -> (out: T[N]) { out[x] = a[x] + by }
pipeline pair(a: u8[N], b: u8[N]) -> (out: u8[N]) { out[x] = a[x] + b[x] }
pipeline top(a: u8[N]) -> (out: u8) { out = max(a[x] for x in range(N)) }
pipeline head(a: u8[N], n: i64) -> (out: u8[n]) { out[x] = a[x] }
"""
A = np.array([1, 2, 3], np.uint8)


def pipeline(statements, output="u8[N]"):
    body = statements.replace("; ", "\n")
    return f"{HELPERS}pipeline p(a: u8[N], k: i64 = 2) -> (out: {output}) {{\n{body}\n}}"


@pytest.mark.parametrize(
    ("expression", "type"),
    [
        ("b + b", "i64"),
        ("b & b", "bool"),
        ("b & i", "i64"),
        ("i or f", "bool"),
        ("i / i", "f32"),
        ("i * 0.5", "f32"),
        ("d * 0.5", "f64"),
        ("f + d", "f64"),
        ("h", "f32"),
        ("i ** 3", "i64"),
        ("i ** i", "f32"),
        ("i ** 2.0", "f32"),
        ("d ** 0", "f64"),
        ("round(i)", "i64"),
        ("sqrt(i)", "f32"),
        ("clamp(i, 0, d)", "f64"),
        ("1 if True else d", "f64"),
        ("f64(1) / 3", "f64"),
        ("sum(b for j in range(2))", "i64"),
        ("any(f for j in range(2))", "bool"),
    ],
)
def test_types(build, expression, type):
    text = f"pipeline p(b: bool, i: u8, h: f16, f: f32, d: f64) -> (out: u8) {{\n s[x] = {expression}\n out = 0 }}"
    stage = next(op for op in build(text).walk() if isinstance(op, image.StageOp))
    assert image.array_type(stage.result).element.name == type


@pytest.mark.parametrize(
    "expression",
    [
        "-k ** 2 + 2 ** 3 ** 2 - 7 - 1",
        "1 + k << 2 & 29 | 64 ^ 3",
        "100 // k // 2 * 3 % 7",
        "not k == 3 or k < 2 and k > 5",
        "1 < k <= 3 != 4 > 5",
        "1 if k < 0 else 2 if k < 3 else 3 if k == 3 else 4",
        "k ** 13 + -9223372036854775808 // 2 + 0b11 + 0o17 + 1_000",
        "max(k, -k, 7, 5) - min(k, 9) + abs(-k) + True",
        "sum(i * j for i in range(k, -1, -1) if i != 1 for j in range(i + 1))",
    ],
)
def test_integers_agree_with_python_folded_or_not(program, expression):
    for k in (-5, 3):
        computed = program(f"pipeline p(k: i64) -> (out: i64) {{ out = {expression} }}")(k)
        folded = program(f"const k = {k}\nconst V = {expression}\npipeline p() -> (out: i64) {{ out = V }}")()
        assert computed == folded == eval(expression, {"k": k})


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("out = d * 0.1", 0.1),
        ("out = d * THIRD", 1 / 3),
        ("out = d * TENTHS[i]", 0.2),
        ("out = i * TENTHS[i]", np.float32(0.2)),
        ("out = i * 0.1", np.float32(0.1)),
        ("s = 0.1\n out = d * s", np.float32(0.1)),
        ("out = f32(0.1) * d", np.float32(0.1)),
        ("out = (16777217.0 - 16777216) * i", 1.0),
        ("out = inverse(0.0) - inverse(-0.0)", np.inf),
    ],
)
def test_literals_take_the_precision_of_the_other_operand(program, statements, expected):
    before = "const THIRD = 1 / 3\nconst TENTHS = [0.1, 0.2]\ndef inverse(v) = 1 / v\n"
    assert program(f"{before}pipeline p(d: f64, i: i64) -> (out: f64) {{ {statements} }}")(1.0, 1) == float(expected)


def test_fixing_a_size_changes_no_result(program):
    text = "pipeline p(a: u8[N]) -> (out: f64) { out = N / 7 + 2 ** N // 3 + 1 / 2 ** (N * 21) }"
    assert program(text)(A) == program(text, sizes={"N": 3})(A)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("out = a", [1, 2, 3]),
        ("out[x] = a[x] * 100 - 110", [0, 90, 190]),
        ("out[x] = 300; out[x] -= 100 * a[x]", [200, 100, 0]),
        ("out[x] = 1; for j in range(2) { out[j] *= 5 + j }; out[k + 0] = 9", [5, 6, 9]),
        ("out[x] = 0; out[x] = 7 if a[x] > 1", [0, 7, 7]),
        ("out = a; out[0] += a[0]", [2, 2, 3]),
        ("out = bump(a); out[1] = 0", [2, 0, 4]),
        ("f: u8[N] border constant(9); f[x] = 1; f[x] += f[x - 1] for x in range(N); out = f", [10, 11, 12]),
        ("f: f16[N] border constant(2); f[x] = f64(1); f[0] = f[-1]; out[x] = u8(f[x])", [2, 1, 1]),
        ("f: u8[N, N]; f[y, x] = 0; f[i, i] = a[i]; out[x] = f[x, 1]", [0, 2, 0]),
        ("t = 1; t += a[i] for i in range(N); t = t * 2; out[x] = t", [14, 14, 14]),
        ("t: u8; t = 200 * k; out[x] = t - 250", [5, 5, 5]),
        ("t: bool; t = k; out[x] = t", [1, 1, 1]),
        ("m = N + k; f: u8[m]; f[x] = x; out[x] = f[x + k]", [2, 3, 4]),
        ("b: u8[N] border wrap; b = bump(a, by=k); c = b; out[x] = c[x + 1]", [4, 5, 3]),
        ("t = top(a); out = bump(a, t + 1)", [5, 6, 7]),
        ("sum = sum(a[i] for i in range(N)); out[x] = sum + sum(1 for i in range(x))", [6, 7, 8]),
        ("out = a; repeat k { out = bump(out) }", [3, 4, 5]),
        ("out = a; repeat -1 { out = bump(out) }", [1, 2, 3]),
        ("repeat 2 { a = bump(a) }; out = a; out[0] = 0", [0, 4, 5]),
        ("out = a; repeat i in range(10, k, -3) { out = bump(out, i) }", [22, 23, 24]),
        ("out = a; repeat i in range(1, 9) while i < 3 { out = bump(out, i) }", [4, 5, 6]),
        ("out = a; repeat 9 while out[0] < 4 { out = bump(out) }", [4, 5, 6]),
        ("out = a; repeat 2 { repeat 3 { b = bump(out); out = bump(b) } }", [13, 14, 15]),
        ("out = a; t = 0; repeat 9 while t < 5 { out = bump(out); t = top(out) }", [3, 4, 5]),
        ("t: u8; t = 0; repeat i in range(4) { t = 100 * i }; out[x] = t", [255, 255, 255]),
        ("out = a; repeat 2 { b: u8[N]; b[x] = 2 * out[x]; b[0] = 0; out = b }", [0, 8, 12]),
        ("b: u8[N] border clamp; b = a; repeat 1 { b = bump(b) }; out[x] = b[x - 1]", [2, 2, 3]),
        ("g(0) = a; g(1) = a; repeat 2 { for j in range(2) { g(j) = bump(g(1 - j)) } }; out = g(1)", [5, 6, 7]),
    ],
)
def test_statements(program, build, statements, expected):
    build(pipeline(statements))
    assert program(pipeline(statements))(A).tolist() == expected


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("out[x] = a[x + k]", "`a` is read outside its extents\n --> <string>:7:10"),
        ("out[x] = 0; out[a[i]] += 1 for i in range(N)", "`out` is updated outside its extents\n --> <string>:8:1"),
        ("b = head(a, k - 2); c: u8[k - 2] border clamp; c = b; out[x] = c[x]", "`c` is read, but it is empty"),
        ('assert k > N, "k is \\"small\\""; out = a', 'k is "small"'),
        ("assert all(a[i] < 3 for i in range(N)); out = a", "an assertion failed"),
        ("out[x] = min(i for i in range(x))", "this `min` has no terms"),
        ("out[x] = sum(i for i in range(0, 3, k - 2))", "step of a `range` is 0"),
        ("out = a; repeat i in range(0, 3, k - 2) { }", "step of a `range` is 0"),
        ("f: u8[k - N]; f[x] = 0; out = a", "an extent of `f` must be from 0"),
        ("b = head(a, -k); out = a", "an extent of `b` must be from 0"),
        ("out = head(a, k)", r"`out` must be `u8\[N\]`, found `u8\[k\]`"),
        ("b = head(a, k); out = pair(a, b)", "`b` of `pair` must be"),
        ("out = bump(a, 200 * k)", "must be from 0 to 255"),
    ],
)
def test_errors_at_run_time(program, statements, words):
    compiled = program(pipeline(statements))
    with pytest.raises(lamina.Error, match=words):
        compiled(A)


def test_a_generic_pipeline_gets_a_function_for_each_type(build):
    module = build(pipeline("f: f32[N]; f[x] = 0; g = bump(f); b = bump(a); out = bump(b)"))
    assert [op.sym_name.data for op in module.ops] == ["bump_f32", "bump_u8", "p"]
    assert [facts.get(op, "lamina.node") for op in module.walk() if isinstance(op, func.CallOp)] == ["g", "b", "out"]


def test_equal_extents_and_fitting_scalars_need_no_checks(build):
    module = build(pipeline("t = top(a); b = bump(a, t); out = pair(a, b)"))
    assert not any(isinstance(op, image.AssertOp) for op in module.walk())


def test_tables_as_arguments_and_outputs(program):
    text = "const T = [1, 2]\npipeline p() -> (a: i64[2], b: i64[2], c: i64[2]) { a = T\n b = bump(T)\n c = b }"
    assert [array.tolist() for array in program(HELPERS + text)()] == [[1, 2], [2, 3], [2, 3]]
