"""Replaces math functions by arithmetic that vectorizes."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32, f64
from xdsl.ir import Block
from xdsl.passes import ModulePass

from lamina.analysis.expr import symbol
from lamina.analysis.ranges import FULL, Range
from lamina.dialects import facts
from lamina.dialects.image import ELEMENTS
from lamina.passes.affine.approximations import approximate
from lamina.passes.scalar_code import MATH_OPS, ScalarCode

_FUNCTIONS = {op: name for name, op in MATH_OPS.items()}
_WITHIN_FOUR_ULP = ("exp", "log", "log2", "sin", "cos")


class ExpandMathPass(ModulePass):
    """Takes scalar `math.exp` and its kin, and leaves polynomials, with any slow path under an `scf.if`.

    A GPU keeps the functions for which OpenCL promises as much accuracy.
    """

    name = "expand-math"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = facts.target(op)
        expanded = {name for name, function in _FUNCTIONS.items() if not (target.gpu and function in _WITHIN_FOUR_ULP)}
        for call in [inner for inner in op.walk() if inner.name in expanded and inner.results[0].type in (f32, f64)]:
            type, code = ELEMENTS[call.results[0].type], ScalarCode(block := Block(), strict_fp=True)
            domain = facts.get(call, facts.DOMAIN, [FULL[type]] * len(call.operands))
            args = [symbol(f"x{position}", type, Range(*known)) for position, known in enumerate(domain)]
            for arg, operand in zip(args, call.operands, strict=True):
                code.bind(arg, operand)
            formula = approximate(_FUNCTIONS[call.name], args, target.has_fma, widens=not target.avoids_f64)
            call.results[0].replace_all_uses_with(code.value(formula))
            assert call.parent
            call.parent.insert_ops_before([block.detach_op(made) for made in list(block.ops)], call)
            call.parent.erase_op(call)
