"""Which of a definition's loops go to blocks, to threads and to the few points that each thread takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from lamina.analysis.bounds import Box, Interval, is_modest
from lamina.analysis.cost import LONG_LOOP, SHORT_LOOP, arithmetic, rounds
from lamina.analysis.expr import Expr, reductions_in
from lamina.analysis.products import product_in
from lamina.analysis.reductions import bounds_a_reduction
from lamina.analysis.schedule.dependences import why_not_atomic
from lamina.analysis.schedule.local_memory import stored_element
from lamina.analysis.schedule.loops import Nest
from lamina.analysis.stages import Definition, Grid, Stage
from lamina.analysis.updates import independent_loops, is_innermost_independent, is_rectangular
from lamina.integers import power_of_two_above, power_of_two_below
from lamina.target import WARP, Device

WORD_BYTES = 4  # neighbouring threads that each take a word of local memory never wait for each other
_VECTOR_BYTES = 16
_MAX_LANES = 8
_MAX_UNROLLED = 12
MAX_PATCH = 16  # points
_MANY_POINTS = 1 << 16  # with fewer, each gets a thread of its own
_COSTLY = 150  # instructions: a point that takes more gains nothing from company
_MANY_THREADS = 1 << 13
_REGISTER_BLOCKS = ((8, 4), (4, 4), (2, 4), (2, 2), (1, 1))  # rows and columns
_MIN_ATOMIC_ROUNDS = 64
_THREAD_AXES = 3


@dataclass
class Shape:
    """A definition's loops go by their position. Its nest is blocks, threads, the other loops, and then a patch."""

    grid: list[int]  # outermost first. Those that have no threads are whole blocks
    threads: dict[int, int] = field(default_factory=dict[int, int])
    short: list[int] = field(default_factory=list[int])  # unrolled, as channels are
    lanes: int = 1  # along the last in `grid`
    rows: int = 1  # along the one before
    is_flat: bool = False  # the last in `grid` is fused with the loop after it, over any number of channels
    is_atomic: bool = False
    is_one_block: bool = False  # its threads wait for each other at each round of the other loops

    def tile(self, axis: int) -> int:
        """How much of a loop in the grid one block takes."""
        each = self.lanes if axis == self.grid[-1] else self.rows if [axis] == self.grid[-2:-1] else 1
        return self.threads.get(axis, 1) * each


def short_axes(box: Sequence[Interval], candidates: Sequence[int]) -> list[int]:
    chosen: list[int] = []
    for axis in reversed(candidates):
        extents = [box[each].extent for each in (axis, *chosen)]
        if extents[0].is_constant and 0 < extents[0].data <= SHORT_LOOP:
            chosen[:0] = [axis] * (math.prod(extent.data for extent in extents) <= _MAX_UNROLLED)
    return chosen if len(chosen) < len(candidates) else []


