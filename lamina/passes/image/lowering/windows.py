"""Sliding windows: which rows of each fused stage a round of the row loop computes, and how many must be kept."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lamina.analysis.algebra import apply, maximum, minimum, replace, select
from lamina.analysis.bounds import Box, Fixed, Footprints, Interval, interval, restricted, union
from lamina.analysis.expr import Array, Expr
from lamina.analysis.proofs import at_most
from lamina.analysis.schedule import schedule_of
from lamina.analysis.stages import Definition, Stage, row_counter

_POWERS = [1 << bits for bits in range(9)]


@dataclass(frozen=True)
class Window:
    stage: Stage
    box: Box  # all that the strip needs
    axis: int
    rows: Interval  # those that the round computes
    fold: int | None  # None: no bound was found, so every row is kept


@dataclass(frozen=True)
class Strip:
    counter: Expr
    bounds: Interval  # it starts before the host's first row, to fill the windows
    windows: list[Window]  # producers first


def slide(host: Definition, row: Expr, members: Sequence[Stage], boxes: Mapping[Stage, Box], fixed: Fixed) -> Strip:
    """Plans the fused stages of a host whose loops have been cut down to one strip."""
    y, (start, stop) = row_counter(), row.args
    footprints, needs = Footprints(), defaultdict[Array, list[Interval]](list)
    axes = {stage: schedule_of(stage.definitions[0]).row_axis or 0 for stage in members}

    def demand(loads: Sequence[Expr], counter: Expr, rows: Interval) -> None:
        for read in (read for read in loads if read.data in axes):
            needs[read.data].append(interval(read.args[axes[read.data]], fixed | {y}, {counter: rows}))

    def at(expr: Expr, round: Expr) -> Expr:
        return replace([expr], {y: round})[0]

    footprints.add(host.loads)
    demand(host.loads, row, Interval(y, y))
    found: list[tuple[Stage, Box, Interval]] = []
    for stage in reversed(members):
        if needs[stage] and (box := footprints.box(stage, fixed)) is not None:
            # What feeds the group was computed for the stage's whole box, and for nothing beyond it.
            box, need = tuple(map(Interval.intersection, box, boxes[stage])), union(needs[stage])
            counter, *loads = restricted([stage.axes[axes[stage]], *stage.definitions[0].loads], stage.axes, box)
            footprints.add(loads)
            demand(loads, counter, Interval(at(need.hi, y - 1) + 1, need.hi))
            found.insert(0, (stage, box, need))

    def is_early_enough(lead: int) -> bool:
        return all(at_most(at(need.hi, start - lead), box[axes[stage]].lo) for stage, box, need in found)

    first = start - next((lead for lead in (0, *_POWERS) if is_early_enough(lead)), 0)
    windows: list[Window] = []
    for stage, box, need in found:
        top, bottom = box[axes[stage]]
        fits = (n for n in _POWERS if at_most(need.hi, need.lo, n - 1) and at_most(at(need.hi, first), top, n - 1))
        fresh = maximum(top, select(apply("eq", y, first), top, at(need.hi, y - 1) + 1))
        windows.append(Window(stage, box, axes[stage], Interval(fresh, minimum(need.hi, bottom)), next(fits, None)))
    return Strip(y, Interval(first, stop), windows)
