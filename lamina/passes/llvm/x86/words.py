"""The instructions for `packed` dot products."""

from xdsl.dialects.builtin import bf16, i8, i16, i32
from xdsl.ir import Operation, SSAValue

from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.registers import fills_registers
from lamina.passes.llvm.words import accumulated
from lamina.passes.llvm.x86.registers import PMADDWD, by_register
from lamina.target import Target

_ACCUMULATING = {  # the intrinsic, and the fields of its words
    "dot_u8_i8": ("avx512.vpdpbusd", i8),
    "dot_i16_i16": ("avx512.vpdpwssd", i16),
    "dot_bf16": ("avx512bf16.dpbf16ps", bf16),
}


def word_products(op: Operation, target: Target) -> SSAValue | None:
    """t + dot(a, b) -> vpdpbusd, vpdpwssd or vdpbf16ps; or without VNNI, t + pmaddwd(a, b)."""

    def multiply_add(at: Cursor, name: str, total: SSAValue, a: SSAValue, b: SSAValue) -> SSAValue:
        stem, field = _ACCUMULATING[name]
        words = [at.bitcast(a, field), at.bitcast(b, field)]
        if name == "dot_i16_i16" and "dot_u8_i8" not in target.dot_products:
            pairs = by_register(at, target, PMADDWD, words, i32)
            return pairs if constant_of(total) == 0 else at.make("arith.addi", [total, pairs])
        names = {size: f"{stem}.{8 * size}" for size in (16, 32, 64)}
        return by_register(at, target, names, [total, *words], ops.element_of(total))

    return accumulated(op, target, multiply_add) if fills_registers(op.results[0]) else None
