"""Narrows lanes a half at a time, with the instructions that saturate where that saves a clamp.

LLVM finds only some of those, and would go from 32 bits to bytes by a slow lookup in four registers.
"""

from xdsl.dialects.builtin import i8
from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.arm.registers import REGISTER_BYTES, halved
from lamina.passes.llvm.registers import bytes_of, fenced, fills_registers
from lamina.passes.llvm.saturation import saturation_of
from lamina.passes.ops import made_by
from lamina.target import Target


def narrow(truncation: Operation, target: Target) -> SSAValue | None:
    """trunci(clamp(v, lo, hi)) -> sqxtn, sqxtun or uqxtn, and then what is left of the clamp in the narrow lanes."""
    (source,), bits = truncation.operands, ops.bits_of(truncation.results[0])
    at = Cursor(truncation)
    if made_by(source, "arith.extui", "arith.extsi") and ops.bits_of(ops.owner(source).operands[0]) >= bits:
        source = ops.owner(source).operands[0]
    if (
        bits not in (8, 16, 32)
        or not fills_registers(source)
        or 2 * bytes_of(source) * bits < REGISTER_BYTES * ops.bits_of(source)
    ):
        return None
    if ops.bits_of(source) == bits:
        return source
    found = saturation_of(source, bits)
    if not found or found.value is source:
        return _low_bytes(at, source) if bits == 8 and ops.bits_of(source) > 16 else None
    value = found.value
    while ops.bits_of(value) > bits:
        changes_sign = ops.bits_of(value) == 2 * bits and found.limits.lo == 0
        value = halved(at, "uqxtn" if not found.is_signed else "sqxtun" if changes_sign else "sqxtn", value)
    return found.finished(at, value)


def _low_bytes(at: Cursor, value: SSAValue) -> SSAValue:
    shorts = at.bitcast(fenced(at, at.resize(value, 16)), i8)
    return at.pick(shorts, range(0, ops.lanes_of(shorts) or 0, 2))
