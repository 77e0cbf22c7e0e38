"""What is generated for AVX-512 gives the right results, whatever the host."""

import pytest

import lamina
from tests.programs.emulated_avx512 import avx512  # noqa: F401
from tests.programs.guard_pages import call_guarded
from tests.programs.support import EXAMPLES, assert_matches_reference, example_arguments, reference_outputs


@pytest.mark.parametrize("name", ["gray", "gamma", "blur", "box", "unsharp", "camera", "iir_blur", "bilateral_grid"])
def test_example_matches_reference(name):
    program = lamina.load(EXAMPLES[name])
    for size in [(1, 1), (3, 63), (2, 65), (70, 130)]:
        found = call_guarded(program, example_arguments(name, *size), reference_outputs(name, *size), "end")
        assert_matches_reference(name, size, found)
