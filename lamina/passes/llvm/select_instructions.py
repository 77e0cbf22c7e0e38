"""Picks the instructions that LLVM would not find by itself."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.scf import ForOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.dialects import facts
from lamina.dialects.packed import DotOp
from lamina.passes.llvm import rules
from lamina.passes.llvm.arm import rules as arm
from lamina.passes.llvm.arm.lane_operands import take_from_lanes
from lamina.passes.llvm.hexagon import rules as hexagon
from lamina.passes.llvm.hexagon.scalar_loops import roll_up
from lamina.passes.llvm.words import spelled_out
from lamina.passes.llvm.x86 import rules as x86

_RULES = {"avx2": x86.RULES, "neon": arm.RULES, "hvxv65": hexagon.RULES}  # by the feature that they need


class SelectInstructionsPass(ModulePass):
    """Takes narrowed vector code, and leaves `llvm.call_intrinsic` where a rule for the processor applies.

    There are rules for AVX2, AVX-512, NEON and HVX. Any other processor keeps the generic vectors.
    """

    name = "select-instructions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = facts.target(op)
        for loop in [inner for inner in op.walk() if isinstance(inner, ForOp)] if target.multiplies_by_lanes else ():
            take_from_lanes(loop, target)
        blocks = dict.fromkeys(inner.parent for inner in op.walk() if rules.has_lanes(inner))
        chosen = [rule for feature, some in _RULES.items() if target.has(feature) for rule in some]
        for block in filter(None, blocks):
            for names, rule in chosen:
                rules.apply(rule, names, block, target)
            if target.has_hvx:
                roll_up(block)
        for dot in [inner for inner in op.walk() if isinstance(inner, DotOp)]:
            Rewriter.replace_op(dot, [], [spelled_out(dot)])
