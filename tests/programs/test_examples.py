"""Every example gives what `reference` gives, and stays within its arrays."""

import numpy as np
import pytest

import lamina
from tests.programs.guard_pages import call_guarded
from tests.programs.support import (
    COMPILED_TARGETS,
    EXAMPLES,
    assert_matches_reference,
    example_arguments,
    reference_outputs,
)

EMPTY = [(0, 0), (0, 5), (5, 0)]
TINY = [(1, 1), (1, 2), (2, 1), (3, 3), (37, 1), (1, 70)]
AROUND_VECTOR_WIDTHS = [(2 + width % 5, width) for lanes in (8, 16, 32, 64) for width in (lanes - 1, lanes, lanes + 1)]
SEVERAL_STRIPS = [(70, 130)]
SLOW = {"local_laplacian": "cpu:haswell", "stencil_chain": "cpu:x86-64", "bilateral_grid": "cpu:scalar"}  # and `cpu`
PAIRS = [
    (name, target) for name in EXAMPLES for target in COMPILED_TARGETS if target in ("cpu", SLOW.get(name, target))
]


@pytest.mark.parametrize(("name", "target"), PAIRS)
def test_example_matches_reference(name, target):
    alone, threaded = (lamina.load(EXAMPLES[name], target=target, threads=threads) for threads in (1, 3))
    for size in EMPTY + TINY + AROUND_VECTOR_WIDTHS + SEVERAL_STRIPS:
        arguments = example_arguments(name, *size)
        expected = reference_outputs(name, *size)
        assert_matches_reference(name, size, call_guarded(alone, arguments, expected, "end"))
        assert_matches_reference(name, size, call_guarded(threaded, arguments, expected, "start"))


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_is_the_same_on_any_number_of_threads(name):
    arguments = example_arguments(name, 403, 517)  # large enough to be worth sharing out
    expected = np.asarray(lamina.load(EXAMPLES[name], threads=1)(**arguments))
    for threads in (2, 3):
        (found,) = call_guarded(lamina.load(EXAMPLES[name], threads=threads), arguments, [expected], "end")
        np.testing.assert_array_equal(found, expected)
