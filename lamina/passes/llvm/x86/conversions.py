"""Converts floats to 32-bit integers with the instructions themselves, which round and are defined for any float."""

from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.registers import bytes_of, fills_registers
from lamina.passes.llvm.x86.registers import by_register
from lamina.passes.ops import made_by
from lamina.target import Target

_NEAREST = {16: "sse2.cvtps2dq", 32: "avx.cvt.ps2dq.256", 64: "avx512.mask.cvtps2dq.512"}
_TOWARD_ZERO = {16: "sse2.cvttps2dq", 32: "avx.cvtt.ps2dq.256", 64: "avx512.mask.cvttps2dq.512"}
_CURRENT_ROUNDING = 4


def nearest_integer(conversion: Operation, target: Target) -> SSAValue | None:
    """fptosi(roundeven(v)) -> cvtps2dq(v)."""
    rounding, result = made_by(conversion.operands[0], "math.roundeven"), conversion.results[0]
    if not rounding or (ops.element_of(rounding.results[0]), ops.element_of(result)) != (f32, i32):
        return None
    return (
        converted(Cursor(conversion), target, rounding.operands[0], nearest=True) if fills_registers(result) else None
    )


def converted(at: Cursor, target: Target, value: SSAValue, nearest: bool) -> SSAValue:
    unmasked: list[SSAValue] = []
    if min(bytes_of(value), target.vector_bytes) == 64:
        unmasked = [at.constant(0, i32, 16), at.constant(-1, ops.integer(16)), at.constant(_CURRENT_ROUNDING, i32)]
    return by_register(at, target, _NEAREST if nearest else _TOWARD_ZERO, [value], i32, unmasked)
