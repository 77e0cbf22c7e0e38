"""Keeps long float sums accurate."""

from collections.abc import Callable, Sequence

from lamina.analysis.algebra import apply, maximum, minimum, most_points, reduction, replace
from lamina.analysis.bounds import is_modest
from lamina.analysis.cost import rounds
from lamina.analysis.expr import Expr, index, loads_in, reductions_in
from lamina.analysis.products import operands
from lamina.analysis.ranges import FULL
from lamina.analysis.stages import Pipeline
from lamina.analysis.typical import Typical
from lamina.passes.image.outlining import Site, every_site
from lamina.passes.image.rewriting import PipelinePass
from lamina.passes.image.split_reductions import cut
from lamina.scalars import I64

_BLOCK = 32  # the terms that one accumulator takes in its own precision
SHORT_SUM = 4 * _BLOCK  # a sum of no more terms needs no blocks
_WINDOW = 128  # a window that is likely to be no longer is summed in blocks of as many, with no change of precision
_LANES = 8  # about how many accumulators share a block of neighbouring terms

_Summing = Callable[[Expr, Sequence[Expr]], Expr]


class BlockSumsPass(PipelinePass):
    """Takes a long float sum in blocks, whose totals are added in `f64` or in blocks again."""

    name = "image-block-sums"
    is_optional = False

    def rewrite(self, pipeline: Pipeline) -> None:
        typical = Typical(pipeline)
        lanes = 1 if pipeline.target and (pipeline.target.scalar or pipeline.target.gpu) else _LANES
        accurately = _in_many_levels if pipeline.target and not pipeline.target.has_f64 else _in_doubles
        for site in every_site(pipeline):
            site.rewrite(lambda expr, site=site: _in_blocks(expr, site, lanes, typical, accurately))


def _in_blocks(expr: Expr, site: Site, lanes: int, typical: Typical, accurately: _Summing) -> Expr:
    if expr.op != "reduce" or expr.data != "sum" or not expr.type.is_float or most_points(expr.args[2:]) <= SHORT_SUM:
        return expr
    term, _, *outer, inner = expr.args
    ends = [read.args[-1].free for read in loads_in([term]) if read.args]
    across_lanes = any(site.loops and site.loops[-1] in end for end in ends)
    size = _BLOCK if across_lanes else _BLOCK * lanes
    if not is_modest(inner):
        is_plain = not outer and not reductions_in([term])
        return _head_and_tail(term, inner, accurately) if is_plain else accurately(term, expr.args[2:])
    if across_lanes and not outer and rounds(typical([inner])[0]) <= _WINDOW and _slides(term, inner, site):
        return _nested(term, inner, [_WINDOW])
    if across_lanes and len(site.loops) > 1 and operands(expr, site.loops[-2], site.loops[-1:]):
        return _in_levels(term, outer, inner)
    if most_points([inner]) > size:
        block, inner, term = cut(inner, size, term)
        outer.append(block)
    return accurately(reduction("sum", term, [inner]), outer) if outer else expr


def _in_doubles(term: Expr, loops: Sequence[Expr]) -> Expr:
    return apply(f"to_{term.type.name}", reduction("sum", apply("to_f64", term), loops))


def _in_many_levels(term: Expr, loops: Sequence[Expr]) -> Expr:
    for loop in reversed(loops):
        term = _nested(term, loop, [_BLOCK] * 3 * is_modest(loop))
    return term


def _nested(term: Expr, loop: Expr, sizes: Sequence[int]) -> Expr:
    """The sum in blocks of the first size, those in blocks of the second, and so on."""
    for size in sizes:
        if most_points([loop]) > size:
            block, loop, term = cut(loop, size, term)
            term, loop = reduction("sum", term, [loop]), block
    return reduction("sum", term, [loop])


def _head_and_tail(term: Expr, loop: Expr, accurately: _Summing) -> Expr:
    """For bounds too wide to cut into blocks. Such a loop is seldom long, so its first terms go without `f64`."""
    lo, hi = loop.args
    split = minimum(lo, FULL[I64].hi - _BLOCK) + _BLOCK
    head, tail = index(loop.data.label, lo, minimum(split - 1, hi)), index("tail", maximum(lo, split), hi)
    first, rest = (replace([term], {loop: part})[0] for part in (head, tail))
    return reduction("sum", first, [head]) + accurately(rest, [tail])


def _in_levels(term: Expr, outer: Sequence[Expr], inner: Expr) -> Expr:
    """Blocks of blocks, with no change of precision, which for a matrix product's many results would take too long.

    Each level costs every result a few instructions, so the first terms, which are usually all, go through only two.
    """

    def nested(part: Expr, sizes: Sequence[int]) -> Expr:
        return _nested(replace([term], {inner: part})[0], part, sizes)

    (lo, hi), label, first = inner.args, inner.data.label, SHORT_SUM * _BLOCK
    if most_points([inner]) <= first:
        total = nested(inner, [SHORT_SUM])
    else:
        head, tail = index(label, lo, minimum(lo + first - 1, hi)), index(label, lo + first, hi)
        total = nested(head, [SHORT_SUM]) + nested(tail, [SHORT_SUM, _BLOCK, _BLOCK])
    for counter in reversed(outer):
        total = reduction("sum", total, [counter])
    return total


def _slides(term: Expr, offset: Expr, site: Site) -> bool:
    return any(offset in i.free and not i.free.isdisjoint(site.loops) for read in loads_in([term]) for i in read.args)
