"""Replaces float divisions of small integers by products."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.analysis.reciprocals import split_reciprocal
from lamina.dialects import facts
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.lifting import Lifter


class ExpandQuotientsPass(ModulePass):
    """f32(n) / c -> fma(n, high, n * low), where that is correctly rounded for every integer in the range of `n`."""

    name = "expand-quotients"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lift = Lifter()
        divisions = [inner for inner in op.walk() if inner.name == "arith.divf" and inner.results[0].type == f32]
        for division in divisions if facts.target(op).has_fma else ():
            n, divisor = division.operands[0], constant_of(division.operands[1])
            if not divisor or not isinstance(n.owner, Operation) or n.owner.name != "arith.sitofp":
                continue
            if ops.bits_of(integer := n.owner.operands[0]) == 64 and (
                parts := split_reciprocal(divisor, lift(integer).range)
            ):
                high, low = (ops.constant(part, f32) for part in parts)
                rest = ops.create("arith.mulf", [n, *low.results], f32)
                fused = ops.create("math.fma", [n, *high.results, *rest.results], f32)
                rest.location = fused.location = division.location
                Rewriter.replace_op(division, [high, low, rest, fused])
