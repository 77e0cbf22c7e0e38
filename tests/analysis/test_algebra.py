import numpy as np
import pytest

from lamina.analysis.algebra import apply, clamp, floordiv
from lamina.analysis.expr import ZERO, index, symbol
from lamina.analysis.ranges import Range
from lamina.scalars import I64, MATH_FUNCTIONS, OPERATIONS
from tests.analysis.trees import INDEXING, Forest, evaluate, law

# NumPy may round a math function differently for one number and for an array.
EXACT = [name for name in OPERATIONS if name not in MATH_FUNCTIONS]


@pytest.mark.parametrize("names", [EXACT, INDEXING], ids=["exact", "indexing"])
@law
def test_simplifying_keeps_the_value(names, rng):
    forest = Forest(rng, names)
    for expr, wanted in forest.made:
        found = evaluate(expr, forest.leaves)
        assert found.dtype == wanted.dtype, expr
        assert np.array_equal(found, wanted, equal_nan=True), expr
        assert ((np.signbit(found) == np.signbit(wanted)) | np.isnan(wanted)).all(), expr


def test_indices_simplify():
    n = symbol("n", I64, Range(0, 1000))
    x = index("x", ZERO, n - 1)
    assert clamp(n - 1 - x, 0, n - 1) is n - 1 - x
    assert floordiv(4 * x + 3, 2) is 2 * x + 1
    assert apply("mod", 4 * x + 4, 2) is ZERO
