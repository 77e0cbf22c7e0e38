"""Adds neighbouring lanes before they are widened, where a loop only wants the sum of them all."""

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.matching import as_short, is_only_summed, is_short, range_of, short_factors
from lamina.passes.llvm.x86.registers import LANE_BYTES, PMADDWD, PSADBW, by_register
from lamina.passes.ops import made_by
from lamina.target import Target


def partial_sum(op: Operation, target: Target) -> SSAValue | None:
    """total += extui(bytes) -> total += psadbw(bytes, 0), with zeros in the other lanes; pmaddwd for shorts."""
    term, lanes = op.results[0], ops.lanes_of(op.results[0]) or 0
    if lanes < LANE_BYTES or lanes.bit_count() > 1 or not is_only_summed(term):
        return None
    at = Cursor(op)
    if not (fewer := _folded(at, target, term)):
        return None
    padding = at.constant(0, ops.element_of(term), lanes - (ops.lanes_of(fewer) or 0))
    return at.concatenate([at.resize(fewer, ops.bits_of(term), signed=True), padding])


def _folded(at: Cursor, target: Target, term: SSAValue) -> SSAValue | None:
    """Fewer lanes, signed, with the same sum."""
    if made_by(term, "arith.extui") and ops.bits_of(narrow := ops.owner(term).operands[0]) <= 8:
        narrow = at.resize(narrow, 8)
        return by_register(at, target, PSADBW, [narrow, at.splat(0, narrow)], i64)
    if (factors := short_factors(term)) and (ops.bits_of(term) == 32 or range_of(term).magnitude < 2**30):
        return by_register(at, target, PMADDWD, [as_short(at, factor) for factor in factors], i32)
    if is_short(term) and ops.bits_of(term) >= 32:
        short = as_short(at, term)
        return by_register(at, target, PMADDWD, [short, at.splat(1, short)], i32)
    return None
