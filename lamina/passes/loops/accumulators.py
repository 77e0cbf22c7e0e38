"""Separates what a round adds to a reduction from the running total."""

from math import inf

from xdsl.dialects.arith import IntegerOverflowAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from lamina.analysis.affine.reductions import Reduction
from lamina.dialects.upstream.affine import ForOp
from lamina.passes import ops
from lamina.passes.loops import building

_NEUTRAL = {"addf": -0.0, "mulf": 1.0, "maximumf": -inf, "minimumf": inf, "addi": 0, "muli": 1, "andi": -1, "ori": 0}
KINDS = tuple(_NEUTRAL)


def start_from_neutral(loop: ForOp, reduction: Reduction) -> None:
    """Leaves the loop's accumulator unused, so that each round yields its own contribution alone."""
    accumulator, first = reduction.accumulator, reduction.combiners[0]
    for op in reduction.combiners:
        if "overflowFlags" in op.properties:  # a partial result may overflow where the running total did not
            op.properties["overflowFlags"] = IntegerOverflowAttr("none")
    if first.name == f"arith.{reduction.kind}" and accumulator in first.operands:
        Rewriter.replace_op(first, [], [operand for operand in first.operands if operand is not accumulator])
    else:
        neutral = ops.constant(_NEUTRAL[reduction.kind], ops.element_of(accumulator), ops.lanes_of(accumulator))
        (use,) = accumulator.uses
        use.operation.operands[use.index] = building.insert(building.located(neutral, loop), loop).results[0]


def combined(reduction: Reduction, total: SSAValue, part: SSAValue) -> Operation:
    """An op that joins two results, with the flags of the reduction's own."""
    like = reduction.combiners[-1]
    flags = {name: flag for name, flag in like.properties.items() if name == "fastmath"}
    return building.located(ops.create(f"arith.{reduction.kind}", [total, part], total.type, **flags), like)
