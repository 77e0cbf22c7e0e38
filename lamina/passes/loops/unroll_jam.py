"""Unrolls a loop and fuses the copies of the loops inside it."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import ModuleOp, VectorType
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.affine import nests
from lamina.analysis.affine.dependences import Analysis
from lamina.analysis.affine.reductions import Reduction, carried_reduction
from lamina.analysis.affine.relations import Scope
from lamina.dialects import facts
from lamina.dialects.upstream.affine import ForOp
from lamina.passes import ops
from lamina.passes.loops import accumulators, building, copying
from lamina.passes.loops.building import Declined
from lamina.passes.loops.remainders import split_remainder
from lamina.passes.loops.unroll import inline_single_round
from lamina.passes.surgery import end_of


@dataclass(frozen=True)
class UnrollJamPass(ModulePass):
    """Unrolls the outermost loop of each nest and fuses the copies of its inner loops, unless a dependence forbids."""

    name = "affine-loop-unroll-jam"

    unroll_jam_factor: int = 4
    """The rounds of the outer loop that run together."""

    def __post_init__(self) -> None:
        if self.unroll_jam_factor < 1:
            raise ValueError("expected a factor of 1 or more")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        analysis = Analysis(op)
        for loop in nests.outermost_loops(op):
            with building.attempt(loop, "unrolled and jammed"):
                if nests.inner_loops(loop):
                    if not shared_loops(loop):
                        raise Declined("its inner loops are marked, or have bounds that change with its rounds")
                    building.require_none(analysis.against_jamming(loop, self.unroll_jam_factor))
                rest = unroll_and_jam(loop, self.unroll_jam_factor)
                for each in filter(None, (loop, rest)):
                    inline_single_round(each)


def unroll_and_jam(loop: ForOp, factor: int) -> ForOp | None:
    """The loop then runs `factor` rounds at a time. Returns the clean-up loop, if one is needed.

    An inner loop that the rounds cannot share is copied whole. `Analysis.against_jamming` says whether this is legal.
    """
    if factor == 1:
        return None
    copying.require_copyable(loop, factor)
    shared = shared_loops(loop)
    late = {position: _reorderable(loop, position) for position in _late_values(loop, shared)}
    rest = split_remainder(loop, factor)
    end = end_of(loop.body.block)
    for position, reduction in late.items():
        accumulators.start_from_neutral(loop, reduction)
        total = accumulators.combined(reduction, reduction.accumulator, end.operands[position])
        end.operands[position] = building.insert(total, end).results[0]
    copying.replicate(loop, factor, shared)
    return rest


def shared_loops(loop: ForOp) -> set[ForOp]:
    """The loops inside that run alike in all of its rounds. A mark of independence might not hold for the copies."""
    scope, found = Scope(loop), set[ForOp]()
    pending = [(inner, set[SSAValue]()) for inner in nests.inner_loops(loop)]
    while pending:
        inner, counters = pending.pop()
        is_marked = facts.PARALLEL in inner.attributes or facts.VECTORIZE in inner.attributes
        if not is_marked and all(map(scope.is_fixed, nests.span(inner).values - counters)):
            found.add(inner)
            pending += [(deeper, counters | {nests.counter(inner)}) for deeper in nests.inner_loops(inner)]
    return found


def _late_values(loop: ForOp, shared: set[ForOp]) -> Iterator[int]:
    """The positions of the carried values that a copy would need before the copy before it had made them."""
    block, yielded = loop.body.block, end_of(loop.body.block).operands
    starts: dict[Operation, int] = {}
    ends: dict[Operation, int] = {}
    for number, stretch in enumerate(copying.stretches(loop, shared)):
        for op in stretch if isinstance(stretch, list) else [stretch]:
            starts |= dict.fromkeys(op.walk(), number)
            ends[op] = number + isinstance(stretch, ForOp)
    for position, argument in enumerate(block.args[1:]):
        value = yielded[position]
        for _ in yielded:  # one carried value may be handed on as another
            if isinstance(value, BlockArgument) and value.block is block and value.index:
                value = yielded[value.index - 1]
        ready = ends.get(value.owner, 0) if isinstance(value.owner, Operation) else 0
        if any(starts.get(use.operation, ready) < ready for use in argument.uses):
            yield position


def _reorderable(loop: ForOp, position: int) -> Reduction:
    """The reduction that the value is, if its rounds may be combined in another order."""
    reduction = carried_reduction(loop, position)
    if not reduction or reduction.kind not in accumulators.KINDS:
        raise Declined("each round's inner loops wait for a value in `iter_args` from the round before")
    if not building.is_scalar(type := reduction.accumulator.type, "integer", "index", "float") and not _is_row(type):
        raise Declined(f"it carries a reduction of `{type}` through its inner loops")
    if not ops.is_integer(reduction.accumulator) and not all(map(_may_reassociate, reduction.combiners)):
        raise Declined("that would reorder a reduction of floats that lacks `fastmath<reassoc>`")
    return reduction


def _is_row(type: Attribute) -> bool:
    return isinstance(type, VectorType) and type.get_num_dims() == 1


def _may_reassociate(op: Operation) -> bool:
    return isinstance(flags := op.properties.get("fastmath"), FastMathFlagsAttr) and FastMathFlag.REASSOC in flags.data
