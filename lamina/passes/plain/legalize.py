"""Rewrites the arithmetic and loops of hand-written code into the few forms that the image path's passes expect."""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import ModuleOp, f16, f32, f64, i1, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.dialects.upstream import CONTRACT
from lamina.dialects.upstream.defining import constant_of, element_of, with_element
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops
from lamina.passes.ops import number_or_value
from lamina.passes.plain.code import Code, replace, retyped
from lamina.signature import MAX_INDEX

Rule = Callable[..., SSAValue | Sequence[SSAValue] | None]
"""`rule(code, op, *operands)` gives what replaces the op's results, or None if the op stays."""

_FUSABLE = ("arith.addf", "arith.subf", "arith.mulf")
_EXACT_IN_HALVES = ("math.absf", "math.copysign", "math.fma")
# Promises that make a result poison where they are broken, which could then get past a check.
_PROMISES = ("overflowFlags", "isExact", "nonNeg", "fastmath")


class PlainLegalizePass(ModulePass):
    """Leaves loops that count in `index`, the `arith` and `math` ops that LLVM has, and no poison.

    Sums and products may fuse unless the module is `lamina.strict_fp`. Any other flag on an op is dropped.
    """

    name = "plain-legalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        fusable = () if facts.get(op, facts.STRICT_FP) else _FUSABLE
        for inner in list(op.walk()):
            _drop_promises(inner)
            if inner.name in fusable:
                inner.properties["fastmath"] = CONTRACT
            if inner.name.startswith("math.") and inner.name not in _EXACT_IN_HALVES:
                _widen_halves(inner)
            rule = _RULES.get(inner.name)
            if rule and (results := rule(Code(inner), inner, *inner.operands)) is not None:
                replace(inner, [results] if isinstance(results, SSAValue) else results)


def _drop_promises(op: Operation) -> None:
    for name in _PROMISES if op.name.startswith(("arith.", "math.")) else ():
        if (flags := op.properties.pop(name, None)) and name in ("overflowFlags", "fastmath"):
            op.properties[name] = cast(type[FastMathFlagsAttr], type(flags))("none")


def _widen_halves(op: Operation) -> None:
    """Has the op work on `f32`."""
    for position, operand in enumerate(op.operands):
        if element_of(operand.type) == f16:
            op.operands[position] = Code(op).cast("arith.extf", operand, f32)
    for result in op.results:
        if element_of(result.type) == f16:
            assert op.next_op
            uses, half = list(result.uses), result.type
            narrowed = Code(op.next_op).make("arith.truncf", [retyped(result, with_element(half, f32))], half)
            for use in uses:
                use.operation.operands[use.index] = narrowed


def _as_integer(code: Code, value: SSAValue, bits: int, signed: bool) -> SSAValue:
    whole = code.cast("arith.index_cast", value, i64) if ops.element_of(value) == ops.INDEX else value
    return code.resize(whole, bits, signed)


def _as_type(code: Code, value: SSAValue, like: SSAValue, signed: bool) -> SSAValue:
    resized = _as_integer(code, value, ops.bits_of(like), signed)
    return code.cast("arith.index_cast", resized, ops.INDEX) if ops.element_of(like) == ops.INDEX else resized


def _index_cast(code: Code, op: Operation, value: SSAValue) -> SSAValue | None:
    """Later passes take a cast to keep all 64 bits."""
    if op.name == "arith.index_cast" and ops.bits_of(value) == ops.bits_of(op.results[0]):
        return None
    return _as_type(code, value, op.results[0], signed=op.name == "arith.index_cast")


def _sitofp(code: Code, op: Operation, value: SSAValue) -> None:
    """Later passes find the sign of a narrow integer in the op that extends it."""
    op.operands[0] = code.resize(value, max(ops.bits_of(value), 64), signed=True)


def _truncf(code: Code, op: Operation, value: SSAValue) -> None:
    mode: Any = op.properties.pop("roundingmode", None)
    if mode and mode.value.data:
        raise InvalidOp(op, "can be run only with the rounding mode `to_nearest_even`")


