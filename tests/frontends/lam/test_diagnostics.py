"""Each mistake, what the message underlines, and what it says."""

import re

import pytest

PRELUDE = """
const K = 3
const TAPS = [1, 2, 1]
def twice(v) = 2 * v
pipeline copy(src: u8[A, B], gain: u8 = 1) -> (dst: u8[A, B]) { dst[y, x] = gain * src[y, x] }
pipeline three(src: u8[3], scale: f32, on: bool = True) -> (dst: u8[3]) { dst = src }
pipeline longer(src: u8[A, B]) -> (dst: u8[A + 1, B]) { dst[y, x] = 0 }
pipeline blank(n: i64) -> (dst: u8[n]) { dst[x] = 0 }
"""


def check(message, underlined, words):
    source, carets = re.search(r"\n\d+ \| (.*)\n +\| (.*)", message).groups()
    assert source[carets.index("^") : len(carets)] == underlined, message
    assert re.search(words, message, re.DOTALL), message


@pytest.mark.parametrize(
    ("expression", "underlined", "words"),
    [
        ("imh[y, x]", "imh", "not defined.*did you mean `img`"),
        ("uint8(1)", "uint8", "write `u8`"),
        ("img", "img", r"expected a scalar, found an array.*`img\[y, x\]`"),
        ("twice", "twice", "found a function"),
        ("img[x]", "img[x]", "has 2 axes, found 1 index"),
        ("k[x]", "k", "expected an array, found a scalar"),
        ("img(y, x)", "img", "square brackets"),
        ("img[y, x / 2]", "x / 2", "an index must be an integer.*`//`"),
        ("(x + 1) / 2", "(x + 1) / 2", r"holds `u8`, but this value is a float.*u8\(round"),
        ("1.5 & x", "1.5 & x", "`&` takes integers"),
        ("wrap_u8(0.5)", "wrap_u8(0.5)", "takes integers"),
        ("~(x > 0)", "~(x > 0)", "write `not`"),
        ("clamp(x, 1)", "clamp(x, 1)", "takes 3 arguments, found 2"),
        ("min(x)", "min(x)", "two or more"),
        ("abs(v=1)", "v=1", "no arguments by name"),
        ("sum(x)", "sum(x)", "takes a generator"),
        ("range(3)", "range(3)", "can only follow `in`"),
        ("summ(i for i in range(3))", "summ", "did you mean `sum`"),
        ("sum(i for i in TAPS)", "TAPS", "expected `range"),
        ("sum(i for i in range(0, 3, 0))", "range(0, 3, 0)", "cannot be 0"),
        ("sum(i for i in range(3) for i in range(2))", "i", "two loops"),
        ("argmin(i for i in range(3) for j in range(3))", "j in range(3)", "one `for`"),
        ("median(i for i in range(W))", "range(W)", "compile time"),
        ("twice(1, 2)", "twice(1, 2)", "takes 1 argument, found 2"),
        ("twice(img)", "v", "found an array.*call of `twice` at test.lam:10"),
        ("1 + copy(img)", "copy(img)", "statement of its own"),
        ("[1, 2][x]", "[1, 2]", "const"),
        ("9223372036854775808", "9223372036854775808", "64 bits"),
        ("out[y, x - 1]", "out", "used before it is defined"),
    ],
)
def test_expressions(refusal, expression, underlined, words):
    text = f"{PRELUDE}pipeline p(img: u8[H, W], k: i32) -> (out: u8[H, W]) {{\n out[y, x] = {expression}\n}}"
    check(refusal(text), underlined, words)


