"""The size of the pieces of a loop that is cut at each call: into even tiles, or into tasks for threads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from lamina.analysis.algebra import ceildiv, clamp, floordiv, maximum
from lamina.analysis.bounds import Fixed, interval
from lamina.analysis.cost import arithmetic
from lamina.analysis.expr import ONE, Expr
from lamina.analysis.schedule.levels import Schedule
from lamina.analysis.schedule.loops import Kind, Loop, Nest, Sizing, Split
from lamina.analysis.stages import Definition
from lamina.passes.image.lowering.positions import Position

_TASK_INSTRUCTIONS = 12_000  # a few microseconds: less does not pay for waking a thread
_TASKS_PER_THREAD = 4
_MAX_THREADS = 4096
_ROWS_PER_FUSED_STAGE = 16  # a strip is at least this high, so that little of it is computed twice
_MIN_COLUMNS = 256


def even_size(position: Position, split: Split) -> Expr:
    extent = maximum(position.last(split.whole) + 1, 1)
    return _in_whole_steps(position.nest, split, ceildiv(extent, ceildiv(extent, split.factor)))


def _in_whole_steps(nest: Nest, split: Split, size: Expr, least_step: int = 1) -> Expr:
    """Rounded up, so that the pieces cut no vector or unrolled block in two."""
    step = math.lcm(least_step, _stride(nest, nest.pieces(split.inner)[0], split.inner))
    return ceildiv(size, step) * step if split.sizing is Sizing.tasks else size


def _stride(nest: Nest, loop: Loop, within: Loop | None = None) -> int:
    stride = 1
    for piece, split in nest.splits_above(loop):
        if piece is within:
            break
        stride *= split.factor if piece is split.outer and split.sizing is Sizing.fixed else 1
    return stride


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
        stride, threads = _stride(nest, split.whole), clamp(self.threads, 1, _MAX_THREADS)
        least = -(-(_ROWS_PER_FUSED_STAGE * len(members) + 1) // stride)
        each = clamp(floordiv(extent, threads * least), 1, _TASKS_PER_THREAD)
        has_lanes = any(nest.kind(loop) is Kind.vectorized for loop in nest.pieces(nest.whole_of(split.whole)))
        size = ceildiv(extent, clamp(worth, 1, threads * each))
        return _in_whole_steps(nest, split, size, -(-_MIN_COLUMNS // stride) if has_lanes else 1)

    def _instructions(self, nest: Nest) -> float:
        """For one point, which shares them with the other lanes."""
        vectors = (nest.most_rounds(loop) or 1 for loop in nest.order if nest.kind(loop) is Kind.vectorized)
        lanes = max((*vectors, *nest.generator_lanes.values()), default=1)
        return (1 + arithmetic([self.likely[nest.definition].value])) / lanes
