from lamina.analysis.algebra import floordiv
from lamina.analysis.bounds import interval
from lamina.analysis.expr import ZERO, index, symbol
from lamina.analysis.ranges import Range
from lamina.scalars import I64
from tests.analysis.trees import INDEXING, Forest, evaluate, law


@law
def test_an_interval_contains_every_value(rng):
    forest = Forest(rng, INDEXING)
    counters = [leaf for leaf in forest.leaves if leaf.op == "index"]
    fixed = frozenset(counters[: rng.randint(0, 1)])
    for expr, values in forest.integers:
        lo, hi = interval(expr, fixed)
        assert lo.free | hi.free <= fixed, expr
        assert ((evaluate(lo, forest.leaves) <= values) & (values <= evaluate(hi, forest.leaves))).all(), (expr, lo, hi)


def test_an_interval_follows_the_sizes():
    n = symbol("n", I64, Range(0, 1000))
    y, x = (index(label, ZERO, n - 1) for label in "yx")
    assert interval(floordiv(x, 2) - y, frozenset([y])) == (-y, floordiv(n - 1, 2) - y)
