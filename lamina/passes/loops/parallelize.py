"""Turns loops whose rounds are independent into `affine.parallel`."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.analysis.affine import nests
from lamina.analysis.affine.dependences import Analysis
from lamina.analysis.affine.reductions import Reduction, carried_reductions
from lamina.dialects.upstream.affine import ForOp, ParallelOp
from lamina.passes.loops import accumulators, building
from lamina.passes.loops.building import Declined


@dataclass(frozen=True)
class ParallelizePass(ModulePass):
    """Turns each `affine.for` that carries no dependence into an `affine.parallel` of one dimension."""

    name = "affine-parallelize"

    max_nested: int | None = None
    """The most parallel loops that may be around one another."""
    parallel_reductions: bool = False
    """Also takes loops whose `iter_args` are all reductions. Sums of floats may then round differently."""

    def __post_init__(self) -> None:
        if (self.max_nested or 0) < 0:
            raise ValueError("expected a count of 0 or more")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        analysis = Analysis(op)
        for loop in [inner for inner in op.walk() if isinstance(inner, ForOp)]:
            depth = sum(isinstance(holder, ParallelOp) for holder, _ in nests.ancestors(loop))
            if self.max_nested is None or depth < self.max_nested:
                with building.attempt(loop, "parallelized"):
                    building.require_scalar(loop)
                    building.require_none(analysis.carried_by(loop))
                    parallelize(loop, self._reductions(loop))

    def _reductions(self, loop: ForOp) -> list[Reduction]:
        if (reductions := carried_reductions(loop)) is None:
            raise Declined("it carries a value in `iter_args` that is not a reduction")
        if reductions and not self.parallel_reductions:
            raise Declined("it carries a reduction, which needs `parallel-reductions`")
        return reductions


def parallelize(loop: ForOp, reductions: Sequence[Reduction] = ()) -> ParallelOp:
    """Takes the loop's `carried_reductions`. `Analysis.carried_by` says whether this is legal."""
    for each in reductions:
        value = each.accumulator
        if each.kind not in accumulators.KINDS or not building.is_scalar(value.type, "integer", "float"):
            raise Declined(f"`affine.parallel` cannot reduce `{value.type}` by `arith.{each.kind}`")
    block = loop.body.block
    for each in reductions:
        accumulators.start_from_neutral(loop, each)
    for argument in reversed(block.args[1:]):
        block.erase_arg(argument)
    parallel = ParallelOp.of(
        [loop.lower_map.data],
        loop.lower_operands,
        [loop.upper_map.data],
        loop.upper_operands,
        [nests.step(loop)],
        loop.detach_region(0),
        [each.kind for each in reductions],
        loop.result_types,
    )
    parallel.attributes, parallel.location = loop.attributes, loop.location
    totals = list(map(accumulators.combined, reductions, loop.inits, parallel.results))
    Rewriter.replace_op(loop, [parallel, *totals], [total.results[0] for total in totals])
    return parallel
