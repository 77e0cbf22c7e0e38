"""Chooses between masks by logic, since LLVM has no instruction for that choice."""

from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.target import Target


def chosen_mask(choice: Operation, target: Target) -> SSAValue | None:
    """select(c, a, b) -> b ^ (c & (a ^ b))."""
    condition, a, b = choice.operands
    if ops.bits_of(a) != 1 or not ops.lanes_of(condition):
        return None
    at = Cursor(choice)
    return at.make("arith.xori", [b, at.make("arith.andi", [condition, at.make("arith.xori", [a, b])])])
