"""Adds neighbouring lanes as they are widened, where a loop only wants the sum of them all."""

from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.arm.registers import by_register
from lamina.passes.llvm.matching import is_only_summed
from lamina.passes.llvm.registers import fills_registers
from lamina.target import Target


def partial_sum(extension: Operation, target: Target) -> SSAValue | None:
    """total += extui(v) -> total += uaddlp(v), with zeros in the other lanes; saddlp for `extsi`."""
    (value,), term = extension.operands, extension.results[0]
    if not ops.is_integer(term) or ops.bits_of(value) not in (8, 16, 32) or not fills_registers(value):
        return None
    if ops.bits_of(term) not in (16, 32, 64) or not is_only_summed(term):
        return None
    at, name = Cursor(extension), "saddlp" if extension.name == "arith.extsi" else "uaddlp"
    while ops.bits_of(value) < ops.bits_of(term):
        value = by_register(at, name, [value], ops.integer(2 * ops.bits_of(value)))
    padding = at.constant(0, ops.element_of(term), (ops.lanes_of(term) or 0) - (ops.lanes_of(value) or 0))
    return at.concatenate([value, padding])
