"""Weighted sums of interleaved channels, as multiply-adds of neighbouring pairs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

from xdsl.dialects.builtin import i16
from xdsl.ir import Operation, SSAValue

from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.llvm.x86.permutes import shuffled_load
from lamina.passes.llvm.x86.registers import PMADDUBSW, PMADDWD, by_register, fills_registers
from lamina.passes.vector.cursor import Cursor
from lamina.target import Target

_LINEAR = ("arith.addi", "arith.subi", "arith.muli")
_MAX_BYTE_PAIR = 128  # `pmaddubsw` saturates at 16 bits, which 255 times this cannot reach

_Term = tuple[SSAValue, int]


def dot_product(op: Operation, target: Target) -> SSAValue | None:
    """a * p + b * q -> pmaddubsw or pmaddwd of p and q side by side, where both are lanes of one strided load."""
    result, bits = op.results[0], ops.bits_of(op.results[0])
    if bits not in (16, 32) or not fills_registers(result) or _is_inner(result):
        return None
    channels: dict[Operation, list[_Term]] = defaultdict(list)
    others: list[_Term] = []
    for value, weight in _terms(op):
        if load := _channel_of(value, bits):
            channels[load].append((ops.owner(value).operands[0], weight))
        else:
            others.append((value, weight))
    limit = 2 ** (bits // 2 - 1) - 1
    if not channels or any(len(terms) < 2 or any(abs(w) > 2 * limit for _, w in terms) for terms in channels.values()):
        return None
    at = Cursor(op)
    parts = [at.make("arith.muli", [value, at.splat(weight, value)]) for value, weight in others]
    for load, terms in channels.items():
        for (p, a), (q, b) in _pairs(terms, limit, _MAX_BYTE_PAIR if bits == 16 else 2 * limit):
            masks = (ops.mask_of(ops.owner(channel)) for channel in (p, q))
            pairs = at.pick(load.results[0], (lane for both in zip(*masks, strict=True) for lane in both))
            pairs = at.cast("arith.extui", pairs, i16) if 2 * ops.bits_of(pairs) < bits else pairs
            weights = at.constant([a, b] * (ops.lanes_of(result) or 0), ops.element_of(pairs), ops.lanes_of(pairs))
            names = PMADDUBSW if bits == 16 else PMADDWD
            parts.append(by_register(at, target, names, [pairs, weights], ops.element_of(result)))
    return reduce(lambda a, b: at.make("arith.addi", [a, b]), parts)


def _is_linear(op: object) -> bool:
    if not isinstance(op, Operation) or op.name not in _LINEAR:
        return False
    return op.name != "arith.muli" or constant_of(op.operands[1]) is not None


def _is_inner(value: SSAValue) -> bool:
    """Whether it is only a part of a larger sum."""
    return _is_linear(value.owner) and _is_linear(value.get_user_of_unique_use())


def _terms(root: Operation) -> Iterator[_Term]:
    pending: list[_Term] = [(root.results[0], 1)]
    while pending:
        value, weight = pending.pop()
        if value.owner is not root and not _is_inner(value):
            yield value, weight
        elif (op := ops.owner(value)).name == "arith.muli":
            pending.append((op.operands[0], weight * int(constant_of(op.operands[1]) or 0)))
        else:
            pending += [(op.operands[0], weight), (op.operands[1], -weight if op.name == "arith.subi" else weight)]


def _channel_of(value: SSAValue, bits: int) -> Operation | None:
    """The strided load, if the value extends lanes of it that are unsigned bytes or signed shorts."""
    op = value.owner
    if isinstance(op, Operation) and op.name in ("arith.extui", "arith.extsi"):
        source = (op.name, ops.bits_of(op.operands[0]))
        if source == ("arith.extui", 8) or (source == ("arith.extsi", 16) and bits == 32):
            return shuffled_load(op.operands[0])
    return None


def _pairs(terms: list[_Term], limit: int, joint_limit: int) -> Iterator[tuple[_Term, _Term]]:
    """Shares the weights out among pairs. One that is too large is split: 29, 77, 150 give (29, 99) and (51, 77)."""

    def take(position: int, room: int) -> _Term:
        value, weight = terms.pop(position)
        part = max(-room, min(weight, room))
        if part != weight:
            terms.append((value, weight - part))
        return value, part

    while terms:
        terms.sort(key=lambda term: abs(term[1]))
        first = take(0, limit)
        terms.sort(key=lambda term: abs(term[1]))
        same_sign = bool(terms) and (terms[-1][1] < 0) == (first[1] < 0)
        room = min(limit, joint_limit - abs(first[1])) if same_sign else limit
        yield first, take(-1, room) if terms else (first[0], 0)
