import numpy as np
import pytest

import lamina
from lamina.analysis.expr import const, linear, operation, symbol
from lamina.analysis.ranges import Range
from lamina.passes.vector.division import without_division
from lamina.scalars import I64
from tests.analysis.trees import EXTREME, SMALL, evaluate, integers_between, law
from tests.programs.support import COMPILED_TARGETS

DIVISORS = [2, 3, 5, 7, 9, 25, 49, 127, 255, 256, 257, 641, 1000, 32767, 65535, 65537, -3]
ENDS = [*SMALL, *EXTREME, 765, 2**21 - 1, 2**21, 2**24 - 1, 2**24 + 1, 2**50 - 1, 2**53 - 1, 2**53 + 1]


def leaf_near_multiples(rng, ends, divisors):
    """A symbol, with a value for each divisor at which the quotient is about to change or just has."""
    lo, hi = sorted(ends)
    values = [min(max(integers_between(rng, lo, hi) // d * d - rng.randint(0, 1), lo), hi) for d in divisors]
    return symbol("a", I64, Range(lo, hi)), np.int64([lo, hi, *values[2:]])


def assert_exact(a, b, leaves):
    quotient = operation("floordiv", a, b)
    wanted = evaluate(quotient, leaves)
    for options in {}, {"is_uniform": lambda _: True}, {"doubles": True}:
        rewritten = without_division(quotient, **options)
        assert np.array_equal(evaluate(rewritten, leaves), wanted), (a, a.range, b, b.range)


@law
def test_division_by_a_constant_is_exact(rng):
    d = rng.choice([*DIVISORS, rng.randint(2, 2 ** rng.randint(2, 40))])
    for _ in range(5):
        a, values = leaf_near_multiples(rng, rng.sample(ENDS, 2), [d] * 100)
        assert_exact(a, const(d), {a: values})


@law
def test_division_by_a_variable_is_exact(rng):
    lo, hi = sorted(rng.sample(ENDS, 2))
    divisors = [integers_between(rng, lo, hi) or hi or lo for _ in range(200)]
    b, (a, values) = symbol("b", I64, Range(lo, hi)), leaf_near_multiples(rng, rng.sample(ENDS, 2), divisors)
    assert_exact(a, b, {a: values, b: np.int64(divisors)})


@law
def test_a_weighted_mean_of_shorts_is_exact(rng):
    weights = [rng.randint(1, 2 ** rng.randint(0, 12)) for _ in range(rng.randint(2, 5))]
    leaves = dict(leaf_near_multiples(rng, (0, 65535), [sum(weights)] * 100) for _ in weights)
    total = linear(zip(leaves, weights, strict=True), rng.choice([0, sum(weights) // 2]))
    assert_exact(total, const(sum(weights)), leaves)


@pytest.mark.parametrize(("lo", "hi"), [(0, 255), (-128, 127), (0, 65535), (-32768, 32767), (0, 9 * 65535)])
def test_narrow_ranges_are_exact_throughout(lo, hi):
    a = symbol("a", I64, Range(lo, hi))
    for d in DIVISORS:
        assert_exact(a, const(d), {a: np.arange(lo, hi + 1)})


@pytest.mark.parametrize("target", [name for name in COMPILED_TARGETS if name in ("cpu", "cpu:haswell")])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16])
def test_compiled_division_is_exact_for_every_value(target, dtype):
    outputs = ", ".join(f"q{number}: T[N]" for number in range(len(DIVISORS)))
    stages = "\n".join(f"q{number}[x] = a[x] // {d}" for number, d in enumerate(DIVISORS))
    program = lamina.compile(f"pipeline p(a: T[N]) -> ({outputs}) {{\n{stages}\n}}", target=target)
    limits = np.iinfo(dtype)
    values = np.arange(limits.min, limits.max + 1)
    for d, found in zip(DIVISORS, program(values.astype(dtype)), strict=True):
        assert np.array_equal(found, np.clip(values // d, limits.min, limits.max)), d
