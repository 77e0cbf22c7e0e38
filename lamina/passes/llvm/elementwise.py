"""Converts `arith` and `math` ops, on scalars and vectors alike."""

from collections.abc import Sequence
from functools import cache
from typing import Any, cast

from xdsl.dialects import llvm
from xdsl.dialects.arith import FastMathFlagsAttr, IntegerOverflowAttr
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerAttr, IntegerType, StringAttr, f32, f64, i1
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from lamina.dialects.upstream.defining import bits_of, element_of, lanes_of, with_element
from lamina.dialects.upstream.exact import dense_bits
from lamina.dialects.upstream.llvm_values import overflow_flags
from lamina.dialects.verify import InvalidOp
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
    **{f"math.{name}": name for name in ("sqrt", "floor", "ceil", "round", "trunc", "fma", "copysign", "ctpop")},
}

# What `expand-math` has no polynomial for, or leaves because it is a vector, by its name in the C library.
_LIBRARY = {
    **{
        name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf", "erfc", "atan2")
    },
    **{f"{a}{name}{h}": f"{a}{name}{h}" for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")},
    "powf": "pow",
}
# LLVM leaves these to a library that may not be there, for integers of up to 128 bits. It writes wider ones out.
_SIGNED_IF_WIDE = {"sdiv": True, "srem": True, "sitofp": True, "fptosi": True} | dict.fromkeys(
    ("udiv", "urem", "uitofp", "fptoui"), False
)
_WRITTEN_OUT = IntegerType(192)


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
        result = _emit(function, name, operands, result_type(op), **properties)
        return function.settled(result) if name in ("fptosi", "fptoui") else result

    return rule


def _emit(
    function: Function, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Attribute
) -> SSAValue:
    if name not in _SIGNED_IF_WIDE or not 64 < max(bits_of(type), bits_of(operands[0].type)) <= 128:
        return function.emit(name, operands, type, **properties)
    extension, wide = "sext" if _SIGNED_IF_WIDE[name] else "zext", with_element(type, _WRITTEN_OUT)
    operands = [function.cast(extension, value, wide) if bits_of(value.type) > 64 else value for value in operands]
    if bits_of(type) <= 64:
        return function.emit(name, operands, type)
    return function.cast("trunc", function.emit(name, operands, wide), type)


def _library(name: str) -> Rule:
    def rule(function: Function, op: Operation, *operands: SSAValue) -> SSAValue:
        type = result_type(op)
        if (element := element_of(type)) not in (f32, f64):
            raise InvalidOp(op, f"expected `f32` or `f64` lanes, found {type}")
        callee = name + "f" * (element == f32)
        if not (lanes := lanes_of(type)):
            return function.call(callee, operands, type)
        slots = [function.variable(operand) for operand in operands]
        with function.count(0, lanes) as lane:
            places = [function.offset(slot, lane, element) for slot in slots]
            function.store(function.call(callee, [function.load(p, element) for p in places], element), places[0])
        return function.load(slots[0], type)

    return rule


def _intrinsic(name: str) -> Rule:
    def rule(function: Function, op: Operation, *operands: SSAValue) -> SSAValue:
        return function.call(f"llvm.{name}", operands, result_type(op))

    return rule


def _roundeven(function: Function, op: Operation, value: SSAValue) -> SSAValue:
    """Where it is no instruction it is a call, and only recent glibc has `roundeven`."""
    is_instruction = any(map(function.program.target.has, ("sse4.1", "neon")))
    return function.call("llvm.roundeven" if is_instruction else "llvm.rint", [value], value.type)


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


def _without_poison(name: str) -> Rule:
    """For an intrinsic that can be told to give poison for zero, or for the least integer."""

    def rule(function: Function, op: Operation, value: SSAValue) -> SSAValue:
        return function.call(f"llvm.{name}", [value, function.constant(0, i1)], value.type)

    return rule


def _floordivsi(function: Function, op: Operation, a: SSAValue, b: SSAValue) -> SSAValue:
    divisor = _uniform_constant(b)
    if divisor is None or divisor <= 0 or bits_of(a.type) > 64:
        quotient, remainder = (_emit(function, name, [a, b], a.type) for name in ("sdiv", "srem"))
        signs_differ = function.compare("slt", function.binary("xor", remainder, b), 0)
        rounded_up = function.binary("and", function.compare("ne", remainder, 0), signs_differ)
        return function.binary("add", quotient, function.cast("sext", rounded_up, a.type))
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
    "math.roundeven": _roundeven,
    "math.absi": _without_poison("abs"),
    **{f"math.{name}": _without_poison(name) for name in ("ctlz", "cttz")},
    **{f"math.{name}": _library(callee) for name, callee in _LIBRARY.items()},
    "llvm.call_intrinsic": _call_intrinsic,
}
