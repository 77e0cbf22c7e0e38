"""The names of x86's instructions, for each size of register."""

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue

from lamina.dialects.upstream.defining import bits_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.registers import bytes_of, in_registers
from lamina.target import Target

LANE_BYTES = 16  # most byte instructions work within pieces of this size

# The intrinsic for each register size in bytes.
PSHUFB = {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}
PMADDUBSW = {16: "ssse3.pmadd.ub.sw.128", 32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"}
PMULHUW = {16: "sse2.pmulhu.w", 32: "avx2.pmulhu.w", 64: "avx512.pmulhu.w.512"}
PMULHW = {16: "sse2.pmulh.w", 32: "avx2.pmulh.w", 64: "avx512.pmulh.w.512"}
PMULHRSW = {16: "ssse3.pmul.hr.sw.128", 32: "avx2.pmul.hr.sw", 64: "avx512.pmul.hr.sw.512"}
PSADBW = {16: "sse2.psad.bw", 32: "avx2.psad.bw", 64: "avx512.psad.bw.512"}
PMADDWD = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}
PACKS = {  # by the source's bits, and whether the result is unsigned
    (16, False): {16: "sse2.packsswb.128", 32: "avx2.packsswb", 64: "avx512.packsswb.512"},
    (16, True): {16: "sse2.packuswb.128", 32: "avx2.packuswb", 64: "avx512.packuswb.512"},
    (32, False): {16: "sse2.packssdw.128", 32: "avx2.packssdw", 64: "avx512.packssdw.512"},
    (32, True): {16: "sse41.packusdw", 32: "avx2.packusdw", 64: "avx512.packusdw.512"},
}


def by_register(
    at: Cursor,
    target: Target,
    names: dict[int, str],
    operands: Sequence[SSAValue],
    element: Attribute,
    more: Sequence[SSAValue] = (),
) -> SSAValue:
    """The operands, all of one size, give a vector of that size with the given element type. `more` follow them."""
    size = min(bytes_of(operands[0]), target.vector_bytes)
    return in_registers(
        at, f"llvm.x86.{names[size]}", size, operands, ops.shaped(element, 8 * size // bits_of(element)), more
    )
