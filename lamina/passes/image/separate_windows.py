"""Splits reductions over 2-D windows into two 1-D ones."""

import math

from lamina.analysis.algebra import most_points, reduction, replace
from lamina.analysis.expr import ONE, Expr, load
from lamina.analysis.stages import Pipeline, new_axes, new_stage, reclamped
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.writer import PipelinePass
from lamina.scalars import I64

_MAX_FACTORS = 8


class SeparateWindowsPass(PipelinePass):
    """sum(t(y + i, x + j) for i, j) -> sum(across[y + i, x] for i), where across[y, x] = sum(t(y, x + j) for j).

    The same for `min` and `max`, and for integer sums with a weight for each `i`. Neighbouring rows share `across`.
    """

    name = "image-separate-windows"

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in sites(pipeline):
            site.rewrite(lambda expr, site=site: _separated(expr, site) or expr)


def _separated(expr: Expr, site: Site) -> Expr | None:
    if expr.op != "reduce" or expr.data not in ("sum", "min", "max") or not site.can_outline(expr):
        return None
    term, _, *window = expr.args
    indices = site.indices_of(expr)
    if len(window) < 2 or any(end.free for offset in window for end in offset.args):
        return None
    axes = new_axes([counter.data.label for counter in indices], None)
    for position, counter in enumerate(indices):
        for offset in (offset for offset in window if most_points([offset]) > 2):
            shifted = [axis - offset if i is counter else axis for axis, i in zip(axes, indices, strict=True)]
            weight, rest = _factored(term, offset)
            (moved,) = replace([rest], dict(zip(indices, shifted, strict=True)))
            if offset not in moved.free and axes[position] in moved.free and (weight is None or expr.data == "sum"):
                across = reduction(expr.data, reclamped(moved), [other for other in window if other is not offset])
                stage = new_stage(f"{site.label}.across", axes, across)
                site.insert(stage)
                row = load(stage, [i + offset if i is counter else i for i in indices])
                return reduction(expr.data, row if weight is None else weight * row, [offset])
    return None


def _factored(term: Expr, offset: Expr) -> tuple[Expr | None, Expr]:
    """The factors of an integer product that depend on the offset alone, and the others."""
    weights, others, pending = list[Expr](), list[Expr](), [term]
    while pending and term.type is I64 and len(weights) + len(others) < _MAX_FACTORS:
        factor = pending.pop()
        if factor.op == "mul":
            pending += factor.args
        else:
            (weights if factor.free == frozenset([offset]) else others).append(factor)
    if pending or not weights:
        return None, term
    return math.prod(weights, start=ONE), math.prod(others, start=ONE)
