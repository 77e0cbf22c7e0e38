"""A Lamina plugin: the op `curves.smoothstep`, its lowering, and a function for `.lam` programs."""

from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, ModuleOp, f32, f64
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import AnyOf, IRDLOperation, VarConstraint, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from lamina.plugin import Plugin


@irdl_op_definition
class SmoothstepOp(IRDLOperation):
    """Rises smoothly from 0, where `value` is `low`, to 1, where it is `high`."""

    name = "curves.smoothstep"
    T: ClassVar = VarConstraint("T", AnyOf.get(f32, f64))
    low = operand_def(T)
    high = operand_def(T)
    value = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$value `from` $low `to` $high attr-dict `:` type($result)"

    def __init__(self, low: SSAValue, high: SSAValue, value: SSAValue) -> None:
        super().__init__(operands=[low, high, value], result_types=[value.type])

    def verify_(self) -> None:
        if self.low is self.high:
            raise VerifyException("expected two edges, found the same value twice")


class ExpandSmoothstep(RewritePattern):
    """smoothstep(low, high, v) -> t * t * (3 - 2 * t), where t is (v - low) / (high - low), kept in 0..1."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SmoothstepOp, rewriter: PatternRewriter) -> None:
        add = rewriter.insert
        zero, one, two, three = (add(arith.ConstantOp(FloatAttr(n, op.result.type))) for n in (0, 1, 2, 3))
        t = add(arith.DivfOp(add(arith.SubfOp(op.value, op.low)), add(arith.SubfOp(op.high, op.low))))
        t = add(arith.MinnumfOp(add(arith.MaxnumfOp(t, zero)), one))
        slope = add(arith.SubfOp(three, add(arith.MulfOp(two, t))))
        rewriter.replace(op, arith.MulfOp(add(arith.MulfOp(t, t)), slope))


class LowerCurvesPass(ModulePass):
    """Replaces the ops of `curves` by arithmetic."""

    name = "lower-curves"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(ExpandSmoothstep()).rewrite_module(op)


def register(plugin: Plugin) -> None:
    plugin.add_dialect(Dialect("curves", [SmoothstepOp]))
    plugin.add_pass(LowerCurvesPass, at="input")
    plugin.add_function("smoothstep", SmoothstepOp)
