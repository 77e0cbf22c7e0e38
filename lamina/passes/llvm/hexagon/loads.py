"""Loads part of a register. LLVM would load a whole one, and so could run off the array's last page."""

from xdsl.dialects.builtin import IntegerAttr, i8, i32, i64
from xdsl.ir import Attribute, SSAValue

from lamina.dialects.upstream.defining import bits_of, lanes_of
from lamina.dialects.upstream.llvm import POINTER
from lamina.passes import ops
from lamina.passes.llvm.builder import WORD_BYTES, FunctionBuilder
from lamina.passes.llvm.hexagon.registers import REGISTER_BYTES, WORDS

_REGISTER = ops.shaped(i32, WORDS)


def load(b: FunctionBuilder, address: SSAValue, type: Attribute) -> SSAValue:
    size = (lanes_of(type) or 0) * bits_of(type) // 8
    if size <= WORD_BYTES or size % REGISTER_BYTES == 0 or bits_of(type) < 8:
        return b.load(address, type)
    *starts, last = range(0, size, REGISTER_BYTES)
    parts = [b.load(b.offset(address, start, i8), ops.shaped(i8, REGISTER_BYTES)) for start in starts]
    parts.append(_partial(b, b.offset(address, last, i8), size - last))
    while len(parts) > 1:
        pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
        parts = [b.shuffle(x, y, range(2 * (lanes_of(x.type) or 0))) for x, y in pairs]
    return b.cast("bitcast", b.shuffle(parts[0], parts[0], range(size)), type)


def _partial(b: FunctionBuilder, address: SSAValue, size: int) -> SSAValue:
    """From the aligned registers that hold its first byte and its last."""
    low, high = (
        b.emit("load", [_aligned(b, place)], _REGISTER, alignment=IntegerAttr(REGISTER_BYTES, i64))
        for place in (address, b.offset(address, size - 1, i8))
    )
    words = b.call("llvm.hexagon.V6.valignb.128B", [high, low, b.cast("ptrtoint", address, i32)], _REGISTER)
    return b.cast("bitcast", words, ops.shaped(i8, REGISTER_BYTES))


def _aligned(b: FunctionBuilder, address: SSAValue) -> SSAValue:
    return b.call("llvm.ptrmask", [address, b.constant(-REGISTER_BYTES, i32)], POINTER)
