"""Recognizes scans: updates that visit each point once, and read only what lies behind it on one axis."""

from typing import NamedTuple

from lamina.analysis.bounds import Interval
from lamina.analysis.expr import ZERO, terms_of
from lamina.analysis.stages import Definition, Stage
from lamina.analysis.updates import is_rectangular

_MAX_DEPTH = 8


class Scan(NamedTuple):
    loop: int  # the one whose rounds depend on each other
    axis: int  # the one that it walks along
    step: int  # 1 or -1
    depth: int  # how many rounds back it reads

    def covered(self, update: Definition) -> Interval:
        """The part of the axis that it stores to."""
        counter, index = update.loops[self.loop], update.indices[self.axis]
        return Interval(*(index + self.step * (end - counter) for end in counter.args[:: self.step]))


def scan_of(stage: Stage, update: Definition) -> Scan | None:
    reads = [read for read in update.loads if read.data is stage]
    gaps = [[own - other for own, other in zip(update.indices, read.args, strict=True)] for read in reads]
    axes = {axis for gap in gaps for axis, distance in enumerate(gap) if distance is not ZERO}
    if len(axes) != 1 or len(update.loops) != len(update.indices):
        return None
    (axis,) = axes
    others = [index for index in update.indices if index is not update.indices[axis]]
    counters = [loop for loop in update.loops if loop not in others]
    if len(counters) != 1 or not all(is_rectangular(update, loop) for loop in range(len(update.loops))):
        return None
    step = terms_of(update.indices[axis])[0].get(counters[0], 0)
    start, behind = update.indices[axis] - step * counters[0], [step * gap[axis] for gap in gaps]
    if abs(step) != 1 or not start.free.isdisjoint(update.loops) or any(e.arrays for e in (start, *update.loops)):
        return None
    if not all(distance.is_constant and 0 <= distance.data <= _MAX_DEPTH for distance in behind):
        return None
    return Scan(update.loops.index(counters[0]), axis, step, max(distance.data for distance in behind))


def walks_along_rows(scan: Scan, update: Definition) -> bool:
    """Whether each load that moves with the scan moves an element at a time, so that rows can be transposed."""
    counter = update.loops[scan.loop]
    moving = [index for read in update.loads for index in read.args if counter in index.free]
    return all(counter not in (index - scan.step * counter).free for index in moving)
