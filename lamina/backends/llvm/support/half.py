"""The `f16` conversions that LLVM calls where the CPU has no instruction; C programs get them from libgcc."""

from xdsl.dialects.builtin import f16, f32, f64, i16, i32, i64
from xdsl.ir import SSAValue

from lamina.passes.llvm.builder import FunctionBuilder, ModuleBuilder

_SIGN, _INFINITY, _NAN = 0x8000, 0x7C00, 0x7E00
_LEAST_NORMAL, _LEAST_THAT_OVERFLOWS = 2.0**-14, 65520.0


def define(module: ModuleBuilder) -> None:
    b = FunctionBuilder(module, "__extendhfsf2", [f16], f32, exported=True)
    b.give(_widened(b, b.arguments[0]))
    b = FunctionBuilder(module, "__extendhfdf2", [f16], f64, exported=True)
    b.give(b.cast("fpext", _widened(b, b.arguments[0]), f64))
    b = FunctionBuilder(module, "__truncsfhf2", [f32], f16, exported=True)
    b.give(_narrowed(b, b.cast("fpext", b.arguments[0], f64)))
    b = FunctionBuilder(module, "__truncdfhf2", [f64], f16, exported=True)
    b.give(_narrowed(b, b.arguments[0]))


def _widened(b: FunctionBuilder, half: SSAValue) -> SSAValue:
    bits = b.cast("zext", b.cast("bitcast", half, i16), i32)
    magnitude = b.binary("and", bits, _SIGN - 1)
    aligned = b.binary("shl", magnitude, 23 - 10)
    # One multiplication moves the exponent's bias, and normalizes a subnormal.
    finite = b.cast("bitcast", b.binary("fmul", b.cast("bitcast", aligned, f32), 2.0 ** (127 - 15)), i32)
    unsigned = b.select(b.compare("ult", magnitude, _INFINITY), finite, b.binary("or", aligned, 0xFF << 23))
    return b.cast("bitcast", b.binary("or", unsigned, b.binary("shl", b.binary("and", bits, _SIGN), 16)), f32)


def _narrowed(b: FunctionBuilder, value: SSAValue) -> SSAValue:
    """The nearest `f16` to an `f64`, with ties to even."""
    magnitude, dropped = b.call("llvm.fabs", [value], f64), 52 - 10
    bits = b.cast("bitcast", magnitude, i64)
    is_odd = b.binary("and", b.binary("lshr", bits, dropped), 1)
    rounded = b.binary("lshr", b.binary("add", b.binary("add", bits, (1 << dropped - 1) - 1), is_odd), dropped)
    normal = b.binary("sub", rounded, 1023 - 15 << 10)
    # The last place of 2^28 is the least subnormal, so the addition rounds and leaves the answer in the low bits.
    subnormal = b.cast("bitcast", b.binary("fadd", magnitude, 2.0**28), i64)
    finite = b.select(b.compare("olt", magnitude, _LEAST_NORMAL), subnormal, normal)
    special = b.select(b.compare("uno", value, value), b.constant(_NAN), _INFINITY)
    unsigned = b.select(b.compare("olt", magnitude, _LEAST_THAT_OVERFLOWS), finite, special)
    sign = b.binary("and", b.binary("lshr", b.cast("bitcast", value, i64), 64 - 16), _SIGN)
    return b.cast("bitcast", b.cast("trunc", b.binary("or", unsigned, sign), i16), f16)
