import itertools
import weakref

from lamina.analysis.algebra import apply, floordiv, minimum
from lamina.analysis.expr import ZERO, Array, const, index, load, symbol
from lamina.analysis.proofs import at_most
from lamina.analysis.ranges import Range
from lamina.scalars import I64
from tests.analysis.trees import INDEXING, Forest, law


@law
def test_nothing_false_is_proved(rng):
    for (a, lefts), (b, rights) in itertools.permutations(dict(Forest(rng, INDEXING).integers).items(), 2):
        needed = max(left - right for left, right in zip(lefts.tolist(), rights.tolist(), strict=True))
        assert not at_most(a, b, needed - 1), (a, b, needed)


def test_proofs_go_beyond_ranges():
    n = symbol("n", I64, Range(0, 1000))
    x = index("x", ZERO, floordiv(n, 2) - 1)
    assert at_most(2 * x + 1, n, -1)
    assert at_most(minimum(x + 5, n), x, 5)


def test_remembered_results_keep_no_array_alive():
    array, i = Array("image", I64, Range(0, 255)), index("i", const(0), const(9))
    assert at_most(load(array, [i]), i + 255) and apply("min", load(array, [i]), i).op == "min"
    gone = weakref.ref(array)
    del array
    assert gone() is None
