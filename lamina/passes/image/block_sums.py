"""Keeps long float sums accurate."""

from lamina.analysis.algebra import apply, most_points, reduction
from lamina.analysis.bounds import is_modest
from lamina.analysis.cost import Typical, rounds
from lamina.analysis.expr import Expr, loads_in
from lamina.analysis.stages import Pipeline
from lamina.passes.image.outlining import Site, every_site
from lamina.passes.image.split_reductions import cut
from lamina.passes.image.writer import PipelinePass

_BLOCK = 32  # the terms that one accumulator takes in its own precision
SHORT_SUM = 4 * _BLOCK  # a sum of no more terms needs no blocks
_WINDOW = 128  # a window that is likely to be no longer is summed in blocks of as many, with no change of precision
_LANES = 8  # about how many accumulators share a block of neighbouring terms


class BlockSumsPass(PipelinePass):
    """Takes a long float sum in blocks, whose totals are added in `f64`."""

    name = "image-block-sums"
    is_optional = False

    def rewrite(self, pipeline: Pipeline) -> None:
        typical = Typical(pipeline)
        lanes = 1 if pipeline.target and pipeline.target.scalar else _LANES
        for site in every_site(pipeline):
            site.rewrite(lambda expr, site=site: _in_blocks(expr, site, lanes, typical))


def _in_blocks(expr: Expr, site: Site, lanes: int, typical: Typical) -> Expr:
    if expr.op != "reduce" or expr.data != "sum" or not expr.type.is_float or most_points(expr.args[2:]) <= SHORT_SUM:
        return expr
    term, _, *outer, inner = expr.args
    ends = [read.args[-1].free for read in loads_in([term]) if read.args]
    across_lanes = any(site.loops and site.loops[-1] in end for end in ends)
    size = _BLOCK if across_lanes else _BLOCK * lanes
    if not is_modest(inner):
        return apply(f"to_{expr.type.name}", reduction("sum", apply("to_f64", term), expr.args[2:]))
    if across_lanes and not outer and rounds(typical([inner])[0]) <= _WINDOW and _slides(term, inner, site):
        block, inner, term = cut(inner, _WINDOW, term)
        return reduction("sum", reduction("sum", term, [inner]), [block])
    if most_points([inner]) > size:
        block, inner, term = cut(inner, size, term)
        outer.append(block)
    total = reduction("sum", apply("to_f64", reduction("sum", term, [inner])), outer) if outer else expr
    return apply(f"to_{expr.type.name}", total)


def _slides(term: Expr, offset: Expr, site: Site) -> bool:
    return any(offset in i.free and not i.free.isdisjoint(site.loops) for read in loads_in([term]) for i in read.args)
