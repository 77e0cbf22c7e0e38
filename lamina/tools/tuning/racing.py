"""Decides whether a candidate gives the right result, and whether it is really faster."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lamina.scalars import Values

Timer = Callable[[], float]

_LEAST_GAIN = 0.97  # a smaller gain is within what the placement of code and buffers changes from run to run
_LEAST_WINS = 0.8  # of 15 rounds or more: by chance, less than once in 50 times
_TURN_SECONDS, _REMATCH_SECONDS = 0.003, 0.4
_HOPELESS = 1.5
_ROUNDING, _TIPPED = 1e-4, 0.01


def agrees(found: Values, wanted: Values, is_exact: bool) -> bool:
    """A schedule may change how floats round, and so tip a few of the integers that are made from them by one."""
    if is_exact:
        return np.array_equal(found, wanted, equal_nan=True)
    if wanted.dtype.kind == "f":
        scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        return np.allclose(found, wanted, _ROUNDING, _ROUNDING * _TIPPED * scale, equal_nan=True)
    differs: Any = found != wanted
    distances = np.abs(found[differs].astype(np.float64) - wanted[differs])
    return distances.size <= _TIPPED * wanted.size and bool((distances <= 1).all())


def race(timers: Sequence[Timer], rounds: int, seconds: float = 0) -> list[list[float]]:
    """Each one's time in each round. They take turns, and a different one starts each round."""
    times, deadline = [list[float]() for _ in timers], time.perf_counter() + seconds
    while len(times[0]) < rounds or time.perf_counter() < deadline:
        first = len(times[0]) % len(timers)
        for number in (*range(first, len(timers)), *range(first)):
            times[number].append(_turn(timers[number]))
    return times


def _turn(timer: Timer) -> float:
    calls, spent = list[float](), 0.0
    while spent < _TURN_SECONDS:
        calls.append(timer())
        spent += calls[-1]
    return statistics.median(calls)


def _ratios(own: Sequence[float], rival: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(own, rival, strict=True)]


def challenge(candidate: Timer, best: Timer, automatic: Timer) -> tuple[float, float] | None:
    """The candidate's time and the automatic schedule's, if it wins a heat and then a longer rematch against both."""
    if min(_ratios(*race([candidate, best], 2))) > _HOPELESS:
        return None
    if statistics.median(_ratios(*race([candidate, best], 7))) > _LEAST_GAIN:
        return None
    own, *rivals = race([candidate, best, automatic], 15, _REMATCH_SECONDS)
    for ratios in (_ratios(own, rival) for rival in rivals):
        if statistics.median(ratios) > _LEAST_GAIN or sum(ratio < 1 for ratio in ratios) < _LEAST_WINS * len(ratios):
            return None
    return statistics.median(own), statistics.median(rivals[-1])