@pytest.mark.parametrize(
    ("statements", "underlined", "words"),
    [
        ("f[x, x] = 0", "x", "appears twice"),
        ("f[x + 1] = 0", "x + 1", "must be a new name"),
        ("f[k] = 0", "k", "already a scalar"),
        ("out[x] = 0", "out", "has 2 axes"),
        ("out = 0", "0", "is an array, but this value is a scalar"),
        ("f[x] += 1", "f", r"updated before it is defined.*`f\[x\] = 0`"),
        ("f[x] = 0; f[0] = 1", "f", "only a declared stage"),
        ("img[y, x] = 0", "img", "is an input"),
        ("H = 3", "H", "already a scalar"),
        ("out[y, x] = 0; g = out[0, 0]; out[0, 0] = 1", "out", "after its use on line 11"),
        ("out[y, x] = 0; out[k, x] = 1", "k", r"write `k \+ 0`"),
        ("out[y, x] = 0; out[K, x] = 1", "K", r"write `K \+ 0`"),
        ("out[y, x] = 0; out[img, x] = 1", "img", "expected a scalar, found an array"),
        ("out[y, x] = 0; out[y, x] = out[y, x - 1]", "x - 1", "must read `x` there"),
        ("out[y, x] = 0; out[y, x] = sum(out[y, x] for x in range(2))", "x", "must read `x` there"),
        ("t = 0; t += 0.5", "0.5", "holds `i64`"),
        ("f[x] = 0; f: u8[3]", "f", "already defined"),
        ("out: u8[H, W]", "out", "already declared"),
        ("f: uint8[3]", "uint8", "write `u8`"),
        ("f: T[3]", "T", "no input has the type variable"),
        ("f: u8[H / 2]", "H / 2", "must be an integer"),
        ("f: u8[K - 4]", "K - 4", "from 0 to 2147483647, found -1"),
        ("n = img[0, 0]; f: u8[n]", "n", "only on sizes"),
        ("f: u8[3] border clmap", "clmap", "did you mean `clamp`"),
        ("f: u8[3] border constant", "constant", r"constant\(0\)"),
        ("f: u8[3] border constant(256)", "256", "from 0 to 255"),
        ("f: u8 border clamp", "clamp", "is a scalar"),
        ("g(0) = img; a = g(1)", "g(1)", r"not defined.*`g\(0\)`"),
        ("g(0) = img; f[x] = g(x)[0, 0]", "x", "compile time"),
        ("g(0) = img; g = 1", "g", "already a family"),
        ("for j in range(H) { }", "range(H)", "unrolled"),
        ("a, b = copy(img)", "copy(img)", "gives 1 result, found 2 names"),
        ("a, b = 1", "1", "only a pipeline"),
        ("a = copy()", "copy()", "gives no `src`"),
        ("a = copy(img, gian=2)", "gian=2", "did you mean `gain`"),
        ("a = copy(img, src=img)", "src=img", "given twice"),
        ("a = copy(gain=1, img)", "img", "by position follows"),
        ("a = copy(img, 256)", "256", "from 0 to 255, found 256"),
        ("a = copy(img, 0.5)", "0.5", "is `u8`, found a float"),
        ("a = copy(3)", "3", "expected an array"),
        ("f[y, x] = 0; a = copy(f)", "f", "not declared"),
        ("f: i16[H, W]; f[y, x] = 0; a = copy(f)", "f", r"must be `u8\[H, W\]`, found `i16\[H, W\]`"),
        ("a = three(img, 1)", "img", "must have 1 axis"),
        ("f = blank(4); a = three(f, 1)", "f", r"must be `u8\[3\]`, found `u8\[4\]`"),
        ("f = blank(3); a = three(f, f64(1))", "f64(1)", "found an `f64`"),
        ("f = blank(3); a = three(f, 1, 2)", "2", "is `bool`, found an integer"),
        ("f = blank(img[0, 0])", "n", "only on sizes.*call of `blank` at test.lam:10"),
        ("out = longer(img)", "out", r"found `u8\[H \+ 1, W\]`"),
        ("a = copy(img); a = copy(a)", "a", "already defined"),
        ("repeat 2 { img = longer(img) }", "img", "differ on axis 0"),
        ("out = img; repeat 2 { out[0, 0] = 1 }", "out", "as a whole"),
        ("repeat 2 { a = copy(img) }; out = a", "a", "not defined"),
        ("repeat 2 { out = copy(img) }", "out", "never defined.*outside any `repeat`"),
        ("repeat 2.5 { }", "2.5", "must be an integer"),
        ("repeat i in range(2) { f: u8[i] }", "i", "only on sizes"),
        ("uot[y, x] = 0", "out", "never defined.*nothing uses `uot`"),
        ("a = p(img, 1)", "p", "used before it is defined"),
    ],
)
def test_statements(refusal, statements, underlined, words):
    body = statements.replace("; ", "\n")
    check(refusal(f"{PRELUDE}pipeline p(img: u8[H, W], k: i32) -> (out: u8[H, W]) {{\n{body}\n}}"), underlined, words)


@pytest.mark.parametrize(
    ("text", "underlined", "words"),
    [
        ("const K = 4", "K", "already defined, on line 2"),
        ("const T = [[1, 2], [3]]", "[3]", "a row of 2"),
        ("const T = [[1], 2]", "2", "found a number"),
        ("const V = TAPS[3]", "TAPS[3]", "outside its extents"),
        ("const V = min(i for i in range(0))", "min(i for i in range(0))", "no terms"),
        ("def f(a, a) = a", "a", "twice"),
        ("def f(v) = f(v)\nconst V = f(1)", "f", "nothing can call itself"),
        ("def f(v) = LATE\nconst LATE = 1\nconst V = f(1)", "LATE", "before it is defined"),
        ("pipeline p(a: u8) -> (a: u8) { }", "a", "twice"),
        ("pipeline p(a: u8[3] = 0) -> (b: u8) { }", "0", "only a scalar parameter"),
        ("pipeline p(a: u8 = 300) -> (b: u8) { b = a }", "300", "from 0 to 255"),
        ("pipeline p(a: u8[N]) -> (b: u8[M]) { }", "M", "not defined"),
        ("pipeline p(a: u8[N]) -> (b: u8[m]) { m = N // 2 }", "m", "defined in the body.*`def`"),
        ("pipeline p(s: f64) -> (b: u8[i32(exp(s))]) { }", "b", "cannot take `exp` of an `f64`"),
        ("pipeline p(a: T[T]) -> (b: u8) { }\npipeline q() -> (b: u8) { b = p(TAPS) }", "T", "both a type variable"),
        ("pipeline p(a: T[N]) -> (b: T) { b = a[0] }", "T", "only a call decides"),
        ("const C = K.real", "K.real", "only a schedule has dotted names"),
        ("schedule cpy for cpu { }", "cpy", "did you mean `copy`"),
        ("schedule K for cpu { }", "K", "only a pipeline"),
        ("schedule copy for tpu { }", "tpu", "not a kind of device"),
        ("schedule copy for cpu { for j in range(2) { g(j).vectorise(x) } }", "vectorise", "did you mean `vectorize`"),
        ("schedule copy for cpu { dst }", "dst", "its directives"),
    ],
)
def test_definitions(refusal, text, underlined, words):
    check(refusal(PRELUDE + text), underlined, words)


def test_entry_points_and_sizes(refusal):
    assert "defines no pipeline" in refusal("")
    assert "did you mean `copy`" in refusal(PRELUDE, entry="cpy")
    assert "expected `A` or `B`" in refusal(PRELUDE, entry="copy", sizes={"H": 3})
    assert "from 0 to 2147483647, found -1" in refusal(PRELUDE, entry="copy", sizes={"A": -1})
