"""Calls HVX's intrinsics, which take every vector as 32-bit words."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.registers import bytes_of

REGISTER_BYTES = 128
WORDS = REGISTER_BYTES // 4


def fills_registers(vector: SSAValue) -> bool:
    return bytes_of(vector) > 0 and bytes_of(vector) % REGISTER_BYTES == 0


def registers_of(at: Cursor, *vectors: SSAValue) -> list[tuple[SSAValue, ...]]:
    """The first register of each, then the second of each, and so on."""
    return list(zip(*(at.split(at.bitcast(vector, i32), WORDS) for vector in vectors), strict=True))


def instruction(at: Cursor, name: str, operands: Sequence[SSAValue], registers: int = 1) -> SSAValue:
    return at.intrinsic(f"llvm.hexagon.V6.{name}.128B", operands, ops.shaped(i32, registers * WORDS))
