"""Applies an instruction to vectors of any length, a register at a time."""

from collections.abc import Sequence

from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor

_LEAST_BYTES = 16


def bytes_of(vector: SSAValue) -> int:
    return (ops.lanes_of(vector) or 0) * ops.bits_of(vector) // 8


def fills_registers(vector: SSAValue) -> bool:
    return bytes_of(vector) >= _LEAST_BYTES and bytes_of(vector).bit_count() == 1


def fenced(at: Cursor, vector: SSAValue) -> SSAValue:
    """The same, but LLVM cannot see where it comes from, and so cannot put it in a worse form."""
    return at.bitcast(at.intrinsic("llvm.arithmetic.fence", [at.bitcast(vector, f32)]), ops.element_of(vector))


def in_registers(
    at: Cursor, name: str, size: int, operands: Sequence[SSAValue], type: Attribute, more: Sequence[SSAValue] = ()
) -> SSAValue:
    """Calls the intrinsic on each `size` bytes of the operands, with `more` after them, and joins what it gives."""
    pieces = zip(*(at.split(operand, 8 * size // ops.bits_of(operand)) for operand in operands), strict=True)
    return at.concatenate([at.intrinsic(name, [*piece, *more], type) for piece in pieces])
