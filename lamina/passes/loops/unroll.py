"""Unrolls loops, in part or fully. The rounds keep their order, so no dependence stands in the way."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.analysis.affine import nests
from lamina.analysis.affine.polyhedra import pruned
from lamina.dialects.upstream.affine import ForOp
from lamina.passes.loops import building, copying
from lamina.passes.loops.building import Declined
from lamina.passes.loops.remainders import split_remainder
from lamina.passes.surgery import end_of

_FULL = -1


@dataclass(frozen=True)
class UnrollPass(ModulePass):
    """Unrolls the innermost loops, with a clean-up loop for the rounds that are left over."""

    name = "affine-loop-unroll"

    unroll_factor: int = 4
    """The copies of the body. With -1, a loop whose trip count is a number is unrolled fully."""
    unroll_full: bool = False
    """The spelling of `unroll-factor=-1` in MLIR 21 and before."""
    unroll_full_threshold: int | None = None
    """Instead, fully unrolls every loop of at most this many rounds, innermost or not."""
    unroll_up_to_factor: bool = False
    """Fully unrolls a loop with fewer rounds than the factor, which is otherwise left alone."""
    cleanup_unroll: bool = False
    """Fully unrolls a clean-up loop whose trip count is a number."""
    unroll_num_reps: int = 1
    """How many times to unroll the loops that are then innermost."""

    def __post_init__(self) -> None:
        if self.unroll_factor < 1 and self.unroll_factor != _FULL:
            raise ValueError("expected a factor of 1 or more, or -1")
        if min(self.unroll_num_reps, self.unroll_full_threshold or 0) < 0:
            raise ValueError("expected a count of 0 or more")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.unroll_full_threshold is not None:
            for loop in [inner for inner in op.walk(region_first=True) if isinstance(inner, ForOp)]:
                if (count := _trip_count(loop)) is not None and count <= self.unroll_full_threshold:
                    with building.attempt(loop, "unrolled"):
                        unroll_fully(loop)
            return
        finished: set[ForOp] = set()
        for _ in range(self.unroll_num_reps):
            loops = [loop for loop in op.walk() if isinstance(loop, ForOp) and nests.is_innermost(loop)]
            if finished.issuperset(loops):
                break
            for loop in [loop for loop in loops if loop not in finished]:
                finished.add(loop)
                with building.attempt(loop, "unrolled"):
                    self._unroll(loop)
                    if self.unroll_factor > 1:
                        finished.remove(loop)

    def _unroll(self, loop: ForOp) -> None:
        count, factor = _trip_count(loop), self.unroll_factor
        is_short = count is not None and count < factor and (self.unroll_up_to_factor or self.cleanup_unroll)
        if self.unroll_full or factor == _FULL or is_short:
            unroll_fully(loop)
            return
        rest = unroll(loop, factor)
        inline_single_round(loop)
        if rest and (count := _trip_count(rest)) is not None and (count == 1 or self.cleanup_unroll):
            unroll_fully(rest)


def _trip_count(loop: ForOp) -> int | None:
    return pruned(nests.span(loop), loop).count


def unroll(loop: ForOp, factor: int) -> ForOp | None:
    """The loop then runs `factor` rounds at a time. Returns the clean-up loop, if one is needed."""
    if factor == 1:
        return None
    copying.require_copyable(loop, factor)
    rest = split_remainder(loop, factor)
    copying.replicate(loop, factor)
    return rest


def unroll_fully(loop: ForOp) -> None:
    """Replaces the loop by a copy of its body for each round."""
    span = pruned(nests.span(loop), loop)
    if span.count is None:
        raise Declined("its trip count is not a constant")
    copying.require_copyable(loop, span.count)
    block, carried = loop.body.block, list[SSAValue](loop.inits)
    for number in range(span.count):
        copy: dict[SSAValue, SSAValue] = dict(zip(block.args[1:], carried, strict=True))
        if span.counter.first_use:
            copy[span.counter] = building.value_of(span.lower[0] + number * span.step, loop)
        for op in nests.body_ops(loop):
            building.insert(op.clone(copy), loop)
        carried = building.mapped(end_of(block).operands, copy)
    Rewriter.replace_op(loop, [], carried)


def inline_single_round(loop: ForOp) -> None:
    if _trip_count(loop) == 1:
        unroll_fully(loop)
