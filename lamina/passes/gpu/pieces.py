"""Keeps track of vectors that have been cut up, by where each of their lanes is."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import DenseArrayBase, i64
from xdsl.ir import Operation, SSAValue

from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.target import OPENCL_LANES

Lane = tuple[SSAValue, int]


def spans(lanes: int, sizes: Sequence[int]) -> list[range]:
    """The lanes of each piece, with the largest pieces first."""
    found: list[range] = []
    while left := lanes - (start := found[-1].stop if found else 0):
        found.append(range(start, start + next(size for size in sizes if size <= left)))
    return found


def lanes_in(pieces: Iterable[SSAValue]) -> list[Lane]:
    return [(piece, lane) for piece in pieces for lane in range(ops.lanes_of(piece) or 1)]


def element(at: Cursor, lane: Lane) -> SSAValue:
    position = DenseArrayBase.from_list(i64, [lane[1]])
    return at.make("vector.extract", [lane[0]], ops.element_of(lane[0]), static_position=position)


def vector(at: Cursor, lanes: Sequence[Lane]) -> SSAValue:
    sources, picks = list(dict.fromkeys(piece for piece, _ in lanes)), [lane for _, lane in lanes]
    if len(lanes) > OPENCL_LANES[0] and (len(sources) > 1 or picks != list(range(picks[0], picks[0] + len(picks)))):
        half = len(lanes) // 2
        return _shuffled_alike(at, lanes) or at.concatenate([vector(at, lanes[:half]), vector(at, lanes[half:])])
    if len(sources) == 1:
        return at.pick(sources[0], picks)
    if len(sources) > 2:
        type = ops.shaped(ops.element_of(sources[0]), len(lanes))
        return at.make("vector.from_elements", [element(at, lane) for lane in lanes], type)
    second = ops.lanes_of(sources[0]) or 1
    return at.shuffle(sources[0], sources[1], [lane if piece is sources[0] else second + lane for piece, lane in lanes])


def _shuffled_alike(at: Cursor, lanes: Sequence[Lane]) -> SSAValue | None:
    """If each 16 lanes are the same shuffle of pieces of their own, one shuffle of those pieces side by side."""
    size = OPENCL_LANES[0]
    groups = [lanes[start : start + size] for start in range(0, len(lanes), size)]
    sources = [list(dict.fromkeys(piece for piece, _ in group)) for group in groups]
    first, *others = ([(own.index(piece), k) for piece, k in group] for group, own in zip(groups, sources, strict=True))
    are_whole = all(ops.lanes_of(piece) == size for own in sources for piece in own)
    if len(sources[0]) == 1 or not are_whole or any(other != first for other in others):
        return None
    total, *rest = (at.concatenate(side) for side in zip(*sources, strict=True))
    wanted = [(source, start + k) for start in range(0, len(lanes), size) for source, k in first]
    for number, side in enumerate(rest, 1):
        kept = (k if number == 1 and source == 0 else place for place, (source, k) in enumerate(wanted))
        mask = (len(lanes) + k if source == number else old for (source, k), old in zip(wanted, kept, strict=True))
        total = at.shuffle(total, side, mask)
    return total


class Pieces:
    """A part of a vector is put together when something first needs it, where the vector was made."""

    def __init__(self) -> None:
        self.cut: dict[SSAValue, list[Lane]] = {}
        self._parts: dict[tuple[SSAValue, range], SSAValue] = {}

    def lanes(self, value: SSAValue) -> list[Lane]:
        return self.cut.get(value) or lanes_in([value])

    def part(self, value: SSAValue, span: range) -> SSAValue:
        if value not in self.cut and len(span) == ops.lanes_of(value):
            return value
        op, is_splat = value.owner, constant_of(value) is not None
        span = range(len(span)) if is_splat else span
        if (value, span) not in self._parts:
            # A value that is not cut is still there, and its parts come after it.
            after = op.next_op if isinstance(op, Operation) else op.first_op
            at = Cursor(op if value in self.cut and isinstance(op, Operation) else cast(Operation, after))
            if isinstance(op, Operation) and op.name == "arith.constant":
                numbers = cast(Any, op.properties["value"]).get_values()[span.start : span.stop]
                made = at.constant(constant_of(value) if is_splat else numbers, ops.element_of(value), len(span))
            else:
                made = vector(at, self.lanes(value)[span.start : span.stop])
            self._parts[value, span] = made
        return self._parts[value, span]
