"""Finds the gathers whose tables could stay in registers for a whole loop."""

from typing import NamedTuple, cast

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.registers import fills_registers


class Table(NamedTuple):
    memref: SSAValue
    entries: int
    loop: Operation


def fixed_table(gather: Operation) -> Table | None:
    """One of constant size that the loop around the gather does not write."""
    table, mask, loop = gather.operands[0], gather.operands[3], gather.parent_op()
    entries = cast(MemRefType, table.type).get_shape()[0]
    if entries <= 0 or not fills_registers(gather.results[0]) or not constant_of(mask):
        return None
    if not loop or loop.name != "scf.for":
        return None
    is_written = any(not use.operation.results and loop.is_ancestor(use.operation) for use in table.uses)
    return None if is_written else Table(table, entries, loop)


def whole_index(at: Cursor, gather: Operation, bits: int) -> SSAValue:
    """Its indices plus its offset, in lanes of so many bits."""
    index = at.resize(gather.operands[2], bits, signed=True)
    start = at.make("arith.index_cast", [gather.operands[1]], ops.element_of(index))
    return at.make("arith.addi", [index, at.make("vector.broadcast", [start], index.type)])


def pieces_of(at: Cursor, table: SSAValue, entries: int, lanes: int) -> list[SSAValue]:
    """The table in vectors. The last repeats its final entry rather than read past it."""
    pieces: list[SSAValue] = []
    for start in range(0, entries, lanes):
        count = min(lanes, entries - start)
        piece = at.load(table, at.constant(start, ops.INDEX), count)
        pieces.append(at.pick(piece, (min(lane, count - 1) for lane in range(lanes))))
    return pieces