def _select(code: Code, op: Operation, condition: SSAValue, a: SSAValue, b: SSAValue) -> None:
    if ops.lanes_of(a) and not ops.lanes_of(condition):
        op.operands[0] = code.make("vector.broadcast", [condition], with_element(a.type, i1))


def _shift(code: Code, op: Operation, value: SSAValue, count: SSAValue) -> None:
    bits, known = ops.bits_of(value), constant_of(count)
    if known is None or not 0 <= known < bits:
        op.operands[1] = code.make(
            "arith.andi" if bits.bit_count() == 1 else "arith.minui", [count, code.splat(bits - 1, count)]
        )


def _remsi(code: Code, op: Operation, a: SSAValue, b: SSAValue) -> None:
    """The processor traps on the least integer modulo -1."""
    if constant_of(b) in (None, -1):
        op.operands[1] = code.make("arith.select", [code.compare("eq", b, code.splat(-1, b)), code.splat(1, b), b])


def _ceildiv(code: Code, op: Operation, a: SSAValue, b: SSAValue) -> SSAValue:
    below = code.make("arith.floordivsi" if op.name == "arith.ceildivsi" else "arith.divui", [a, b])
    is_exact = code.compare("eq", code.make("arith.muli", [below, b]), a)
    return code.make("arith.select", [is_exact, below, code.make("arith.addi", [below, code.splat(1, a)])])


def _extended_sum(code: Code, op: Operation, a: SSAValue, b: SSAValue) -> Sequence[SSAValue]:
    total = code.make("arith.addi", [a, b])
    return total, code.compare("ult", total, a)


def _extended_product(code: Code, op: Operation, a: SSAValue, b: SSAValue) -> Sequence[SSAValue]:
    bits, signed = ops.bits_of(a), op.name == "arith.mulsi_extended"
    product = code.make("arith.muli", [_as_integer(code, factor, 2 * bits, signed) for factor in (a, b)])
    high = code.make("arith.shrui", [product, code.splat(bits, product)])
    return [_as_type(code, half, a, signed) for half in (product, high)]


def _poison(code: Code, op: Operation) -> SSAValue:
    type = op.results[0].type
    if type.name == "memref":
        raise InvalidOp(op, "cannot be run for a memref")
    return code.splat(0, op.results[0])


def _fma(code: Code, op: Operation, *operands: SSAValue) -> SSAValue:
    return code.make("math.fma", operands)


def _rsqrt(code: Code, op: Operation, x: SSAValue) -> SSAValue:
    """Only in a graph do all of a loop's rounds go through the same vectors, and so round alike."""
    inverse = code.make("arith.divf", [code.splat(1, x), code.make("math.sqrt", [x])])
    module = cast(ModuleOp, op.get_toplevel_object())
    if facts.get(module, facts.GRAPH) and not facts.get(module, facts.STRICT_FP):
        facts.put(ops.owner(inverse), facts.INVERSE_ROOT, True)
    return inverse


def _sincos(code: Code, op: Operation, x: SSAValue) -> Sequence[SSAValue]:
    return code.make("math.sin", [x]), code.make("math.cos", [x])


def _clampf(code: Code, op: Operation, x: SSAValue, least: SSAValue, greatest: SSAValue) -> SSAValue:
    return code.make("arith.maximumf", [code.make("arith.minimumf", [x, greatest]), least])


def _classify(code: Code, op: Operation, x: SSAValue) -> SSAValue:
    if op.name == "math.isnan":
        return code.compare("uno", x, x)
    size = code.make("math.absf", [x])
    test = code.compare("oeq" if op.name == "math.isinf" else "olt", size, code.splat(math.inf, x))
    if op.name != "math.isnormal":
        return test
    least = float(np.finfo(f"float{ops.bits_of(x)}").smallest_normal)
    return code.make("arith.andi", [test, code.compare("oge", size, code.splat(least, x))])


