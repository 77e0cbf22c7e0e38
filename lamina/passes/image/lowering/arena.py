"""Plans one block of memory for the results of all the kernels that a pipeline launches."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from lamina.analysis.algebra import ceildiv, maximum
from lamina.analysis.expr import ZERO, Array, Expr
from lamina.analysis.stages import Launch, Step
from lamina.analysis.typical import Typical
from lamina.passes.image.lowering.buffers import borrowed
from lamina.target import CACHE_LINE_BYTES

# Slots start at different places in a page, or a load from one would seem to depend on the last store to another.
_STAGGER = 5 * CACHE_LINE_BYTES


@dataclass(eq=False)
class _Slot:
    size: Expr
    likely: float
    holder: Launch


def planned(
    steps: Sequence[Step], homeless: Container[Launch], last_reader: Mapping[Array, Step | None], typical: Typical
) -> tuple[dict[Launch, Expr], Expr]:
    """The offset in bytes of each result whose extents depend on no data, and the size of the whole.

    A result takes the slot nearest to its size among those that are no longer read, which the cache may still hold.
    """
    slots, free, homes = list[_Slot](), list[_Slot](), dict[Launch, _Slot]()
    for step in steps:
        if isinstance(step, Launch) and step in homeless and not any(extent.arrays for extent in step.extents or ()):
            count = borrowed(step.element, step.extents or (), ()).size or ZERO
            size = ceildiv(count * step.element.dtype.itemsize, CACHE_LINE_BYTES) * CACHE_LINE_BYTES
            likely = typical([size])[0].range.hi
            if slot := min(free, key=lambda slot: abs(math.log(slot.likely / likely)), default=None):
                free.remove(slot)
                slot.size, slot.likely, slot.holder = maximum(slot.size, size), max(slot.likely, likely), step
            else:
                slots.append(slot := _Slot(size, likely, step))
            homes[step] = slot
        free += [slot for slot in slots if slot not in free and last_reader.get(slot.holder) is step]
    offsets, end = dict[_Slot, Expr](), ZERO
    for slot in slots:
        offsets[slot], end = end, end + slot.size + _STAGGER
    return {launch: offsets[slot] for launch, slot in homes.items()}, end
