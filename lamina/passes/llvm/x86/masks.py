"""Combines comparisons in the lanes that they were made in, where there are no mask registers.

LLVM would first pack each into as few bytes as it could.
"""

from functools import reduce

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Operation, SSAValue

from lamina.dialects.upstream import combining_kind
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.registers import bytes_of, fenced, fills_registers
from lamina.passes.ops import made_by
from lamina.target import Target

_LOGIC: dict[Attribute, str] = {combining_kind("and"): "arith.andi", combining_kind("or"): "arith.ori"}


def wide_logic(op: Operation, target: Target) -> SSAValue | None:
    """(a < b) & (c < d) -> extsi(a < b) & extsi(c < d) < 0."""
    tests = [test for operand in op.operands if (test := made_by(operand, "arith.cmpf", "arith.cmpi"))]
    if len(tests) < 2 or target.has("avx512bw") or {ops.bits_of(test.operands[0]) for test in tests} != {32}:
        return None
    if not fills_registers(tests[0].operands[0]) or bytes_of(tests[0].operands[0]) < target.vector_bytes:
        return None
    at = Cursor(op)
    both = at.make(op.name, [_mask(at, test) for test in tests])
    return at.compare("slt", both, at.splat(0, both))


def all_or_any(reduction: Operation, target: Target) -> SSAValue | None:
    """reduction(mask) -> the same of one register, into which the others have been folded."""
    test, name = made_by(reduction.operands[0], "arith.cmpf", "arith.cmpi"), _LOGIC.get(reduction.properties["kind"])
    if not test or not name or target.has("avx512bw") or ops.bits_of(compared := test.operands[0]) != 32:
        return None
    if not fills_registers(compared) or bytes_of(compared) <= target.vector_bytes:
        return None
    at = Cursor(reduction)
    one = reduce(lambda a, b: at.make(name, [a, b]), at.split(_mask(at, test), target.vector_bytes // 4))
    signs = at.compare("slt", one, at.splat(0, one))
    return at.make("vector.reduction", [signs, *reduction.operands[1:]], i1, **reduction.properties)


def _mask(at: Cursor, test: Operation) -> SSAValue:
    """32-bit lanes whose signs are the outcomes."""
    if test.name == "arith.cmpi" and ops.predicate_of(test) == "slt" and constant_of(test.operands[1]) == 0:
        return test.operands[0]
    return fenced(at, at.resize(test.results[0], 32, signed=True))
