"""Finds the innermost loops of a nest that can be written as one row: a fast interior, and a loop for the rest."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

from lamina.analysis.bounds import Interval, greatest
from lamina.analysis.cost import LONG_LOOP, constant_extent, rounds
from lamina.analysis.reductions import bounds_a_reduction
from lamina.analysis.scans import Scan, scan_of
from lamina.analysis.schedule.dependences import free_axes, takes_any_order
from lamina.analysis.schedule.loop_directives import MAX_LANES
from lamina.analysis.schedule.loops import Fusion, Kind, Loop, Nest
from lamina.analysis.stages import Definition
from lamina.analysis.updates import is_rectangular
from lamina.integers import power_of_two_below

MAX_UNROLLED = 256


@dataclass
class Innermost:
    outer: list[Loop]  # the other loops, which are opened one by one
    along: list[Loop] = field(default_factory=list[Loop])  # those that the row stands for
    body: list[Loop] = field(default_factory=list[Loop])  # unrolled inside it; each is all that is left of an axis
    axis: int | None = None  # the row covers all that is left of this loop of the definition
    channel: int | None = None  # and of this one, which has been fused with it
    lanes: int = 1
    scan: Scan | None = None  # which each lane runs from end to end
    period: int = 1  # the neighbouring points that each lane takes
    inside: int | None = None  # the short loop of the definition that has the lanes, in each step of a scalar row


def static_rounds(nest: Nest, loop: Loop, piece: Definition) -> int:
    """The most rounds of a loop that is to be vectorized or unrolled."""
    extents = (greatest(Interval(*piece.loops[axis].args).extent).range.hi for axis in loop.axes)
    whole = math.prod(max(extent, 1) for extent in extents)
    most, kind = min(nest.most_rounds(loop) or whole, whole), nest.kind(loop)
    if most > (limit := MAX_LANES if kind is Kind.vectorized else MAX_UNROLLED):
        directive = nest.causes[loop]
        cause = f"`{loop.name}` of `{nest.title}` may have more than {limit} rounds, so it cannot all be {kind.name}"
        raise directive.error(cause, f"give a factor, as in `{directive.name}({loop.name.partition('.')[0]}, 8)`")
    return most


def innermost(nest: Nest, piece: Definition, typical: Definition, occupied: Container[Loop]) -> Innermost:
    """Lanes sink below every loop inside them, which is what running those loops on vectors means."""
    check_unrolled_size(nest, piece)
    scan = scan_of(nest.stage, piece) if nest.number and not nest.generators() else None
    if scan and (along := nest.roots[scan.loop]) in nest.order and nest.kind(along) is Kind.serial:
        place, found = nest.order.index(along), None
        if place and nest.kind(nest.order[place - 1]) is Kind.vectorized and along not in occupied:
            found = _innermost(nest, [loop for loop in nest.order if loop is not along], piece, typical, occupied)
        if found and found.axis is not None and found.channel is None and found.period == 1:
            is_whole = all(constant_extent(piece.loops[min(loop.axes)]) is not None for loop in found.body)
            if is_whole and found.body == nest.order[place + 1 :]:
                return replace(found, scan=scan)
    return _innermost(nest, nest.order, piece, typical, occupied)


def _innermost(
    nest: Nest, order: Sequence[Loop], piece: Definition, typical: Definition, occupied: Container[Loop]
) -> Innermost:
    vector = next((loop for loop in order if nest.kind(loop) is Kind.vectorized), None)
    others, free = [loop for loop in order if loop is not vector], free_axes(nest)
    unrolled: list[Loop] = []
    while others and nest.kind(others[-1]) is Kind.unrolled and others[-1] not in occupied:
        unrolled.insert(0, others.pop())
    serial = others[-1:] if others and nest.kind(others[-1]) is Kind.serial and others[-1] not in occupied else []
    if vector and not unrolled and (flat := _flat(nest, piece, others, serial, vector)):
        return flat

    def fits_body(loop: Loop, along: Sequence[Loop]) -> bool:
        pieces = nest.pieces(nest.roots[min(loop.axes)])
        if loop is not pieces[-1] or not nest.are_among(pieces[:-1], [*others, *unrolled[: unrolled.index(loop)]]):
            return False
        is_constant = len(pieces) == 1 and constant_extent(piece.loops[min(loop.axes)]) is not None
        can_move = loop.axes <= free and bool(along)
        return (can_move or (is_constant and not vector)) and is_rectangular(piece, min(loop.axes))

    def with_row(main: Loop) -> Innermost | None:
        (axis,) = main.axes
        along = [loop for loop in (*serial, *unrolled, *([vector] if vector else ())) if loop.axes == main.axes]
        pieces = nest.pieces(nest.roots[axis])
        outer, body = [loop for loop in others if loop not in along], [loop for loop in unrolled if loop not in along]
        covers = set(along) == set(pieces[-len(along) :]) and nest.are_among(pieces[: -len(along)], outer)
        if not covers or not all(fits_body(loop, along) and len(loop.axes) == 1 for loop in body):
            return None
        if len({loop.axes for loop in body}) < len(body):
            return None
        counts = {loop: static_rounds(nest, loop, piece) for loop in along if nest.kind(loop) is not Kind.serial}
        period = math.prod(counts.get(loop, 1) for loop in pieces[pieces.index(main) + 1 :])
        lanes = vector_lanes(math.prod(counts.values()) // period) if main is vector else 1
        return Innermost(outer, along, body, axis, lanes=lanes, period=period)

    def with_scalar_row() -> Innermost | None:
        long = (loop for loop in serial if len(loop.axes) == 1 and rounds(typical.loops[min(loop.axes)]) > LONG_LOOP)
        return next((with_row(main) for main in long if main.axes <= free or takes_any_order(nest)), None)

    if vector and _is_one_vector(nest, piece, vector) and (found := with_scalar_row()):
        return replace(found, inside=min(vector.axes))
    if vector:
        found = with_row(vector) if len(vector.axes) == 1 else None
        return found or Innermost(
            [*others, *unrolled], [vector], lanes=vector_lanes(static_rounds(nest, vector, piece))
        )
    if found := with_scalar_row():
        return found
    if all(fits_body(loop, ()) and len(loop.axes) == 1 for loop in unrolled):
        return Innermost(others, body=unrolled)
    return Innermost([*others, *unrolled])


def _is_one_vector(nest: Nest, piece: Definition, vector: Loop) -> bool:
    """Whether it is a whole loop of the definition, whose rounds just fill the lanes."""
    counter = piece.loops[min(vector.axes)]
    extent = constant_extent(counter) or 0
    is_plain = vector in nest.roots and is_rectangular(piece, min(vector.axes))
    return is_plain and 1 < extent == vector_lanes(max(extent, 1)) and not bounds_a_reduction(counter, piece.exprs)


def _flat(nest: Nest, piece: Definition, others: list[Loop], serial: list[Loop], vector: Loop) -> Innermost | None:
    """The row for vectors along a fusion of one whole loop with what is left of another."""
    fusion = nest.sources.get(whole := nest.whole_of(vector))
    if not isinstance(fusion, Fusion) or fusion.inner not in nest.roots or len(fusion.outer.axes) > 1:
        return None
    (axis,), (channel,), along = fusion.outer.axes, fusion.inner.axes, nest.pieces(whole)
    *earlier, last = nest.pieces(nest.roots[axis])
    outer = [loop for loop in others if loop not in along]
    if along not in ([vector], [*serial, vector]) or last is not fusion.outer or not nest.are_among(earlier, outer):
        return None
    return Innermost(outer, along, [], axis, channel, vector_lanes(static_rounds(nest, vector, piece)))


def vector_lanes(most: int) -> int:
    return power_of_two_below(min(most, MAX_LANES))


def check_unrolled_size(nest: Nest, piece: Definition) -> None:
    unrolled = [loop for loop in nest.order if nest.kind(loop) is Kind.unrolled]
    if (copies := math.prod(static_rounds(nest, loop, piece) for loop in unrolled)) > MAX_UNROLLED:
        cause = f"`{nest.title}` would be written out {copies:,} times, and the limit is {MAX_UNROLLED}"
        raise nest.causes[unrolled[0]].error(cause, "unroll fewer rounds")
