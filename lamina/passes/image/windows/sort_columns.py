"""Sorts each column of a median's window once, for all the windows that hold it."""

from lamina.analysis.algebra import replace
from lamina.analysis.cost import constant_extent
from lamina.analysis.expr import TRUE, Expr
from lamina.analysis.stages import Pipeline
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass
from lamina.passes.image.windows.medians import MAX_SIDE, in_order, median_of_lines
from lamina.passes.image.windows.positions import sliding

_MIN_SIDE = 4  # the lines of a smaller window are shared in registers, by rows that run together


class SortColumnsPass(PipelinePass):
    """median(t(y + i, x + j) for i, j) -> comparisons of rank(k)[y, x + j], the k-th least of t(y + i, x) over i."""

    name = "image-sort-columns"

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in sites(pipeline):
            site.rewrite(lambda expr, site=site: _from_columns(expr, site) or expr)


def _from_columns(expr: Expr, site: Site) -> Expr | None:
    if expr.op != "reduce" or expr.data != "median" or expr.args[1] is not TRUE or not site.can_share(expr):
        return None
    term, _, *window = expr.args
    if len(window) != 2 or not all(_MIN_SIDE <= (constant_extent(i) or 0) <= MAX_SIDE for i in window):
        return None
    choices = [found for offset in window if (found := sliding(term, offset, site)) and found.stride == 1]
    if not (across := max(choices, key=lambda found: site.loops.index(found.point), default=None)):
        return None
    (down,) = (offset for offset in window if offset is not across.offset)
    column = in_order([replace([across.function], {down: at})[0] for at in _values(down)])
    ranks = [across.stored(value, f"rank{k}")[1] for k, value in enumerate(column)]
    return median_of_lines([replace(ranks, {across.offset: at}) for at in _values(across.offset)])


def _values(offset: Expr) -> list[Expr]:
    return [offset.args[0] + step for step in range(constant_extent(offset) or 0)]
