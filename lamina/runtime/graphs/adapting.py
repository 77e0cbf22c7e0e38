"""`policy="auto"`: follows how slow each device is, and moves nodes when another mapping would be much faster."""

import math
import statistics
import time
from collections import defaultdict, deque
from collections.abc import Mapping

from lamina.runtime.graphs.costs import Choice, Costs
from lamina.runtime.graphs.frames import Arguments
from lamina.runtime.graphs.steering import Report
from lamina.runtime.program import Program

_WINDOW = 5  # frames, whose median is taken
_WORTHWHILE = 0.8  # of the present period
_NOTABLE = 1.2  # a change in a device's slowdown, below which nothing is ranked again
_PATIENCE = 30  # times what a look at a slow device has cost, before the next
_LEAST_REST_SECONDS = 0.1


class Adapting:
    """A device that is left because it is slow, or has failed, is given another chance after a rest.

    A rest is long enough that the frames spent on trying count for little. It doubles while the device stays slow.
    """

    def __init__(self, program: Program, given: Arguments) -> None:
        self._program, self._costs = program, Costs(program, given)
        self._mapping, self._window = program.mapping, deque[Mapping[str, float]](maxlen=_WINDOW)
        self._slowdowns: dict[str, float] = {}
        self._ranked_for: dict[str, float] = {}
        self._best: tuple[float, Choice] | None = None
        self._rests, self._back_at = defaultdict[str, float](float), dict[str, float]()
        self._moved_at = time.monotonic()

    def __call__(self, report: Report) -> Mapping[str, str] | None:
        if (mapping := self._program.mapping) != self._mapping:
            self._mapping = mapping
            self._window.clear()
        if report.failed:
            self._slowdowns[report.failed] = math.inf
            return self._move(math.inf) if report.failed in mapping.values() else None
        if report.mapping == mapping:
            self._window.append(report.seconds)
        if len(self._window) < _WINDOW:
            return None
        seen = {device: statistics.median(each.get(device, 0) for each in self._window) for device in report.seconds}
        self._window.clear()
        if choice := self._costs.choice_of(mapping):
            self._slowdowns |= {d: max(seen.get(d, 0) / load, 1) for d, load in self._costs.loads(choice).items()}
        for device in [device for device, when in self._back_at.items() if when < time.monotonic()]:
            del self._back_at[device], self._slowdowns[device]
        return self._move(self._costs.period({d: s for d, s in seen.items() if d in mapping.values()}, True), choice)

    def _move(self, period: float, choice: Choice | None = None) -> Mapping[str, str] | None:
        if not self._best or any(map(self._has_changed, self._costs.devices)):
            self._ranked_for = dict(self._slowdowns)
            self._best = next(iter(self._costs.ranked(True, self._slowdowns)), None)
        if not self._best or self._best[1] == choice or self._best[0] > _WORTHWHILE * period:
            return None
        now, tried = time.monotonic(), _PATIENCE * _WINDOW * period if period < math.inf else 0
        for device in {*self._mapping.values()} & {*self._slowdowns} - {*self._best[1]}:
            has_served = now - self._moved_at > max(self._rests[device], tried)
            self._rests[device] = max(0 if has_served else 2 * self._rests[device], tried, _LEAST_REST_SECONDS)
            self._back_at[device] = now + self._rests[device]
        self._moved_at = now
        for device in self._best[1]:
            self._back_at.pop(device, None)
        return self._costs.mapping(self._best[1])

    def _has_changed(self, device: str) -> bool:
        now, before = self._slowdowns.get(device, 1), self._ranked_for.get(device, 1)
        return now > _NOTABLE * before or before > _NOTABLE * now
