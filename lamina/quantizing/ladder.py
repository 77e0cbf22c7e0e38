"""Orders plans from the most exact to the fastest, for errors and times that add up over the layers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lamina.quantizing.choices import Choice, Plan


class Option(NamedTuple):
    choice: Choice
    seconds: float
    error: float


class Rung(NamedTuple):
    plan: Plan
    seconds: float
    error: float


def ladder(layers: Sequence[Sequence[Option]]) -> list[Rung]:
    """Each rung changes the one layer that saves the most time for the error that it adds."""
    current = [min(options, key=lambda option: (option.error, option.seconds)) for options in layers]
    steps = [(price, k, option) for k, options in enumerate(layers) for price, option in _steps(current[k], options)]
    rungs = [_rung(current)]
    for _, place, option in sorted(steps, key=lambda step: step[0]):
        current[place] = option
        rungs.append(_rung(current))
    return rungs


def _rung(options: Sequence[Option]) -> Rung:
    return Rung(tuple(o.choice for o in options), sum(o.seconds for o in options), sum(o.error for o in options))


def _steps(last: Option, options: Sequence[Option]) -> Iterator[tuple[float, Option]]:
    """Along the lower convex hull, with the error that each adds for a second saved."""
    while prices := [
        ((o.error - last.error) / (last.seconds - o.seconds), o) for o in options if o.seconds < last.seconds
    ]:
        price, last = min(prices, key=lambda pair: pair[0])
        yield price, last
