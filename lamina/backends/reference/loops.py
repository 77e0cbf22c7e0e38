"""Ranges and filters, which turn each lane into any number of lanes."""

from collections.abc import Iterator

import numpy as np

from lamina.backends.reference.values import SOUND, Scope, Value, fails, merged
from lamina.dialects.image import FilterOp, RangeOp
from lamina.errors import Error, diagnostic
from lamina.scalars import Values

_MAX_LANES = 2**28


class Loop:
    """A range, as each lane of a scope runs it."""

    def __init__(self, op: RangeOp, scope: Scope) -> None:
        self._op, self._scope = op, scope
        start, stop, step = (scope[bound].spread(scope.count) for bound in (op.start, op.stop, op.step))
        self._start, self._step = start.data, step.data
        self.fault = merged(scope.fault, start.fault, stop.fault, step.fault, fails(step.data == 0, op.error))

        low, high = np.where(step.data > 0, (start.data, stop.data), (stop.data, start.data))
        # Unsigned, since the distance between two `i64` may not be one.
        span, stride = (high - low).astype(np.uint64), np.abs(step.data).astype(np.uint64)
        trips = np.where(self.fault != SOUND, 1, np.where(low < high, (span - 1) // np.maximum(stride, 1) + 1, 0))
        if (total := trips.sum(dtype=np.float64)) > _MAX_LANES:
            cause = f"a loop has {total:.0f} steps, and the `reference` target takes at most {_MAX_LANES} at once"
            raise Error(diagnostic(cause, help="use smaller inputs, or the `cpu` target"))
        self._trips = trips.astype(np.int64)

    def all_steps(self) -> Scope:
        """A lane for every step of every lane, in loop order."""
        origins = np.repeat(np.arange(self._scope.count), self._trips)
        firsts = np.cumsum(self._trips) - self._trips
        return self._at(origins, np.arange(len(origins)) - firsts[origins])

    def each_step(self) -> Iterator[Scope]:
        """The first step of every lane that has one, then the second, and so on."""
        for step in range(self._trips.max(initial=0)):
            yield self._at(np.flatnonzero(self._trips > step), np.array(step))

    def _at(self, origins: Values, steps: Values) -> Scope:
        inner = self._scope.branch(origins, self.fault)
        inner[self._op.result] = Value(self._start[origins] + steps * self._step[origins])
        return inner


def filtered(op: FilterOp, scope: Scope) -> Scope:
    holds, fault = scope[op.condition].spread(scope.count)
    return scope.branch(np.flatnonzero(holds | (merged(scope.fault, fault) != SOUND)), fault)
