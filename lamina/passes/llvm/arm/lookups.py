"""Looks small tables up in registers."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i8
from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.arm.registers import REGISTER_BYTES
from lamina.passes.llvm.tables import fixed_table, pieces_of, whole_index
from lamina.target import Target

_MAX_REGISTERS = 20
_SOURCES = 4  # registers that one instruction reads


def table_lookup(gather: Operation, target: Target) -> SSAValue | None:
    """gather(table, index) -> tbl and tbx, in registers that are loaded before the loop.

    A table of wider elements is taken apart into one for each of their bytes.
    """
    result = gather.results[0]
    size, lanes = ops.bits_of(result) // 8, ops.lanes_of(result) or 0
    if not (table := fixed_table(gather)) or table.entries > 256 or not size or lanes < REGISTER_BYTES // 2:
        return None
    if size * -(-table.entries // REGISTER_BYTES) > _MAX_REGISTERS:
        return None
    at, before = Cursor(gather), Cursor(table.loop)
    pieces = [before.bitcast(piece, i8) for piece in pieces_of(before, table.memref, table.entries, REGISTER_BYTES)]
    planes = [[before.pick(piece, range(k, size * REGISTER_BYTES, size)) for piece in pieces] for k in range(size)]
    indices = at.split(whole_index(at, gather, 8), min(lanes, REGISTER_BYTES))
    found = [at.concatenate([_looked_up(at, plane, index) for index in indices]) for plane in planes]
    while len(found) > 1:
        zipped = (
            at.shuffle(a, b, (k // 2 + k % 2 * lanes for k in range(2 * lanes)))
            for a, b in zip(found[::2], found[1::2], strict=True)
        )
        found = [at.bitcast(both, ops.integer(2 * ops.bits_of(both))) for both in zipped]
    return at.bitcast(found[0], ops.element_of(result))


def _looked_up(at: Cursor, pieces: Sequence[SSAValue], index: SSAValue) -> SSAValue:
    """`tbx` keeps what it had in the lanes whose index is beyond its registers."""
    first = pieces[:_SOURCES]
    found = at.intrinsic(f"llvm.aarch64.neon.tbl{len(first)}", [*first, index], index.type)
    for start in range(_SOURCES, len(pieces), _SOURCES):
        some, moved = pieces[start : start + _SOURCES], at.splat(start * REGISTER_BYTES, index)
        found = at.intrinsic(f"llvm.aarch64.neon.tbx{len(some)}", [found, *some, at.make("arith.subi", [index, moved])])
    return found
