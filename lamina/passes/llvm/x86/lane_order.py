"""Keeps widened lanes in the order in which unpacks leave them, and from which packs put them back for nothing.

Widening in the natural order crosses the 16-byte parts of a register, which is slower.
"""

from functools import cache
from itertools import permutations

from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.matching import is_splat, picked_from
from lamina.passes.llvm.x86.registers import LANE_BYTES
from lamina.passes.ops import made_by
from lamina.target import Target

Order = tuple[int, ...]


@cache
def unpacked_order(lanes: int, bits: int, target: Target) -> Order | None:
    """The lanes of so many bits, as widening each register's low and then high halves gives them."""
    register, part = min(lanes, 8 * target.vector_bytes // bits), 8 * LANE_BYTES // bits
    if register <= part or lanes.bit_count() > 1:
        return None
    return tuple(sorted(range(lanes), key=lambda lane: (lane // register, lane % part >= part // 2)))


def side_by_side(at: Cursor, a: SSAValue, b: SSAValue, order: Order) -> SSAValue:
    return at.shuffle(a, b, (lane + second for lane in order for second in (0, len(order))))


def restored(at: Cursor, value: SSAValue, order: Order) -> SSAValue:
    return at.pick(value, _inverse(order))


def in_unpacked_order(op: Operation, target: Target, bits: int) -> SSAValue | None:
    """f(restored(a), extui(b)) -> restored(f(a, unpack(b))), for lanes that were widened from so many bits."""
    result, order = op.results[0], unpacked_order(ops.lanes_of(op.results[0]) or 0, bits, target)
    narrow = [value for value in (*op.operands, result) if 1 < ops.bits_of(value) <= bits]
    if not order or not op.operands or (narrow and (op.name != "arith.trunci" or len(narrow) > 1)):
        return None
    moved = [operand for operand in op.operands if not is_splat(operand)]
    if not moved or not all(_is_restored(value, order) or _is_widened(value, bits) for value in moved):
        return _regrouped(op, order)
    if len(moved) == 1 and not _is_restored(moved[0], order) and ops.bits_of(result) != 2 * bits:
        return None
    at = Cursor(op)
    operands = [_unpacked(at, value, order) if value in moved else value for value in op.operands]
    new = op.create(operands=operands, result_types=[result.type], properties=op.properties, attributes=op.attributes)
    return restored(at, at.add(new).results[0], order)


def _regrouped(op: Operation, order: Order) -> SSAValue | None:
    """(k + restored(a)) + restored(b) -> k + restored(a + b)."""
    for first, b in permutations(op.operands) if op.name == "arith.addi" else ():
        inner = made_by(first, "arith.addi") if first.has_one_use() and _is_restored(b, order) else None
        for rest, a in permutations(inner.operands) if inner else ():
            if _is_restored(a, order):
                at = Cursor(op)
                total = at.make("arith.addi", [_unpacked(at, a, order), _unpacked(at, b, order)])
                return at.make("arith.addi", [rest, restored(at, total, order)])
    return None


@cache
def _inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))


def _is_restored(value: SSAValue, order: Order) -> bool:
    source = picked_from(value)
    return source is not None and source.type == value.type and ops.mask_of(ops.owner(value)) == _inverse(order)


def _is_widened(value: SSAValue, bits: int) -> bool:
    """Strided loads are left to the rule that widens them as it picks their lanes."""
    op = made_by(value, "arith.extui")
    if not op or ops.bits_of(op.operands[0]) != bits or ops.bits_of(value) != 2 * bits:
        return False
    source = picked_from(op.operands[0])
    return source is None or source.type == op.operands[0].type


def _unpacked(at: Cursor, value: SSAValue, order: Order) -> SSAValue:
    source = ops.owner(value).operands[0]
    if source.type == value.type:
        return source
    return at.bitcast(side_by_side(at, source, at.splat(0, source), order), ops.element_of(value))
