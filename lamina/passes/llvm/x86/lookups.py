"""Looks small tables up in registers."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from xdsl.dialects.builtin import i8
from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.registers import bytes_of
from lamina.passes.llvm.tables import fixed_table, pieces_of, whole_index
from lamina.passes.llvm.x86.registers import LANE_BYTES, PSHUFB, by_register
from lamina.target import Target

_MAX_PERMUTES = 8
_SUFFIXES = {8: "qi", 16: "hi", 32: "d", 64: "q"}


def table_lookup(gather: Operation, target: Target) -> SSAValue | None:
    """gather(table, index) -> permutes of registers that hold the table, which are loaded before the loop."""
    if not (found := fixed_table(gather)):
        return None
    (table, entries, loop), result, bits = found, gather.results[0], ops.bits_of(gather.results[0])
    register = min(bytes_of(result), target.vector_bytes)
    two_sources = target.has("avx512vbmi" if bits == 8 else "avx512bw")
    if not (entries * bits <= _MAX_PERMUTES * 16 * register if two_sources else bits == 8 and entries <= 256):
        return None

    at, before = Cursor(gather), Cursor(loop)
    index = whole_index(at, gather, max(bits, 8 if entries <= 256 else 16))
    if not two_sources:
        return _by_byte_shuffles(at, before, target, pieces_of(before, table, entries, LANE_BYTES), index)
    lanes = 8 * register // bits
    pieces = [before.bitcast(piece, ops.integer(bits)) for piece in pieces_of(before, table, entries, lanes)]
    name = f"llvm.x86.avx512.vpermi2var.{_SUFFIXES[bits]}.{8 * register}"
    parts = [_by_permutes(at, name, pieces, part) for part in at.split(index, lanes)]
    return at.bitcast(at.concatenate(parts), ops.element_of(result))


def _by_bit(at: Cursor, index: SSAValue, bit: int, clear: SSAValue, set: SSAValue) -> SSAValue:
    is_set = at.compare("ne", at.make("arith.andi", [index, at.splat(bit, index)]), at.splat(0, index))
    return at.make("arith.select", [is_set, set, clear])


def _by_permutes(at: Cursor, name: str, pieces: Sequence[SSAValue], index: SSAValue) -> SSAValue:
    """The index's low bits choose from each pair of registers, and its high bits among the pairs."""
    low, bit = at.resize(index, ops.bits_of(pieces[0])), 2 * (ops.lanes_of(index) or 0)
    found = [at.intrinsic(name, [pieces[i], low, pieces[i : i + 2][-1]]) for i in range(0, len(pieces), 2)]
    while len(found) > 1:
        pairs: list[list[SSAValue]] = [found[i : i + 2] for i in range(0, len(found), 2)]
        found, bit = [_by_bit(at, index, bit, *pair) if pair[1:] else pair[0] for pair in pairs], 2 * bit
    return found[0]


def _by_byte_shuffles(
    at: Cursor, before: Cursor, target: Target, pieces: Sequence[SSAValue], index: SSAValue
) -> SSAValue:
    """`pshufb` gives zero for a negative index, so piece k, asked for `index - 16 * k`, answers for it and all later.

    Each piece is therefore stored as its difference from the one before, and the answers are summed by `xor`.
    """
    lanes, per_half = ops.lanes_of(index) or 0, 128 // LANE_BYTES
    steps = [at.make("arith.andi", [index, at.splat(127, index)])]
    while len(steps) < min(len(pieces), per_half):
        steps.append(at.make("arith.subi", [steps[-1], at.splat(LANE_BYTES, index)]))
    halves: list[SSAValue] = []
    for half in (pieces[start : start + per_half] for start in range(0, len(pieces), per_half)):
        differences = [half[0], *(before.make("arith.xori", pair) for pair in pairwise(half))]
        tables = [before.pick(piece, (lane % LANE_BYTES for lane in range(lanes))) for piece in differences]
        answers = [by_register(at, target, PSHUFB, pair, i8) for pair in zip(tables, steps, strict=False)]
        halves.append(reduce(lambda a, b: at.make("arith.xori", [a, b]), answers))
    return _by_bit(at, index, 128, *halves) if halves[1:] else halves[0]
