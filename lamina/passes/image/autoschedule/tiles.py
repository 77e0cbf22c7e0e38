"""Cuts stages into columns, so that what they read again stays in the cache."""

import math
from collections import Counter

from lamina.analysis.cost import rounds, walks_down_columns
from lamina.analysis.stages import Stage
from lamina.passes.image.autoschedule.choices import Plan

_TYPICAL_WINDOW = 4
_MIN_TILE = 512
_TRANSPOSED_TILE = 256


def choose_tiles(plan: Plan) -> None:
    """Sets the widest tile whose line buffers fit. An image that is narrower is not cut.

    A stage that walks down the columns of another, as a transpose does, gets tiles that keep a line of each row cached.
    """
    window_bytes = Counter[tuple[Stage, int]]()
    for stage in plan.stages:
        definition = stage.definitions[0]
        choice, counts = plan.choices[definition], [rounds(loop) for loop in plan.typical[definition].loops]
        if host := plan.hosts.get(stage):
            row = (
                math.prod(counts)
                // max(math.prod(counts[i] for i in (*choice.batch, choice.order[0])), 1)
                * stage.stored_as.dtype.itemsize
            )
            window_bytes[host] += _TYPICAL_WINDOW * row
        elif choice.tile or stage in plan.panels:
            continue
        elif choice.lanes and (held := window_bytes[stage, 0]):
            choice.tile = max(plan.target.cache_bytes[1] * counts[choice.order[-1]] // held, _MIN_TILE)
        elif choice.lanes and walks_down_columns(definition, choice.order[0], choice.order[-1]):
            choice.tile = _TRANSPOSED_TILE
