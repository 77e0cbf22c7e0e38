"""Gives a CPU device's gathers and scatters the forms that are quick on a CPU."""

from xdsl.ir import Operation, SSAValue

from lamina.passes import ops, surgery
from lamina.passes.cursor import Cursor
from lamina.passes.gpu.pieces import element
from lamina.passes.llvm.pieces import Piece, dealt, find_pieces, transposed_in, transposed_out
from lamina.passes.llvm.tables import fixed_table, whole_index
from lamina.target import Target

_ENTRIES = 256


def as_lookup(gather: Operation, target: Target) -> bool:
    """Has a gather from 256 bytes count from their middle, in bytes, so that it can stay as long as a register."""
    table, lanes = fixed_table(gather), target.opencl_lanes(8)[0]
    if not table or (table.entries, ops.bits_of(table.memref)) != (_ENTRIES, 8) or not target.has("avx2"):
        return False
    if lanes < 32 or (ops.lanes_of(gather.results[0]) or 1) % 32:
        return False
    at = Cursor(gather)
    index = whole_index(at, gather, 8)
    gather.operands[2] = at.make("arith.subi", [index, at.splat(_ENTRIES // 2, index)])
    gather.operands[1] = at.constant(_ENTRIES // 2, ops.INDEX)
    return True


def join_neighbours(kernel: Operation) -> None:
    """Gathers, or scatters, of neighbouring elements become one access for each lane, and a transpose."""
    for piece in dict.fromkeys(find_pieces(kernel).values()):
        first, last = next(iter(piece.positions)), next(reversed(piece.positions))
        if piece.length > 1 and ops.bits_of(first.operands[0]) >= 32:  # narrower ones are quicker singly
            _load(piece, first) if first.results else _store(piece, last)
    ops.erase_unused(kernel)


def _places(at: Cursor, piece: Piece, op: Operation) -> list[SSAValue]:
    """Of each lane's piece."""
    start, indices = at.offset(op.operands[1], -piece.positions[op]), op.operands[2]
    steps = (at.resize(element(at, (indices, lane)), 64, signed=True) for lane in range(ops.lanes_of(indices) or 1))
    return [at.make("arith.addi", [start, at.cast("arith.index_cast", step, ops.INDEX)]) for step in steps]


def _load(piece: Piece, first: Operation) -> None:
    at, buffer = Cursor(first), first.operands[0]
    loaded = [at.load(buffer, place, piece.length) for place in _places(at, piece, first)]
    groups = dealt(len(loaded), piece.length, ops.element_of(buffer))
    vectors = transposed_in(at.shuffle, [at.concatenate([loaded[lane] for lane in group]) for group in groups])
    for op, position in piece.positions.items():
        surgery.replace(op, [vectors[position]])


def _store(piece: Piece, last: Operation) -> None:
    at, buffer, length = Cursor(last), last.operands[0], piece.length
    values = {position: op.operands[-1] for op, position in piece.positions.items()}
    held = transposed_out(at.shuffle, [values[position] for position in range(length)])
    for place, (register, k) in zip(_places(at, piece, last), held, strict=True):
        at.add(ops.create("vector.store", [at.pick(register, range(k * length, (k + 1) * length)), buffer, place]))
    for op in piece.positions:
        surgery.erase(op)
