"""Narrows two registers into one, where the values are known to fit."""

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.llvm.x86.registers import bytes_of, fills_registers
from lamina.passes.vector.cursor import Cursor
from lamina.target import Target

_UNSIGNED_PACKS = {
    (16, 32): "avx2.packuswb",
    (32, 32): "avx2.packusdw",
    (16, 64): "avx512.packuswb.512",
    (32, 64): "avx512.packusdw.512",
}


def pack(truncation: Operation, target: Target) -> SSAValue | None:
    """trunci(v) -> packus, which LLVM would have to mask first. Its lanes come out in turns, so a permute follows."""
    (source,), result = truncation.operands, truncation.results[0]
    bits, size = ops.bits_of(source), target.vector_bytes
    lo, hi = facts.get(source.owner, facts.RANGE, (-1, -1)) if isinstance(source.owner, Operation) else (-1, -1)
    if (bits, size) not in _UNSIGNED_PACKS or 2 * ops.bits_of(result) != bits or lo < 0 or hi >> bits // 2:
        return None
    if not fills_registers(result) or bytes_of(result) < size:
        return None
    at, element = Cursor(truncation), ops.element_of(result)
    registers, type = at.split(source, 8 * size // bits), ops.shaped(element, 16 * size // bits)
    order = [*range(0, size // 8, 2), *range(1, size // 8, 2)]
    pairs = zip(registers[::2], registers[1::2], strict=True)
    packed = (at.intrinsic(f"llvm.x86.{_UNSIGNED_PACKS[bits, size]}", pair, type) for pair in pairs)
    return at.concatenate([at.bitcast(at.pick(at.bitcast(register, i64), order), element) for register in packed])
