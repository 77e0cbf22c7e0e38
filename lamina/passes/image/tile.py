"""Cuts stages into columns, so that what they read again stays in the cache."""

import math
from collections import Counter

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.analysis.cost import rounds, typical_definitions, walks_down_columns
from lamina.analysis.reader import read_pipeline
from lamina.analysis.schedule import schedule_of, set_schedule

_CACHE_BYTES = 256 << 10  # half of the smallest second-level cache in common use
_TYPICAL_WINDOW = 4
_MIN_TILE = 512
_TRANSPOSED_TILE = 64


class TilePass(ModulePass):
    """Sets the widest tile whose line buffers fit. An image that is narrower is not cut.

    A stage that walks down the columns of another, as a transpose does, gets tiles a few cache lines wide.
    """

    name = "image-tile"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pipeline = read_pipeline(op)
        typical, window_bytes = typical_definitions(pipeline), Counter[tuple[str | None, int | None]]()
        for stage in pipeline.stages:
            for number, definition in enumerate(stage.definitions):
                schedule, counts = schedule_of(definition), [rounds(loop) for loop in typical[definition].loops]
                if schedule.row_axis is not None:
                    row = math.prod(counts) // max(counts[schedule.row_axis], 1) * stage.stored_as.dtype.itemsize
                    window_bytes[schedule.host, schedule.host_definition] += _TYPICAL_WINDOW * row
                elif schedule.lanes and not number and (held := window_bytes[stage.label, number]):
                    schedule.tile = max(_CACHE_BYTES * counts[schedule.order[-1]] // held, _MIN_TILE)
                    set_schedule(definition, schedule)
                elif (
                    schedule.lanes
                    and not number
                    and walks_down_columns(definition, schedule.order[0], schedule.order[-1])
                ):
                    schedule.tile = max(_TRANSPOSED_TILE, 2 * schedule.lanes)
                    set_schedule(definition, schedule)
