"""A quick share of what random_passes.py checks, and two nests that MLIR 22's own passes get wrong."""

from dataclasses import replace

import pytest

from tests.loops import random_passes
from tests.loops.random_passes import check

pytestmark = [pytest.mark.mlir_opt, pytest.mark.usefixtures("_passes")]

SKEWED = """func.func @skewed(%A: memref<16x16xi32>) {
  affine.for %i = 1 to 16 {
    affine.for %j = 0 to 15 {
      %v = affine.load %A[%i - 1, %j + 1] : memref<16x16xi32>
      affine.store %v, %A[%i, %j] : memref<16x16xi32>
    }
  }
  return
}"""
UPDATE_IN_PLACE = """func.func @update(%X: memref<16xi32>, %Y: memref<16xi32>) {
  affine.for %i = 0 to 16 {
    %x = affine.load %X[%i] : memref<16xi32>
    %twice = arith.addi %x, %x : i32
    affine.store %twice, %X[%i] : memref<16xi32>
  }
  affine.for %i = 0 to 16 {
    %x = affine.load %X[15 - %i] : memref<16xi32>
    affine.store %x, %Y[%i] : memref<16xi32>
  }
  return
}"""


@pytest.fixture(scope="module")
def _passes():
    random_passes.load_passes()


def changers(case, *checks):
    """The passes that changed the case. None may fail."""
    failures, counts = check(case, checks)
    assert not failures
    return {name for name, counted in counts if counted == "changes"}


def test_kernels_keep_their_results_and_both_tools_read_them():
    assert "random orders" in changers(random_passes.kernel_case(14, orders=2), "results", "exchange")


def test_hazards_keep_their_results():
    flags = [f"--{name}" for name in random_passes.OPTIONS if name.startswith("affine-") and "unroll" not in name]
    flags += ["--affine-loop-unroll-jam=unroll-jam-factor=2", "--affine-super-vectorize=virtual-vector-size=2,4"]
    assert changers(replace(random_passes.hazard_case(0), pipelines=[(flag,) for flag in flags]), "results")


@pytest.mark.parametrize("seed", [1, 2])
def test_random_nests_keep_their_results_and_both_tools_read_them(seed):
    assert "random orders" in changers(random_passes.nest_case(seed), "results", "exchange")


@pytest.mark.parametrize("seed", [0, 1, 4, 5])
def test_random_chains_keep_their_results(seed):
    assert changers(random_passes.chain_case(seed, ["affine-loop-fusion"], orders=1), "results")


def test_a_nest_with_distance_one_and_minus_one_is_not_tiled():
    assert not changers(random_passes.written_case(SKEWED, (("--affine-loop-tile=tile-size=4",),)), "results")


def test_fusion_applies_an_update_in_place_once():
    pipelines = (("--affine-loop-fusion",), ("--affine-loop-fusion=maximal",))
    assert changers(random_passes.written_case(UPDATE_IN_PLACE, pipelines), "results")


def test_a_loop_made_parallel_by_mistake_is_found(monkeypatch):
    monkeypatch.setattr("lamina.analysis.affine.dependences.Analysis.carried_by", lambda self, loop: None)
    failures, _ = check(random_passes.written_case(SKEWED, (("--affine-parallelize",),)), ["results"])
    assert [failure.kind for failure in failures] == ["our output, run by upstream: _WrongResultError"]
