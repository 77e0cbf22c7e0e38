"""Past a limit a program is refused, and long chains below the limits build without recursion."""

import pytest

from lamina.dialects import facts
from lamina.frontends.lam import parse


def pipeline(body, before=""):
    return f"{before}\npipeline p(a: i64[N]) -> (out: i64[N]) {{\n{body}\n}}"


def point(expression, before=""):
    return pipeline(f"out[x] = {expression}", before)


def chain(first, step, count):
    return "\n".join([first, *(step.format(i=i, h=i - 1) for i in range(1, count + 1))])


def calls(body, count):
    head = "pipeline p{i}(a: i64[N]) -> (out: i64[N])"
    return pipeline(f"out = p{count}(a)", chain(head.format(i=0) + " { out = a }", head + body, count))


def op_count(module):
    return sum(1 for _ in module.walk())


REFUSED = {
    "characters": ("#" * 1_000_001, "1,000,000 characters"),
    "tokens": ("\n" * 200_001, "200,000 tokens"),
    "name": (point("a" * 201), "200 characters"),
    "digits": (point("1" * 5000), "200 characters"),
    "brackets": (point("(" * 10_000 + "x" + ")" * 10_000), "nest more than 100"),
    "signs": (point("-" * 10_000 + "x"), "nest more than 100"),
    "powers": (point("x" + " ** x" * 5000), "nest more than 100"),
    "subscripts": (point("a" + "[x]" * 5000), "nest more than 100"),
    "blocks": (pipeline("for i in range(1) {" * 200 + "}" * 200), "nest more than 100"),
    "repeats": (pipeline("repeat 1 {" * 33 + "}" * 33), "nest more than 32"),
    "functions": (point("f500(x)", chain("def f0(v) = v", "def f{i}(v) = f{h}(v)", 500)), "nest more than 100"),
    "self-application": (point("f(f)", "def f(g) = g(g)"), "nest more than 100"),
    "pipelines": (calls(" {{ out = p{h}(a) }}", 200), "nest more than 100"),
    "inlining": (calls(" {{ b = p{h}(a)\n out = p{h}(b) }}", 40), "100,000 terms"),
    "clauses": (point("sum(x " + "".join(f"for i{i} in range(2) " for i in range(33)) + ")"), "more than 32"),
    "unrolling": (pipeline("for i in range(-2**62, 2**62 + 2**61) { }"), "at most 10,000 times"),
    "nested unrolling": (pipeline("for i in range(1000) { for j in range(1000) { } }"), "at most 10,000 times"),
    "folding": ("const S = sum(i for i in range(10**18))", "100,000 terms"),
    "exponent": (point("2**2**99"), "exponent is at most 64"),
    "axes": (pipeline("f[b, c, d, e, g, h, i, j, k] = 0"), "at most 8 axes"),
    "table axes": ("const T = " + "[" * 9 + "1" + "]" * 9, "at most 8 axes"),
    "median": (point("median(i for i in range(33) for j in range(33))"), "at most 1,024 terms"),
    "extent": (
        chain("def f0(v) = v", "def f{i}(v) = f{h}(v) + f{h}(v)", 40) + "\npipeline p(a: u8[N]) -> (b: u8[f40(N)]) { }",
        "at most 100 terms",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(refusal, name):
    text, words = REFUSED[name]
    message = refusal(text)
    assert words in message
    assert len(message) < 1000


LONG = {
    "sum": point(" + ".join(f"a[x + {i}]" for i in range(5000))),
    "choices": point("".join(f"{i} if x == {i} else " for i in range(2000)) + "0"),
    "stages": pipeline(chain("s0[x] = a[x]", "s{i}[x] = s{h}[x] + 1", 2000) + "\nout[x] = s2000[x]"),
    "updates": pipeline("out[x] = 0\nfor i in range(1000) { out[i] += 1 }"),
}


@pytest.mark.parametrize("name", LONG)
def test_long_chains(name):
    module = parse(LONG[name], "test.lam").build(None, {}, {})
    assert 2000 < op_count(module) < 21_000
    assert all(len(message) < 600 for message in facts.get(module, facts.ERRORS))


def test_deepest_nesting_fits_the_stack(build):
    assert op_count(build(point("a[" * 97 + "x" + "]" * 97))) > 97
    assert op_count(build(point("f96(x)", chain("def f0(v) = v", "def f{i}(v) = f{h}(v)", 96)))) < 10
    assert op_count(build(pipeline("out = a\n" + "repeat 1 {" * 32 + "out = out" + "}" * 32))) > 32


def test_a_function_is_expanded_once_for_the_same_arguments(build):
    doublings = chain("def f0(v) = v", "def f{i}(v) = f{h}(v) + f{h}(v)", 40)
    assert op_count(build(point("f40(x)", doublings))) < 50
