"""Compares the speed of programs on a machine that may be doing other things."""

import time
from collections.abc import Callable, Sequence

from lamina.quantizing.batches import Batch

_ROUNDS = 5
_BURST_SECONDS = 0.04
_LEAST_CALLS = 2


def race(programs: Sequence[Callable[..., object]], batch: Batch) -> list[float]:
    """The seconds of each one's fastest call. They take turns, so that a slow spell hits them all."""
    best = [float("inf")] * len(programs)
    for place, program in [*enumerate(programs)] * _ROUNDS:
        ticks = [time.perf_counter()]
        while len(ticks) <= _LEAST_CALLS or ticks[-1] < ticks[0] + _BURST_SECONDS:
            program(*batch)
            ticks.append(time.perf_counter())
            best[place] = min(best[place], ticks[-1] - ticks[-2])
    return best
