"""Sums of products of narrow integers, as multiply-adds of pairs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

from xdsl.dialects.builtin import i16
from xdsl.ir import Operation, SSAValue

from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.matching import as_short, is_short, is_splat, short_factors, shuffled_load
from lamina.passes.llvm.registers import fenced, fills_registers
from lamina.passes.llvm.x86.lane_order import restored, side_by_side, unpacked_order
from lamina.passes.llvm.x86.registers import PMADDUBSW, PMADDWD, by_register
from lamina.passes.ops import made_by
from lamina.target import Target

_LINEAR = ("arith.addi", "arith.subi", "arith.muli")
_MAX_BYTE_PAIR = 128  # `pmaddubsw` saturates at 16 bits, which 255 times this cannot reach

_Term = tuple[SSAValue, int]


def dot_product(op: Operation, target: Target, bits: int) -> SSAValue | None:
    """a * p + b * q -> pmaddubsw or pmaddwd of p and q side by side, for a sum of so many bits.

    Lanes of one strided load are picked that way from it, and any others are unpacked together.
    """
    result = op.results[0]
    if ops.bits_of(result) != bits or not fills_registers(result) or _is_inner(result):
        return None
    order, limit = unpacked_order(ops.lanes_of(result) or 0, bits // 2, target), 2 ** (bits // 2 - 1) - 1
    sources: dict[tuple[Operation, str] | None, list[_Term]] = defaultdict(list)  # by load and kind of extension
    products: list[_Term] = []
    others: list[_Term] = []
    for value, weight in _terms(op):
        if order and weight == 1 and short_factors(value):
            products.append((value, weight))
        elif _is_half_width(value) and not is_splat(value) and abs(weight) <= 2 * limit:
            load = shuffled_load(ops.owner(value).operands[0])
            sources[(load, ops.owner(value).name) if load else None].append((value, weight))
        else:
            others.append((value, weight))
    plain = sources.pop(None, []) + [term for terms in sources.values() if len(terms) < 2 for term in terms]
    channels = {source: terms for source, terms in sources.items() if source and len(terms) > 1}
    # An extension that others share is paid for already, and adding it costs less than pairing it.
    paired = [(v, weight) for v, weight in plain if order and (abs(weight) > 1 or (bits == 16 and v.has_one_use()))]
    if len(paired) % 2 and abs((lightest := min(paired, key=lambda term: abs(term[1])))[1]) == 1:
        paired.remove(lightest)
    if not channels and len(paired) + len(products) < 2:
        return None
    for term in paired:
        plain.remove(term)

    at = Cursor(op)
    parts = [part for (load, _), terms in channels.items() for part in _picked_products(at, target, load, terms, limit)]
    if order and (unpacked := list(_unpacked_products(at, target, order, paired, products, limit))):
        parts.append(restored(at, _total(at, unpacked), order))
    parts += (v if weight == 1 else at.make("arith.muli", [v, at.splat(weight, v)]) for v, weight in [*plain, *others])
    return _total(at, parts)


def _picked_products(at: Cursor, target: Target, load: Operation, terms: list[_Term], limit: int) -> Iterator[SSAValue]:
    for (p, a), (q, b) in _pairs(terms, limit):
        masks = (ops.mask_of(ops.owner(ops.owner(channel).operands[0])) for channel in (p, q))
        pairs = at.pick(load.results[0], (lane for both in zip(*masks, strict=True) for lane in both))
        pairs = at.resize(pairs, ops.bits_of(p) // 2, signed=ops.owner(p).name == "arith.extsi")
        yield _multiply_add(at, target, pairs, _weights(at, a, b, pairs))


def _unpacked_products(
    at: Cursor, target: Target, order: tuple[int, ...], terms: list[_Term], products: list[_Term], limit: int
) -> Iterator[SSAValue]:
    for (p, a), (q, b) in _pairs(terms, limit):
        first, second = (ops.owner(v).operands[0] if ops.bits_of(v) == 16 else _short(at, v) for v in (p, q))
        pairs = side_by_side(at, first, second, order)
        yield _multiply_add(at, target, pairs, _weights(at, a, b, pairs))
    factors = [[_short(at, f) for f in sorted(short_factors(product) or (), key=is_splat)] for product, _ in products]
    if len(factors) % 2:
        factors.append([at.constant(0, i16, len(order))] * 2)
    for first, second in zip(factors[::2], factors[1::2], strict=True):
        yield _multiply_add(at, target, *(side_by_side(at, *both, order) for both in zip(first, second, strict=True)))


def _weights(at: Cursor, a: int, b: int, pairs: SSAValue) -> SSAValue:
    return at.constant([a, b] * ((ops.lanes_of(pairs) or 0) // 2), ops.element_of(pairs), ops.lanes_of(pairs))


def _multiply_add(at: Cursor, target: Target, pairs: SSAValue, weights: SSAValue) -> SSAValue:
    bits = 2 * ops.bits_of(pairs)
    return by_register(at, target, PMADDUBSW if bits == 16 else PMADDWD, [pairs, weights], ops.integer(bits))


def _total(at: Cursor, parts: list[SSAValue]) -> SSAValue:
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


def _is_half_width(value: SSAValue) -> bool:
    """Whether it extends what the instruction takes: unsigned bytes, or signed shorts."""
    if ops.bits_of(value) == 32:
        return is_short(value)
    return made_by(value, "arith.extui") is not None and ops.bits_of(ops.owner(value).operands[0]) == 8


def _short(at: Cursor, extended: SSAValue) -> SSAValue:
    """A fence keeps LLVM from unpacking bytes before it widens them, which crosses lanes."""
    short = as_short(at, extended)
    return short if ops.bits_of(ops.owner(extended).operands[0]) > 8 or is_splat(short) else fenced(at, short)


def _pairs(terms: list[_Term], limit: int) -> Iterator[tuple[_Term, _Term]]:
    """Shares the weights out among pairs. One that is too large is split: 29, 77, 150 give (29, 99) and (51, 77)."""
    joint_limit = _MAX_BYTE_PAIR if limit < _MAX_BYTE_PAIR else 2 * limit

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
