"""The size of the pieces of a loop that is cut at each call: into even tiles, or into tasks for threads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from lamina.analysis.algebra import apply, ceildiv, clamp, floordiv, maximum, minimum, select
from lamina.analysis.bounds import Fixed, interval
from lamina.analysis.cost import arithmetic
from lamina.analysis.expr import ONE, Expr
from lamina.analysis.schedule.levels import Schedule
from lamina.analysis.schedule.loops import Kind, Nest, Sizing, Split
from lamina.analysis.stages import Definition, Stage
from lamina.passes.image.lowering.positions import Position

_TASK_INSTRUCTIONS = 12_000  # a few microseconds: less does not pay for waking a thread
_TASKS_PER_THREAD = 4
_MAX_THREADS = 4096
_ROWS_PER_FUSED_STAGE = 16  # a strip is at least this high, so that little of it is computed twice
_ROWS_PER_PANEL = 1024  # the same, for a stage that is computed before the task's first row
_MIN_COLUMNS = 256
_TRADE_INSTRUCTIONS = 16  # for each point: what it costs to fetch from a core that shares no cache
_THREADS_TO_TRADE = 4


def even_size(position: Position, split: Split) -> Expr:
    extent = maximum(position.last(split.whole) + 1, 1)
    size = ceildiv(extent, ceildiv(extent, split.factor))
    # It is never more than the factor, and storage is laid out more tightly where its range says so.
    return minimum(_rounded_up(size, math.gcd(position.nest.step(split), split.factor)), split.factor)


def _rounded_up(size: Expr, step: int) -> Expr:
    return ceildiv(size, step) * step


@dataclass
class Tasks:
    schedule: Schedule
    threads: Expr
    likely: Mapping[Definition, Definition]  # each definition at typical sizes

    def size(self, position: Position, split: Split, fixed: Fixed) -> Expr:
        """How many rounds each task takes. A small job is one task."""
        nest, extent = position.nest, maximum(position.last(split.whole) + 1, 1)
        members = self.schedule.computed_in(nest)
        cost = sum(map(self._instructions, [nest, *(n for stage in members for n in self.schedule.nests[stage])]))
        loops = (loop for loop in position.piece.loops if not loop.arrays)
        points = math.prod((maximum(interval(loop, fixed).extent, 1) for loop in loops), start=ONE)
        worth = floordiv(points, max(int(_TASK_INSTRUCTIONS / cost), 1))
        stride, threads = nest.stride(split.whole), clamp(self.threads, 1, _MAX_THREADS)
        is_repeated = any(self._is_made_by_each_task(stage, split) for stage in members)
        least = -(-(_ROWS_PER_PANEL if is_repeated else _ROWS_PER_FUSED_STAGE * len(members) + 1) // stride)
        innermost = [loop for loop in nest.order if nest.kind(loop) is not Kind.unrolled][-1]
        has_lanes = nest.kind(innermost) is Kind.vectorized and innermost in nest.pieces(nest.whole_of(split.whole))
        # Columns are cut as seldom as can be, since short pieces of rows defeat the prefetcher.
        most = nest.tasks_per_thread.get(split.whole, 1 if has_lanes else _TASKS_PER_THREAD)
        each = clamp(floordiv(extent, threads * least), 1, most)
        wanted = clamp(worth, 1, threads * each)
        if self._mostly_trades(nest.stage):
            wanted = select(apply("lt", threads, _THREADS_TO_TRADE), 1, wanted)
        for earlier in (other for other in position.factors if other.sizing is Sizing.tasks):  # it is fused with this
            wanted = ceildiv(wanted, maximum(position.last(earlier.outer) + 1, 1))
        size = ceildiv(extent, maximum(wanted, 1))
        return _rounded_up(size, math.lcm(nest.step(split), -(-_MIN_COLUMNS // stride) if has_lanes else 1))

    def _mostly_trades(self, stage: Stage) -> bool:
        """Whether it is shared out by rows and then by columns, with too little work to pay for the exchange."""
        nests = self.schedule.nests[stage]
        shared = {
            nest.definition.indices.index(loop)
            for nest in nests
            for split in nest.fates.values()
            if isinstance(split, Split) and split.sizing is Sizing.tasks
            for axis in split.whole.axes
            if (loop := nest.definition.loops[axis]) in nest.definition.indices
        }
        work = sum(arithmetic([self.likely[nest.definition].value]) for nest in nests)
        return len(shared) > 1 and len(nests) > 1 and work < _TRADE_INSTRUCTIONS

    def _is_made_by_each_task(self, stage: Stage, split: Split) -> bool:
        level = self.schedule.placements[stage].compute
        assert level
        order = level.nest.order
        return any(piece in order[order.index(level.loop) + 1 :] for piece in level.nest.pieces(split.inner)[:1])

    def _instructions(self, nest: Nest) -> float:
        """For one point, which shares them with the other lanes."""
        vectors = (nest.most_rounds(loop) or 1 for loop in nest.order if nest.kind(loop) is Kind.vectorized)
        lanes = max((*vectors, *nest.generator_lanes.values()), default=1)
        return (1 + arithmetic([self.likely[nest.definition].value])) / lanes
