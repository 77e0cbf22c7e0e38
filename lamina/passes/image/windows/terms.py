"""Computes once the terms that neighbouring windows share."""

from lamina.analysis.algebra import most_points, reduction
from lamina.analysis.cost import arithmetic
from lamina.analysis.expr import Expr
from lamina.analysis.reductions import COMBINERS
from lamina.analysis.stages import Pipeline
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass
from lamina.passes.image.windows.positions import sliding

_LEAST_COST = 4  # in instructions: a cheaper term is hardly more than the load that would take its place


class ShareTermsPass(PipelinePass):
    """sum(f(x + j) for j) -> sum(term[x + j] for j), where term[x] = f(x), as for the differences in block matching."""

    name = "image-share-terms"

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in sites(pipeline):
            site.rewrite(lambda expr, site=site: _shared(expr, site))


def _shared(expr: Expr, site: Site) -> Expr:
    if expr.op != "reduce" or expr.data not in COMBINERS or len(expr.args) != 3 or not site.can_share(expr):
        return expr
    term, _, offset = expr.args
    if most_points([offset]) < 3 or arithmetic([term], frozenset([offset])) < _LEAST_COST:
        return expr
    window = sliding(term, offset, site)
    if not window or window.stride != 1:
        return expr
    return reduction(expr.data, window.stored(window.function, "term")[1], [offset])
