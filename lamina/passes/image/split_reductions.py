"""Reshapes long reductions, for threads."""

import math
from collections.abc import Sequence

from lamina.analysis.algebra import floordiv, minimum, most_points, reduction, replace
from lamina.analysis.bounds import is_modest
from lamina.analysis.cost import rounds
from lamina.analysis.expr import ZERO, Expr, index, postorder, reductions_in
from lamina.analysis.reductions import COMBINERS
from lamina.analysis.stages import Pipeline
from lamina.analysis.typical import Typical, typical_definitions
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass

_FEW_POINTS = 32  # a stage of no more has too few to share among threads
_MANY_TERMS = 1 << 14


class SplitReductionsPass(PipelinePass):
    """Gives a large reduction to few results a stage of partial results, one for each round of its outer loop.

    The split does not depend on the thread count.
    """

    name = "image-split-reductions"

    def rewrite(self, pipeline: Pipeline) -> None:
        typical, definitions = Typical(pipeline), typical_definitions(pipeline)
        for site in sites(pipeline):
            likely = definitions[site.definition].loops if site.definition else ()
            counts = dict(zip(site.loops, map(rounds, likely), strict=True))
            site.transform(lambda exprs, site=site, counts=counts: _with_partials(exprs, site, counts, typical))


def _with_partials(roots: Sequence[Expr], site: Site, counts: dict[Expr, int], typical: Typical) -> list[Expr]:
    split: dict[Expr, Expr] = {}
    for expr in postorder(roots, lambda e: () if e.op == "reduce" else e.args):
        if expr.op != "reduce" or expr.data not in COMBINERS or not site.can_outline(expr):
            continue
        term, _, outer, *inner = expr.args
        terms = math.prod(rounds(loop) for e in reductions_in(typical([expr])) for loop in e.args[2:])
        few = math.prod(count for loop, count in counts.items() if loop in expr.free) <= _FEW_POINTS
        if not few or terms < _MANY_TERMS or most_points([outer]) <= _FEW_POINTS or not is_modest(outer):
            continue
        if not inner and not any(outer in e.free for e in reductions_in([term])):
            outer, part, term = cut(outer, _MANY_TERMS, term)
            inner = [part]
        rest = reduction(expr.data, term, inner) if inner else term
        if site.can_outline(rest):
            split[expr] = reduction(expr.data, site.outline(rest, "partial"), [outer])
    return replace(roots, split)


def cut(loop: Expr, size: int, term: Expr) -> tuple[Expr, Expr, Expr]:
    """A loop over blocks, a loop within each, and the term for the latter."""
    lo, hi = loop.args
    block = index("block", ZERO, floordiv(hi - lo, size))
    part = index(loop.data.label, lo + size * block, minimum(lo + size * block + (size - 1), hi))
    return block, part, replace([term], {loop: part})[0]
