"""Types and numbers that a pass cannot work with make it decline, and leave valid IR."""

import pytest

from lamina.analysis.affine import groups
from lamina.dialects.verify import verify
from lamina.passes import remarks
from lamina.passes.loops.code_motion import AffineLoopInvariantCodeMotionPass as CodeMotion
from lamina.passes.loops.fusion import AffineLoopFusionPass as Fusion
from lamina.passes.loops.normalize import NormalizePass
from lamina.passes.loops.parallelize import ParallelizePass
from lamina.passes.loops.super_vectorize import AffineSuperVectorizePass as Vectorize
from lamina.passes.loops.tile import TilePass
from lamina.passes.loops.unroll import UnrollPass
from lamina.passes.loops.unroll_jam import UnrollJamPass
from tests.analysis.affine.small_nests import loops_of, parse


def copy(element="f32", bounds="0 to %n", source="%i"):
    return f"""affine.for %i = {bounds} {{
      %v = affine.load %A[{source}] : memref<?x{element}>
      affine.store %v, %B[%i] : memref<?x{element}>
    }}"""


def function(body, element="f32", start="f32"):
    memref = f"memref<?x{element}>"
    return parse(f"func.func @f(%A: {memref}, %B: {memref}, %n: index, %start: {start}) {{\n{body}\nreturn\n}}")


def remarks_of(transformation, module):
    heard = []
    with remarks.heard_by(lambda severity, op, text: heard.append(text)):
        transformation.apply(None, module)
    verify(module)
    return "\n".join(heard)


@pytest.mark.parametrize("transformation", [TilePass(), UnrollPass(), UnrollJamPass(), NormalizePass(), Vectorize()])
@pytest.mark.parametrize("bounds", [f"{2**63 - 11} to {2**63 - 1}", f"1 to %n step {2**62}"])
def test_an_index_does_not_overflow(transformation, bounds):
    assert "might overflow" in remarks_of(transformation, function(copy(bounds=bounds)))


@pytest.mark.parametrize("element", ["complex<f32>", "memref<f32>", "ui8"])
def test_elements_that_have_no_zero(element):
    assert "not vectorized: it accesses" in remarks_of(Vectorize(), function(copy(element), element))
    assert "not hoisted" in remarks_of(CodeMotion(), function(copy(element, source="7"), element))


@pytest.mark.parametrize(
    "transformation", [Vectorize(vectorize_reductions=True), ParallelizePass(parallel_reductions=True), UnrollJamPass()]
)
@pytest.mark.parametrize("type", ["tensor<4xi32>", "vector<2x2xi32>"])
def test_reductions_of_shaped_values(transformation, type):
    body = f"""%all = affine.for %i = 0 to 8 iter_args(%outer = %start) -> {type} {{
      %row = affine.for %j = 0 to 8 iter_args(%sum = %outer) -> {type} {{
        %next = arith.addi %sum, %start : {type}
        affine.yield %next : {type}
      }}
      affine.yield %row : {type}
    }}"""
    assert f"`{type}`" in remarks_of(transformation, function(body, start=type))


def test_a_long_chain_is_fused_in_pieces():
    module = function("\n".join([copy()] * 65))
    assert "more than 64 nests" in remarks_of(Fusion(), module)
    assert len(loops_of(module)) == 2


def test_past_the_analysis_limits_nothing_is_fused(monkeypatch):
    monkeypatch.setattr("lamina.analysis.affine.dependences.Analysis.carried_by", lambda self, loop: None)
    monkeypatch.setattr(groups, "_MAX_PAIRS", 0)
    assert "not fused" in remarks_of(Fusion(), function(copy() + copy()))
