"""Spells the language's total operations in the machine's partial ones.

The results may use `divide` (a flooring division that cannot trap), `fmod`, `copysign` and `through_f16`.
"""

import math

import numpy as np

from lamina.analysis.algebra import all_of, any_of, apply, clamp, select
from lamina.analysis.expr import Expr, assume, from_bits, operation
from lamina.analysis.ranges import FULL, Range
from lamina.scalars import BF16_NAN, F32, F64, I64, Element

_HUGE = 2**50  # beyond what `f64` divides exactly


def legalized(expr: Expr) -> Expr | None:
    """An equal expression in simpler operations, or None if this one is an instruction as it stands."""
    if not expr.args:
        return None
    a, b = expr.args[0], expr.args[-1]
    if expr.op in ("floordiv", "mod"):
        return _float_division(expr.op, a, b) if a.type.is_float else _integer_division(expr, a, b)
    if expr.op in ("shl", "shr") and not b.range.within(Range(0, 63)):
        return operation(expr.op, a, clamp(b, 0, 63))
    if expr.op in ("min", "max") and a.type.is_float:
        return operation("select", apply("lt", a, b) if expr.op == "min" else apply("lt", b, a), a, b)
    if expr.op == "bf16_bits":
        bits = apply("to_bits", a)
        nearest = apply("shr", apply("wrap_u32", bits + 0x7FFF + apply("and", apply("shr", bits, 16), 1)), 16)
        return select(apply("eq", a, a), nearest, BF16_NAN)
    if expr.op == "bf16_value":
        return from_bits(apply("shl", a, 16), F32)
    if expr.op == "to_f16":
        return operation("through_f16", _rounded_to_odd(a) if a.type is F64 else apply("to_f32", a))
    if expr.op.startswith("to_") and expr.op != "to_bits" and a.type.is_float and expr.type is I64:
        return _saturated(a, Element[expr.op[3:]], expr.range)
    return None


def _integer_division(expr: Expr, a: Expr, b: Expr) -> Expr:
    if expr.op == "mod":
        if b.is_constant and b.data > 0 and b.data.bit_count() == 1:
            return operation("and", a, b - 1)
        return assume(select(apply("eq", b, 0), 0, a - b * apply("floordiv", a, b)), expr.range)
    if a.arrays and a.range.magnitude >= _HUGE and not (b.arrays or b.is_constant):
        # No vector unit divides such integers, but a window's sum is seldom as large as its range allows.
        word = operation("wrap_i32", a)
        return apply("rarely", apply("ne", word, a), _quotient(expr, a, b), apply("floordiv", word, b))
    return _quotient(expr, a, b)


def _quotient(expr: Expr, a: Expr, b: Expr) -> Expr:
    zero = apply("eq", b, 0)
    overflows = all_of([apply("eq", a, FULL[I64].lo), apply("eq", b, -1)])  # and then the quotient is `a` itself
    quotient = operation("divide", a, select(any_of([zero, overflows]), 1, b))
    return assume(select(zero, 0, quotient), expr.range)


def _float_division(name: str, a: Expr, b: Expr) -> Expr:
    """Python's: the remainder is exact and has the divisor's sign, and the quotient agrees with it."""
    rest, zero = operation("fmod", a, b), a.like(0)
    inexact = apply("ne", rest, 0)
    step_down = apply("and", inexact, apply("xor", apply("lt", b, 0), apply("lt", rest, 0)))
    if name == "mod":
        result = select(inexact, select(step_down, rest + b, rest), operation("copysign", zero, b))
    else:
        near = apply("div", a - rest, b)
        near = select(step_down, near - 1, near)
        whole = apply("floor", near)
        whole = select(apply("lt", 0.5, near - whole), whole + 1, whole)
        result = select(apply("ne", near, 0), whole, operation("copysign", zero, apply("div", a, b)))
    return select(apply("eq", b, 0), 0, result)


def _rounded_to_odd(value: Expr) -> Expr:
    """An `f64` as an `f32` from which a second rounding gives what a single one would have."""
    nearest = apply("to_f32", value)
    back = apply("to_f64", nearest)
    toward_zero = apply("to_bits", nearest) - apply("to_i64", apply("lt", apply("abs", value), apply("abs", back)))
    return select(apply("eq", back, value), nearest, from_bits(apply("or", toward_zero, 1), F32))


def _saturated(value: Expr, element: Element, result: Range) -> Expr:
    lo, hi = element.limits
    if value.range.finite and lo - 1 < value.range.lo and value.range.hi < hi + 1:
        return assume(operation("truncate", value), result)
    top = value.type.dtype.type(hi)
    top = float(top if int(top) <= hi else np.nextafter(top, top.dtype.type(-math.inf)))
    # Rounding comes last, where it and the conversion may be one instruction. LLVM finds no `max` with a bound of 0.
    unrounded = value.args[0] if value.op == "round" else value
    inside = clamp(unrounded, lo or -0.25, top)
    if lo and value.range.nan:
        inside = select(apply("eq", unrounded, unrounded), inside, 0)
    inside = inside if unrounded is value else apply("round", inside)
    whole = assume(operation("truncate", inside), Range(min(result.lo, int(top)), result.hi))
    return whole if top == hi else select(apply("lt", top, unrounded), hi, whole)
