"""The high half of a product of 16-bit numbers, which is what a division by a constant becomes."""

from xdsl.dialects.builtin import i16
from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.llvm.x86.matching import by_constant, made_by
from lamina.passes.llvm.x86.registers import LANE_BYTES, PMULHUW, by_register
from lamina.passes.vector.cursor import Cursor
from lamina.target import Target


def high_product(truncation: Operation, target: Target) -> SSAValue | None:
    """trunci(extui(a) * k >> 16) -> pmulhuw(a, k)."""
    result = truncation.results[0]
    product, shift = by_constant(truncation.operands[0], "arith.shrui")
    wide, factor = by_constant(product, "arith.muli")
    lanes, extension = ops.lanes_of(result) or 0, made_by(wide, "arith.extui")
    if shift != 16 or not factor or not 0 < factor < 2**16 or 2 * lanes < LANE_BYTES or lanes.bit_count() > 1:
        return None
    if not extension or ops.bits_of(extension.operands[0]) > 16:
        return None
    at = Cursor(truncation)
    short = at.resize(extension.operands[0], 16)
    high = by_register(at, target, PMULHUW, [short, at.splat(factor, short)], i16)
    ops.owner(high).attributes.update(ops.owner(truncation.operands[0]).attributes)  # its range
    return at.resize(high, ops.bits_of(result))
