"""Converts floats to 32-bit integers with the instructions themselves, which round, saturate and turn NaN into 0."""

import math

from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.arm.registers import by_register
from lamina.passes.llvm.matching import float_bound
from lamina.passes.llvm.registers import fills_registers
from lamina.passes.ops import made_by
from lamina.target import Target

_ROUNDINGS = {"math.roundeven": ("fcvtns", round), "math.floor": ("fcvtms", math.floor), None: ("fcvtzs", math.trunc)}


def clamped_conversion(conversion: Operation, target: Target) -> SSAValue | None:
    """fptosi(round(clamp(v, lo, hi))) -> clamp(fcvtns(v), lo, hi), which a saturating narrow may absorb."""
    (source,), result = conversion.operands, conversion.results[0]
    if (ops.element_of(source), ops.element_of(result)) != (f32, i32) or not fills_registers(result):
        return None
    rounding = made_by(source, "math.roundeven", "math.floor")
    name, to_integer = _ROUNDINGS[rounding.name if rounding else None]
    below, hi = float_bound(rounding.operands[0] if rounding else source, upper=True)
    inner, lo = float_bound(below, upper=False)
    if lo is None or not all(abs(bound) < 2**31 for bound in (lo, hi or 0)):
        return rounding and by_register(Cursor(conversion), name, rounding.operands, i32)
    at = Cursor(conversion)
    value = by_register(at, name, [inner if to_integer(lo) >= 0 else below], i32)  # a NaN has to give `lo`
    for op, bound in ("arith.maxsi", lo), ("arith.minsi", hi):
        value = value if bound is None else at.make(op, [value, at.splat(to_integer(bound), value)])
    return value
