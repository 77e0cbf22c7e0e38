"""Converts `arith` and `math` ops, on scalars and vectors alike."""

from functools import cache
from typing import Any, cast

from xdsl.dialects import llvm
from xdsl.dialects.arith import FastMathFlagsAttr, IntegerOverflowAttr
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerAttr, StringAttr, i1
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from lamina.dialects.upstream.defining import bits_of
from lamina.dialects.upstream.exact import dense_bits
from lamina.dialects.upstream.llvm import overflow_flags
from lamina.passes.llvm.function import Function, Rule, result_type

_SAME_MEANING = {
    "addi": "add",
    "subi": "sub",
    "muli": "mul",
    "divsi": "sdiv",
    "divui": "udiv",
    "remsi": "srem",
    "remui": "urem",
    "andi": "and",
    "ori": "or",
    "xori": "xor",
    "shli": "shl",
    "shrsi": "ashr",
    "shrui": "lshr",
    "addf": "fadd",
    "subf": "fsub",
    "mulf": "fmul",
    "divf": "fdiv",
    "remf": "frem",
    "negf": "fneg",
    "extsi": "sext",
    "extui": "zext",
    "trunci": "trunc",
    "extf": "fpext",
    "truncf": "fptrunc",
    **{name: name for name in ("sitofp", "uitofp", "fptosi", "fptoui", "bitcast", "select")},
    "cmpi": "icmp",
    "cmpf": "fcmp",
}
_INTRINSICS = {
    "arith.minsi": "smin",
    "arith.maxsi": "smax",
    "arith.minui": "umin",
    "arith.maxui": "umax",
    "math.absf": "fabs",
    **{f"arith.{name}f": name for name in ("minimum", "maximum", "minnum", "maxnum")},
    **{f"math.{name}": name for name in ("sqrt", "floor", "ceil", "roundeven", "fma", "copysign", "ctpop")},
}


@cache
def _converted_property(name: str, value: Attribute) -> dict[str, Attribute]:
    if isinstance(value, FastMathFlagsAttr):
        return {"fastmathFlags": llvm.FastMathAttr(value.data)} if value.data else {}
    if isinstance(value, IntegerOverflowAttr):
        return {name: overflow_flags(*value.data)} if value.data else {}
    return {name: value}


def _same_meaning(name: str) -> Rule:
    def rule(function: Function, op: Operation, *operands: SSAValue) -> SSAValue:
        properties: dict[str, Attribute] = {}
        for item in op.properties.items():
            properties |= _converted_property(*item)
        return function.emit(name, operands, result_type(op), **properties)

    return rule


def _intrinsic(name: str) -> Rule:
    def rule(function: Function, op: Operation, *operands: SSAValue) -> SSAValue:
        return function.call(f"llvm.{name}", operands, result_type(op))

    return rule


def _call_intrinsic(function: Function, op: Operation, *operands: SSAValue) -> SSAValue | None:
    name = cast(StringAttr, op.properties["intrin"]).data
    return function.call(name, operands, result_type(op)) if op.results else function.call_void(name, *operands)


def _constant(function: Function, op: Operation) -> SSAValue:
    value: Any = op.properties["value"]
    type: Any = result_type(op)
    if type != op.results[0].type:  # of indices
        is_scalar = isinstance(value, IntegerAttr)
        value = IntegerAttr(value.value, type) if is_scalar else DenseIntOrFPElementsAttr(type, value.data)
    return function.literal(value, type)


def _index_cast(function: Function, op: Operation, value: SSAValue) -> SSAValue:
    type = result_type(op)
    growth = bits_of(type) - bits_of(value.type)
    return function.cast("sext" if growth > 0 else "trunc", value, type) if growth else value


def _absi(function: Function, op: Operation, value: SSAValue) -> SSAValue:
    return function.call("llvm.abs", [value, function.constant(0, i1)], value.type)  # the least integer stays itself


def _floordivsi(function: Function, op: Operation, a: SSAValue, b: SSAValue) -> SSAValue:
    divisor = _uniform_constant(b)
    if divisor is None or divisor <= 0:
        remainder = function.binary("srem", a, b)
        signs_differ = function.compare("slt", function.binary("xor", remainder, b), 0)
        rounded_up = function.binary("and", function.compare("ne", remainder, 0), signs_differ)
        return function.binary("add", function.binary("sdiv", a, b), function.cast("sext", rounded_up, a.type))
    if divisor.bit_count() == 1:
        return function.binary("ashr", a, divisor.bit_length() - 1)
    # Below zero, a // b is ~(~a // b).
    sign = function.binary("ashr", a, bits_of(a.type) - 1)
    return function.binary("xor", function.binary("udiv", function.binary("xor", a, sign), b), sign)


def _uniform_constant(value: SSAValue) -> int | None:
    """The integer that a converted constant has in all its lanes."""
    if not (isinstance(value, OpResult) and isinstance(value.op, llvm.ConstantOp)):
        return None
    constant: Any = value.op.value
    numbers = {constant.value.data} if isinstance(constant, IntegerAttr) else set(dense_bits(constant).tolist())
    return numbers.pop() if len(numbers) == 1 else None


RULES: dict[str, Rule] = {
    **{f"arith.{name}": _same_meaning(same) for name, same in _SAME_MEANING.items()},
    **{name: _intrinsic(intrinsic) for name, intrinsic in _INTRINSICS.items()},
    "arith.constant": _constant,
    "arith.index_cast": _index_cast,
    "arith.floordivsi": _floordivsi,
    "math.absi": _absi,
    "llvm.call_intrinsic": _call_intrinsic,
}
