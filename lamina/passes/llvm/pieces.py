"""Finds the gathers, and the scatters, that each lane can serve with one access because they are neighbours."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.analysis.expr import terms_of
from lamina.dialects.upstream.defining import bits_of, constant_of, element_of, lanes_of
from lamina.integers import power_of_two_above, power_of_two_below
from lamina.passes import ops
from lamina.passes.lifting import Lifter
from lamina.target import MAX_PIECE_BYTES

Shuffle = Callable[[SSAValue, SSAValue, list[int]], SSAValue]
_SCATTERED = ("vector.gather", "vector.scatter")


@dataclass(eq=False)
class Piece:
    """A power of two of neighbouring elements in each lane. `values` has a vector for each, once it is converted."""

    length: int
    positions: dict[Operation, int]  # in program order
    values: dict[int, SSAValue] = field(default_factory=dict[int, SSAValue])


def find_pieces(root: Operation) -> dict[Operation, Piece]:
    """The piece of each gather and scatter that has all its lanes on."""
    blocks = dict.fromkeys(op.parent for op in root.walk() if op.name in _SCATTERED)
    families = (family for block in blocks if block for family in _families(block))
    return {op: piece for family in families for piece in _cut(family) for op in piece.positions}


def _families(block: Block) -> Iterator[dict[Operation, int]]:
    """Accesses whose offsets differ by constants, and which no other access to their array keeps apart."""
    lift, open = Lifter(), dict[SSAValue, dict[tuple[object, ...], dict[Operation, int]]]()
    for op in block.ops:
        key, offset = None, 0
        if op.name in _SCATTERED and constant_of(op.operands[3]) and ops.bits_of(op.operands[0]) >= 8:
            terms, offset = terms_of(lift(op.operands[1]))
            key = (op.name, op.operands[2], frozenset(terms.items()))
        for inner in op.walk():
            may_write = not inner.name.endswith(("load", "gather"))
            for families in (open[operand] for operand in inner.operands if operand in open):
                for other in [k for k in families if k != key and (may_write or k[0] == "vector.scatter")]:
                    yield families.pop(other)
        if key:
            open.setdefault(op.operands[0], {}).setdefault(key, {})[op] = offset
    for families in open.values():
        yield from families.values()


def _cut(offsets: dict[Operation, int]) -> Iterator[Piece]:
    """A gather's piece may have gaps and overlap another, but stays between the family's ends. A scatter's is full."""
    first, left = next(iter(offsets)), sorted(set(offsets.values()))
    lanes, size = ops.lanes_of(first.operands[2]) or 0, ops.bits_of(first.operands[0]) // 8
    lowest, highest = left[0], left[-1]
    longest = min(MAX_PIECE_BYTES // size, lanes) if lanes.bit_count() == 1 else 1
    while left:
        near = [offset for offset in left if offset < left[0] + longest]
        if first.results:
            length = min(power_of_two_above(near[-1] - near[0] + 1), power_of_two_below(highest - lowest + 1))
        else:
            length = power_of_two_below(sum(offset == near[0] + k for k, offset in enumerate(near)))
        start = min(near[0], highest - length + 1)
        taken = [offset for offset in near if offset < start + length]
        yield Piece(length, {op: offset - start for op, offset in offsets.items() if offset in taken})
        left = left[len(taken) :]


def _group(lanes: int, unit: Attribute) -> int:
    """How many lanes a transpose mixes: shuffles are cheap within 16 bytes."""
    return min(lanes, 8 * MAX_PIECE_BYTES // bits_of(unit))


def dealt(lanes: int, registers: int, unit: Attribute) -> list[list[int]]:
    """The lanes whose pieces each register holds, on the side of a transpose that faces memory."""
    group = _group(lanes, unit)
    return [[lane for lane in range(lanes) if lane % group * registers // group == k] for k in range(registers)]


def _zipped(shuffle: Shuffle, registers: Sequence[SSAValue]) -> list[SSAValue]:
    """A perfect shuffle of each group across the registers. Repeating it transposes them."""
    lanes, half = lanes_of(registers[0].type) or 0, len(registers) // 2
    group = _group(lanes, element_of(registers[0].type))
    low = [lane // group * group + lane % group // 2 + lane % 2 * lanes for lane in range(lanes)]
    masks = (low, [lane + group // 2 for lane in low])
    return [shuffle(a, b, mask) for a, b in zip(registers, registers[half:], strict=False) for mask in masks]


def transposed_in(shuffle: Shuffle, registers: list[SSAValue]) -> list[SSAValue]:
    """From registers of pieces, as they are `dealt`, to a vector for each element of the pieces."""
    lanes, unit = lanes_of(registers[0].type) or 0, element_of(registers[0].type)
    for _ in range(_group(lanes, unit).bit_length() - 1 if len(registers) > 1 else 0):
        registers = _zipped(shuffle, registers)
    return registers


def transposed_out(shuffle: Shuffle, registers: list[SSAValue]) -> list[tuple[SSAValue, int]]:
    """The other way: for each lane, the register that holds its piece, and which of that one's pieces it is."""
    lanes, unit = lanes_of(registers[0].type) or 0, element_of(registers[0].type)
    for _ in range(len(registers).bit_length() - 1):
        registers = _zipped(shuffle, registers)
    held = zip(registers, dealt(lanes, len(registers), unit), strict=True)
    places = {lane: (register, place) for register, some in held for place, lane in enumerate(some)}
    return [places[lane] for lane in range(lanes)]
