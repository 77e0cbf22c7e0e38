"""Builds long windows from short blocks, which neighbouring windows share."""

import math

from lamina.analysis.algebra import apply, ceildiv, clamp, floordiv, minimum, most_points, reduction, replace
from lamina.analysis.bounds import Interval, is_modest
from lamina.analysis.expr import ZERO, Expr, index
from lamina.analysis.running import running_window
from lamina.analysis.stages import Pipeline, reclamped
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass
from lamina.passes.image.windows.positions import sliding

_LONG_WINDOW = 11


class BlockWindowsPass(PipelinePass):
    """sum(t(x + j) for n values of j) -> sum(block[x + k * b] for b), where block[x] = sum(t(x + j) for j in range(k)).

    With `k` the root of `n`, which may be a parameter, a point costs about `2 * k` terms. The same for `min` and
    `max`. Nothing is subtracted, so an infinity or NaN stays inside its windows. An integer sum down the rows becomes a
    running sum instead.
    """

    name = "image-block-windows"

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in sites(pipeline):
            site.rewrite_terms(lambda expr, site=site: _running(expr, site) or _blocked(expr, site) or expr)


def _running(expr: Expr, site: Site) -> Expr | None:
    """The lowering keeps a running sum, if it has a stage of its own."""
    indices = site.indices_of(expr) if expr.op == "reduce" and site.can_share(expr) else []
    is_down_rows = len(indices) > 1 and indices[0] in site.loops and running_window(expr, indices[0])
    return site.outline(expr, "running") if is_down_rows else None


def _blocked(expr: Expr, site: Site) -> Expr | None:
    if expr.op != "reduce" or expr.data not in ("sum", "min", "max") or len(expr.args) != 3:
        return None
    kind, (term, _, offset) = expr.data, expr.args
    (lo, hi), longest = offset.args, most_points([offset])
    if longest < _LONG_WINDOW or not is_modest(offset) or len(offset.free) > 1 or offset.arrays:
        return None
    if not site.can_share(expr) or not (window := sliding(term, offset, site)) or window.stride != 1:
        return None
    length, root = Interval(lo, hi).extent, math.isqrt(longest)
    size = clamp(apply("to_i32", apply("sqrt", apply("to_f32", length))), 1, root)
    within = index("within", ZERO, size - 1)
    _, block = window.stored(reduction(kind, window.shifted(within), [within]), "block")

    def blocks(count: Expr) -> Expr:
        """The count's range is stated, since it decides how wide a sum's lanes are."""
        counter = index("block", ZERO, minimum(count, root + 3) - 1)
        start = lo + size * counter
        return reduction(kind, replace([block], {offset: minimum(start, hi - size + 1)})[0], [counter])

    if kind != "sum":
        return blocks(ceildiv(length, size))  # the last overlaps the one before
    rest = index("rest", hi + 1 - apply("mod", clamp(length, 0, longest), size), hi)
    return blocks(floordiv(length, size)) + reduction(kind, reclamped(replace([term], {offset: rest})[0]), [rest])
