"""Stores the outcome of a test in the place of the values that are only ever tested."""

from collections import defaultdict

from lamina.analysis.algebra import apply
from lamina.analysis.expr import Array, Expr, load, postorder
from lamina.analysis.stages import Pipeline, Stage, new_axes, new_stage
from lamina.passes.image.outlining import Site, every_site, sites
from lamina.passes.image.rewriting import PipelinePass
from lamina.scalars import I64


class StoreTestsPass(PipelinePass):
    """k < f[i] -> above[i], where all the reads of an integer stage, at several places, meet one constant threshold.

    Each point is then tested once, and takes a byte.
    """

    name = "image-store-tests"

    def rewrite(self, pipeline: Pipeline) -> None:
        thresholds, reads = defaultdict[Array, set[int | None]](set), defaultdict[Array, set[Expr]](set)
        for site in every_site(pipeline):
            for user, operands in [(None, site.exprs), *((expr, expr.args) for expr in postorder(site.exprs))]:
                for read in (operand for operand in operands if operand.op == "load"):
                    thresholds[read.data].add(_threshold(user) if user else None)
                    reads[read.data].add(read)
        tests: dict[Array, Stage] = {}
        for site in sites(pipeline):
            stage = site.step
            if isinstance(stage, Stage) and not stage.is_whole and len(reads[stage]) > 1:
                threshold, *others = thresholds[stage]
                if threshold is not None and not others:
                    tests[stage] = _test_stage(site, stage, threshold)
        for site in sites(pipeline) if tests else ():
            if site.step not in tests.values():
                site.rewrite(lambda expr: _with_stored_test(expr, tests))


def _threshold(test: Expr) -> int | None:
    """The k for which a comparison of an integer with a constant says whether it is above k, or is not."""
    if test.op not in ("lt", "le") or test.args[0].type is not I64:
        return None
    a, b = test.args
    return a.data - (test.op == "le") if a.is_constant else b.data - (test.op == "lt") if b.is_constant else None


def _test_stage(site: Site, stage: Stage, threshold: int) -> Stage:
    axes = new_axes(stage.axis_names, stage.extents)
    test = new_stage(f"{stage.label}.above", axes, apply("lt", threshold, load(stage, axes)), stage.extents)
    site.steps.insert(site.steps.index(stage) + 1, test)
    return test


def _with_stored_test(expr: Expr, tests: dict[Array, Stage]) -> Expr:
    for position, read in enumerate(expr.args):
        if read.op == "load" and read.data in tests:
            is_above = load(tests[read.data], read.args)
            return is_above if position else apply("not", is_above)
    return expr
