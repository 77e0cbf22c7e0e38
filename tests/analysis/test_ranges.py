import pytest

from lamina.analysis.expr import symbol
from lamina.analysis.ranges import Range
from lamina.scalars import I64, OPERATIONS
from tests.analysis.trees import INDEXING, Forest, contains, law


@pytest.mark.parametrize("names", [list(OPERATIONS), INDEXING], ids=["all", "indexing"])
@law
def test_a_range_contains_every_value(names, rng):
    for expr, values in Forest(rng, names, size=60).made:
        assert contains(expr.range, values), (expr, expr.range)


def test_a_blend_stays_between_what_it_blends():
    a, b, t = (symbol(name, I64, Range(0, 255)) for name in "abt")
    assert (a * t + b * (255 - t)).range == (255 * a + (b - a) * t).range == Range(0, 255 * 255)
    assert (t * (255 - t) + t).range.hi >= 128 * 128  # a square's extreme is at no corner
