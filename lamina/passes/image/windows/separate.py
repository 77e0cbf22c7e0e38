"""Splits reductions over windows of several axes into one for each axis."""

import math

from lamina.analysis.algebra import all_of, apply, most_points, reduction, select
from lamina.analysis.cost import constant_extent
from lamina.analysis.expr import Expr
from lamina.analysis.stages import Pipeline
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass
from lamina.passes.image.windows.positions import Sliding, sliding
from lamina.passes.image.windows.weights import factors

_MAX_BUFFERED_ROWS = 3


class SeparateWindowsPass(PipelinePass):
    """sum(u(i) * v(j) * t(Y + i, X + j) for i, j) -> sum(v(j) * down[y, X + j] for j), with a new stage for the rest.

    The same for `min` and `max`. `Y` is any function of `y` and `X` of `x`, so this separates resampling too. Where
    nothing can be shared, as in a warp, the weights are still taken out of the inner sum.
    """

    name = "image-separate-windows"

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in sites(pipeline):
            _separate_all(site)


def _separate_all(site: Site) -> None:
    site.rewrite(lambda expr: _separated(expr, site) or expr)


def _separated(expr: Expr, site: Site) -> Expr | None:
    if expr.op != "reduce" or expr.data not in ("sum", "min", "max") or len(window := expr.args[2:]) < 2:
        return None
    if any(offset in other.free for offset in window for other in window if other is not offset):
        return None
    parts = factors(expr.args[0], window) if expr.data == "sum" else [expr.args[0]]
    splits = {offset: _split(expr, parts, offset) for offset in window}
    choices = [
        found
        for offset, (_, inner) in splits.items()
        if site.can_share(expr) and (found := sliding(inner, offset, site)) and _overlaps(found)
    ]
    if not choices:
        weight, inner = splits[offset := window[0]]
        return None if weight.is_constant else _joined(expr, offset, weight, inner)
    choices.sort(key=lambda found: site.loops.index(found.point))
    # A few rows wait in line buffers. Otherwise rows are combined first, in whole vectors, which leaves one.
    last = choices[0] if _takes_few_rows(choices[0]) else choices[-1]
    inner_site, read = last.stored(last.function, "across" if last is choices[0] else "down")
    _separate_all(inner_site)
    return _joined(expr, last.offset, splits[last.offset][0], read)


def _overlaps(window: Sliding) -> bool:
    """Whether neighbouring windows have enough in common, or else gather what could be read in whole vectors."""
    return not window.stride or most_points([window.offset]) > max(window.stride, 2)


def _takes_few_rows(window: Sliding) -> bool:
    moves_slowly = window.stride == 1 or (window.base.op == "floordiv" and window.base.args[0] is window.point)
    return moves_slowly and (constant_extent(window.offset) or math.inf) <= _MAX_BUFFERED_ROWS


def _split(reduce: Expr, parts: list[Expr], offset: Expr) -> tuple[Expr, Expr]:
    """The weight of an offset, and the reduction over the other offsets that it multiplies."""
    others = [other for other in reduce.args[2:] if other is not offset]
    weights = [factor for factor in parts if factor.free.isdisjoint(others) and len(parts) > 1]
    rest = [factor for factor in parts if factor not in weights]
    one = reduce.like(1)
    return _product(weights, one), reduction(reduce.data, _product(rest, one), others)


def _joined(reduce: Expr, offset: Expr, weight: Expr, inner: Expr) -> Expr:
    joined = reduction(reduce.data, apply("mul", weight, inner), [offset])
    if weight.range.finite:
        return joined
    # A sum of no terms is zero, whatever their weights would be.
    return select(all_of(apply("le", *other.args) for other in reduce.args[2:] if other is not offset), joined, 0)


def _product(parts: list[Expr], one: Expr) -> Expr:
    return math.prod(parts[1:], start=parts[0]) if parts else one