def word_lanes(array: Grid) -> int:
    return max(WORD_BYTES // stored_element(array).dtype.itemsize, 1)


def shape_of(nest: Nest, box: Box, typical: Definition, has_flat_rows: bool, device: Device) -> Shape:
    stage, definition = nest.stage, nest.definition
    loops, counts = definition.loops, [rounds(loop) for loop in typical.loops]
    movable = [axis for axis, loop in enumerate(loops) if not nest.number or _can_go_outside(stage, loop, loops)]
    free = [axis for axis in independent_loops(stage, definition) if axis in movable]
    points = math.prod(counts[axis] for axis in free)
    lacks_threads = points < 2 * _MANY_THREADS and math.prod(counts) >= _MIN_ATOMIC_ROUNDS * points
    is_atomic = lacks_threads and free != movable and not why_not_atomic(stage, definition, device)
    if not is_atomic and points < WARP and counts[-1:] > [LONG_LOOP] and _is_wavefront(stage, definition):
        return Shape([len(loops) - 1], is_one_block=True)

    shared = movable if is_atomic else sorted(free, key=lambda axis: definition.indices.index(loops[axis]))
    rectangular = [axis for axis in shared if is_rectangular(definition, axis)]
    short = short_axes([Interval(*loop.args) for loop in loops] if nest.number else box, rectangular)
    shape = Shape([axis for axis in shared if axis not in short], short=short, is_atomic=is_atomic)
    if has_flat_rows and not short and not nest.number:
        shape.is_flat, counts[-2] = True, counts[-2] * counts[shape.grid.pop()]
    elif 0 < len(rectangular) == len(loops) and not is_atomic and _can_have_lanes(shape, definition):
        if (product := product_in(typical)) and shape.grid[-2:] == [product.row, product.column]:
            choose_register_block(shape, counts, device)
            return shape
        _choose_lanes(shape, stage, definition, typical, counts)
    # Threads that run long loops are few, so small blocks spread them over more of the device.
    threads = device.usual_work_items if len(shared) == len(loops) else min(2 * WARP, device.usual_work_items)
    share_threads(shape, counts, 2 * WARP, threads)
    return shape


def _can_go_outside(stage: Stage, loop: Expr, loops: Sequence[Expr]) -> bool:
    return is_modest(loop) and stage not in loop.arrays and len(loop.free.intersection(loops)) == 1


def _is_wavefront(stage: Stage, update: Definition) -> bool:
    """Whether its innermost loop is independent only within one round of the others."""
    return len(update.loops) - 1 not in independent_loops(stage, update) and is_innermost_independent(stage, update)


def _can_have_lanes(shape: Shape, definition: Definition) -> bool:
    return not bounds_a_reduction(definition.loops[shape.grid[-1]], definition.exprs)


def choose_register_block(shape: Shape, counts: Sequence[int], device: Device) -> None:
    """For a matrix product: the most results for each thread that still leaves enough threads."""
    rows, columns = (counts[axis] for axis in shape.grid[-2:])
    fitting = [(high, wide) for high, wide in _REGISTER_BLOCKS if high <= max(rows, 1) and wide <= max(columns, 1)]
    busy = (block for block in fitting if math.prod(counts) >= _MANY_THREADS * math.prod(block))
    shape.rows, shape.lanes = next(busy, fitting[-1])
    share_threads(shape, counts, WARP // 2, device.usual_work_items // 2 or 1)


def _choose_lanes(
    shape: Shape, stage: Stage, definition: Definition, typical: Definition, counts: Sequence[int]
) -> None:
    if math.prod(counts) >= _MANY_POINTS and counts[shape.grid[-1]] > LONG_LOOP and not is_costly(typical):
        column = definition.loops[shape.grid[-1]]
        reads = [read for read in definition.loads if column in read.free and isinstance(read.data, Grid)]
        widest = max(map(_pixel_bytes, (stage, *(read.data for read in reads))))
        shape.lanes = min(power_of_two_below(_VECTOR_BYTES // widest), _MAX_LANES)
        while shape.lanes > 1 and patch_points(shape, counts) > MAX_PATCH:
            shape.lanes //= 2


def _pixel_bytes(array: Grid) -> int:
    channels = [
        extent.data for extent in (array.extents or ())[1:][-1:] if extent.is_constant and 0 < extent.data <= SHORT_LOOP
    ]
    return stored_element(array).dtype.itemsize * math.prod(channels)


def is_costly(typical: Definition) -> bool:
    """By the code that a copy of it takes, in which an innermost reduction has one term."""
    terms = [expr.args[0] for expr in reductions_in([typical.value])]
    return arithmetic(terms[:1] or [typical.value]) > _COSTLY


def patch_points(shape: Shape, counts: Sequence[int]) -> int:
    return shape.lanes * shape.rows * math.prod(counts[axis] for axis in shape.short)


def share_threads(shape: Shape, counts: Sequence[int], across: int, threads: int) -> None:
    """At most `across` along the last loop of the grid, unless there is no other."""
    shape.threads, axes = {}, shape.grid[-_THREAD_AXES:]
    for axis in reversed(axes):
        most = min(across, threads) if axis == axes[-1] and len(axes) > 1 else threads
        wanted = min(power_of_two_above(-(-counts[axis] // shape.tile(axis))), most)
        if wanted > 1 or axis == axes[-1] or shape.tile(axis) > 1:
            shape.threads[axis], threads = wanted, threads // wanted
