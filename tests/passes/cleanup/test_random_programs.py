import pytest

from tests.passes.cleanup import random_programs


@pytest.mark.mlir_opt
def test_results_are_kept():
    assert random_programs.faults(range(4)) == []
