"""The first step of the automatic schedule: the order of each definition's loops, and its vectors."""

import math
from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.analysis.cost import (
    JAMMED_ROWS,
    LONG_LOOP,
    SHORT_LOOP,
    arithmetic,
    constant_extent,
    jammed_arithmetic,
    lanes_within,
    rounds,
    typical_definitions,
    walks_down_columns,
)
from lamina.analysis.expr import Expr, loads_in, postorder
from lamina.analysis.ranges import narrowest
from lamina.analysis.reader import read_pipeline
from lamina.analysis.schedule import Schedule, set_schedule
from lamina.analysis.stages import (
    Definition,
    Stage,
    accumulation,
    independent_loops,
    is_rectangular,
    treats_channels_alike,
)
from lamina.dialects import facts
from lamina.scalars import BOOL, I64
from lamina.target import Target

_MAX_UNROLLED = 12
_ACCUMULATORS = 2  # registers for each reduction, so that a step need not wait for the last
_MIN_VECTOR_ROUNDS = 8
_JAM_GAIN = 0.8  # running rows together must leave no more than this share of the instructions
_MAX_JAMMED_COST = 240
_INTERLEAVED_SCANS = 8  # a scan along rows waits on itself, so this many rows take turns


class ChooseLanesPass(ModulePass):
    """Unrolls short loops such as channels, and vectorizes the loop that walks through neighbouring elements."""

    name = "image-choose-lanes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pipeline, target = read_pipeline(op), facts.target(op)
        typical = typical_definitions(pipeline)
        for stage in pipeline.stages:
            for definition in stage.definitions:
                set_schedule(definition, _schedule(stage, definition, typical[definition], target))


def _schedule(stage: Stage, definition: Definition, typical: Definition, target: Target) -> Schedule:
    loops, counts = definition.loops, [rounds(loop) for loop in typical.loops]
    any_order = accumulation(stage, definition) is not None
    free = [i for i in independent_loops(stage, definition) if is_rectangular(definition, i)]

    unroll: list[int] = []
    for i in reversed(free):
        extents = [constant_extent(typical.loops[j]) or math.inf for j in (i, *unroll)]
        is_fixed = constant_extent(loops[i]) is not None or definition is stage.definitions[0]
        if is_fixed and extents[0] <= SHORT_LOOP and math.prod(extents) <= _MAX_UNROLLED:
            unroll.insert(0, i)
    column = len(loops) - 2
    is_image = definition is stage.definitions[0] and column > 0 and counts[column - 1] > LONG_LOOP and not unroll
    if is_image and counts[column] > LONG_LOOP and treats_channels_alike(typical, column):
        unroll = [column + 1]  # however few or many the last axis holds, it runs flat with the one before
    order = [i for i in range(len(loops)) if i not in unroll]
    long = [i for i in order if i in free and counts[i] >= _MIN_VECTOR_ROUNDS]
    reductions = [expr for expr in postorder([definition.value]) if expr.op == "reduce"]

    inner = max(long, key=lambda i: definition.indices.index(loops[i]), default=None)
    if inner is None or _prefers_own_lanes(reductions, loops[inner]):
        lanes = 1 if any_order and order else None
        terms, counters = [r.args[0] for r in reductions], [r.args[-1] for r in reductions]
        return Schedule(order, unroll, lanes, _lanes(terms, counters, target) if reductions else None)
    outer = [i for i in long if i != inner and counts[i] > LONG_LOOP][:1]
    order = [*outer, *(i for i in order if i != inner and i not in outer), inner]
    after = definition.indices[definition.indices.index(loops[inner]) + 1 :]
    if any(loops[i] in index.free for index in after for i in order if counts[i] > LONG_LOOP):
        return Schedule(order, unroll, tile=_INTERLEAVED_SCANS)
    lanes = _lanes([definition.value], [loops[inner]], target)
    if reductions and not target.scalar:
        lanes *= _ACCUMULATORS
    schedule = Schedule(order, unroll, lanes_within(lanes, typical.loops[inner]))
    if lanes > 1 and len(order) == 2 and outer and definition is stage.definitions[0] and not reductions:
        alone = JAMMED_ROWS * arithmetic([definition.value], frozenset([loops[inner]]))
        together = jammed_arithmetic(definition, *order)
        shares = together < _JAM_GAIN * alone or walks_down_columns(definition, *order)
        schedule.jam = (shares and together < _MAX_JAMMED_COST) or None
    return schedule


def _prefers_own_lanes(reductions: Sequence[Expr], loop: Expr) -> bool:
    """Whether a reduction walks along rows that the loop would cut across, as in the sum of each row."""
    return any(
        loop in earlier.free and reduce.args[-1] in later.free and loop not in later.free
        for reduce in reductions
        if reduce.data != "ordered_sum"
        for read in loads_in([reduce])
        for earlier, later in zip(read.args, read.args[1:], strict=False)
        if all(loop not in index.free for index in read.args[-1:])
    )


def _lanes(values: Sequence[Expr], loops: Sequence[Expr], target: Target) -> int:
    """Enough to fill a register with the narrowest value, but no more than a few with the widest."""
    if target.scalar:
        return 1
    varying = [
        expr
        for expr in postorder(values, lambda e: [arg for arg in e.args if arg.arrays or e.op != "load"])
        if (expr.arrays or expr in values)
        and not expr.free.isdisjoint(loops)
        and (expr.type is not BOOL or expr.op == "load")
    ]
    sizes = [(narrowest(e.range) if e.type is I64 else e.type).dtype.itemsize for e in varying] or [4]
    return min(target.vector_bytes // min(sizes), 2 * target.vector_bytes // max(sizes))
