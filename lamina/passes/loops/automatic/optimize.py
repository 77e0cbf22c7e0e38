"""The automatic optimizer of plain functions, as a pass."""

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.dialects import facts


class OptimizeLoopsPass(ModulePass):
    """Rewrites the loops of a plain module's entry point for vectors, registers, caches and threads.

    It leaves `scf` loops with the marks that `vectorize` and `outline-parallel` act on. A remark tells each decision,
    and why a loop is left as it is.
    """

    name = "plain-optimize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from lamina.passes.loops.automatic.runs import optimize_loops  # only this needs isl

        entry, has_gpu = facts.signature(op).name, facts.TARGET in op.attributes and facts.target(op).gpu
        for function in () if facts.get(op, facts.OVERLAPPING) or has_gpu else op.ops:
            if isinstance(function, func.FuncOp) and function.sym_name.data == entry:
                optimize_loops(op, function)