def _fpowi(code: Code, op: Operation, x: SSAValue, n: SSAValue) -> SSAValue:
    """In `f64`, which holds the parity of any 32-bit power."""
    wide = x if ops.element_of(x) == f64 else code.cast("arith.extf", x, f64)
    count = code.cast("arith.sitofp", code.resize(n, max(ops.bits_of(n), 64), signed=True), f64)
    power = code.make("math.powf", [wide, count])
    return power if wide is x else code.cast("arith.truncf", power, f32)


def _ipowi(code: Code, op: Operation, x: SSAValue, n: SSAValue) -> SSAValue:
    """By squaring. A negative power is 0, but for the bases 1 and -1."""
    zero, one = code.splat(0, x), code.splat(1, x)

    def round(code: Code, _: SSAValue, power: SSAValue, square: SSAValue, rest: SSAValue) -> Sequence[SSAValue]:
        is_odd = code.compare("ne", code.make("arith.andi", [rest, one]), zero)
        power = code.make("arith.select", [is_odd, code.make("arith.muli", [power, square]), power])
        return power, code.make("arith.muli", [square, square]), code.make("arith.shrui", [rest, one])

    known = constant_of(n)
    rounds = ops.bits_of(x) if known is None or known < 0 else int(known).bit_length()
    power = code.loop((0, rounds, 1), round, [one, x, n])[0]
    is_unit = code.compare("eq", code.make("math.absi", [x]), one)
    is_whole = code.make("arith.ori", [code.compare("sge", n, zero), is_unit])
    return code.make("arith.select", [is_whole, power, zero])


def _for(code: Code, op: Operation, start: SSAValue, stop: SSAValue, step: SSAValue, *_: SSAValue) -> None:
    """Any loop counts in signed indices. It counts its rounds if they are tasks, or if its counter might overflow."""
    block, is_unsigned = op.regions[0].block, op.properties.pop("unsignedCmp", None) is not None
    is_parallel = facts.get(op, facts.PARALLEL) and (number_or_value(start), number_or_value(step)) != (0, 1)
    counts_rounds = is_unsigned or is_parallel or not 0 < (constant_of(step) or 0) <= MAX_INDEX
    if start.type == ops.INDEX and not counts_rounds:
        return
    assert block.first_op
    old, counter, inside = block.args[0], block.insert_arg(ops.INDEX, 0), Code(block.first_op)
    first, end, stride = (_as_type(code, bound, counter, not is_unsigned) for bound in (start, stop, step))
    if counts_rounds:
        span, divisor = code.make("arith.subi", [end, first]), code.make("arith.maxui", [stride, code.index(1)])
        count = code.make("arith.divui", [code.index(code.sum(span, -1)), divisor])
        runs = code.compare("ult" if is_unsigned else "slt", first, end)
        rounds = code.make("arith.select", [runs, code.index(code.sum(count, 1)), code.index(0)])
        counter = inside.index(inside.sum(first, inside.product(counter, number_or_value(stride))))
        first, end, stride = code.index(0), rounds, code.index(1)
    old.replace_all_uses_with(_as_type(inside, counter, old, signed=True))
    block.erase_arg(old)
    op.operands = [first, end, stride, *op.operands[3:]]


_RULES: dict[str, Rule] = {
    **dict.fromkeys(("arith.index_cast", "arith.index_castui"), _index_cast),
    **dict.fromkeys(("arith.shli", "arith.shrsi", "arith.shrui"), _shift),
    **dict.fromkeys(("arith.ceildivsi", "arith.ceildivui"), _ceildiv),
    **dict.fromkeys(("arith.mulsi_extended", "arith.mului_extended"), _extended_product),
    **dict.fromkeys(("math.isnan", "math.isinf", "math.isfinite", "math.isnormal"), _classify),
    "arith.addui_extended": _extended_sum,
    "arith.remsi": _remsi,
    "arith.select": _select,
    "arith.sitofp": _sitofp,
    "arith.truncf": _truncf,
    "math.clampf": _clampf,
    "math.fpowi": _fpowi,
    "math.ipowi": _ipowi,
    "math.rsqrt": _rsqrt,
    "math.sincos": _sincos,
    "scf.for": _for,
    "ub.poison": _poison,
    "vector.fma": _fma,
}
