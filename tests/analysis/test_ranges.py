import pytest

from lamina.scalars import OPERATIONS
from tests.analysis.trees import INDEXING, Forest, contains, law


@pytest.mark.parametrize("names", [list(OPERATIONS), INDEXING], ids=["all", "indexing"])
@law
def test_a_range_contains_every_value(names, rng):
    for expr, values in Forest(rng, names, size=60).made:
        assert contains(expr.range, values), (expr, expr.range)
