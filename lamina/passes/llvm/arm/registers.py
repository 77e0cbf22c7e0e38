"""Calls NEON's intrinsics, whose names need no types."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, SSAValue

from lamina.dialects.upstream.defining import bits_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.registers import in_registers

REGISTER_BYTES = 16


def by_register(at: Cursor, name: str, operands: Sequence[SSAValue], element: Attribute | None = None) -> SSAValue:
    """The operands fill whole registers. So does the result, whose lanes are the first operand's unless given."""
    element = element or ops.element_of(operands[0])
    type = ops.shaped(element, 8 * REGISTER_BYTES // bits_of(element))
    return in_registers(at, f"llvm.aarch64.neon.{name}", REGISTER_BYTES, operands, type)


def halved(at: Cursor, name: str, value: SSAValue) -> SSAValue:
    """By an instruction that narrows a register into half of one."""
    type = ops.shaped(IntegerType(ops.bits_of(value) // 2), 8 * REGISTER_BYTES // ops.bits_of(value))
    return in_registers(at, f"llvm.aarch64.neon.{name}", REGISTER_BYTES, [value], type)
