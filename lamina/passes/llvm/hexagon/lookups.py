"""Looks tables of bytes up in registers."""

from xdsl.dialects.builtin import i8, i32
from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.hexagon.registers import REGISTER_BYTES, fills_registers, instruction, registers_of
from lamina.passes.llvm.tables import fixed_table, pieces_of, whole_index
from lamina.target import Target

_SEGMENT = 32  # the entries that one instruction covers
_HALVES_INTERLEAVED = [k // 2 + k % 2 * (REGISTER_BYTES // 2) for k in range(REGISTER_BYTES)]


def table_lookup(gather: Operation, target: Target) -> SSAValue | None:
    """gather(table, index) -> a vlut32 for each segment, which gives 0 in the lanes whose index is in another."""
    table, result = fixed_table(gather), gather.results[0]
    if not table or table.entries > 256 or ops.bits_of(result) != 8 or not fills_registers(result):
        return None
    at, before, found = Cursor(gather), Cursor(table.loop), list[SSAValue]()
    pieces = pieces_of(before, table.memref, table.entries, REGISTER_BYTES)
    pieces = [before.bitcast(before.pick(piece, _HALVES_INTERLEAVED), i32) for piece in pieces]
    for (index,) in registers_of(at, whole_index(at, gather, 8)):
        value = instruction(at, "vlutvvb", [index, pieces[0], at.constant(0, i32)])
        for start in range(_SEGMENT, table.entries, _SEGMENT):
            piece, segment = pieces[start // REGISTER_BYTES], at.constant(start // _SEGMENT, i32)
            value = instruction(at, "vlutvvb.oracc", [value, index, piece, segment])
        found.append(value)
    return at.bitcast(at.concatenate(found), i8)
