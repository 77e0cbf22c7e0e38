"""Runs integer vector arithmetic in the narrowest lanes that give the same result."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.passes.vector.narrowing import Narrowing
from lamina.passes.vector.words import LaneWords


class NarrowLanesPass(ModulePass):
    """Takes vectors of `i64`, and leaves each operation as wide as its range, or as the bits that its users need.

    A GPU gains nothing from fewer than 32 bits, so its arithmetic keeps that many.
    """

    name = "narrow-lanes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = facts.target(op) if facts.TARGET in op.attributes else None
        if target and target.gpu:
            LaneWords(op).rewrite()
        else:
            doubles = bool(target and target.doubles_high_products)
            Narrowing(op, avoids_f64=bool(target and target.avoids_f64), doubles=doubles).rewrite()
