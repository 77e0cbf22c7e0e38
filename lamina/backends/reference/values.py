"""Values with their faults, and the scopes that hold them."""

from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import SSAValue

from lamina.scalars import Values

# A fault is an index into the module's errors, or one of these. Where several meet, the least one stands.
PENDING = np.array(-1, np.int32)  # rests on a point of a stage that has not been computed yet
SOUND = np.array(np.iinfo(np.int32).max, np.int32)


class Failure(Exception):
    """A fault reached something that needs the value."""

    def __init__(self, error: int) -> None:
        self.error = error


def merged(*faults: Values) -> Values:
    return reduce(np.minimum, faults, SOUND)


def fails(condition: Values, error: IntegerAttr | None) -> Values:
    """An op's `error` where the condition holds. An op without one is trusted."""
    return SOUND if error is None else np.where(condition, np.int32(error.value.data), SOUND)


def require(fault: Values) -> None:
    if (error := int(fault.min(initial=int(SOUND)))) != SOUND:
        raise Failure(error)


class Value(NamedTuple):
    """A number and a fault for each lane. Either has no axes if it is the same in all."""

    data: Values
    fault: Values = SOUND

    @property
    def is_pending(self) -> bool:
        return bool((self.fault == PENDING).any())

    def needed(self) -> Values:
        require(self.fault)
        return self.data

    def take(self, lanes: Values) -> "Value":
        return Value(*(part[lanes] if part.ndim else part for part in self))

    def spread(self, count: int) -> "Value":
        return Value(*(np.broadcast_to(part, count) for part in self))


def choose(condition: Values, chosen: Value, otherwise: Value) -> Value:
    return Value(*(np.where(condition, a, b) for a, b in zip(chosen, otherwise, strict=True)))


@dataclass
class Scope:
    """The values of a block so far, in `count` lanes, each of which stems from the lane `origins[i]` of `parent`.

    A range or filter that fails leaves one lane with that `fault`, which so keeps its place in the loop order.
    """

    count: int = 1
    parent: "Scope | None" = None
    origins: Values = field(default_factory=lambda: np.zeros(1, np.int64))
    fault: Values = field(default_factory=lambda: SOUND)
    values: dict[SSAValue, Value] = field(default_factory=dict[SSAValue, Value])

    def __getitem__(self, name: SSAValue) -> Value:
        if name not in self.values:
            assert self.parent
            self.values[name] = self.parent[name].take(self.origins)
        return self.values[name]

    def __setitem__(self, name: SSAValue, value: Value) -> None:
        self.values[name] = value

    def branch(self, origins: Values, fault: Values = SOUND) -> "Scope":
        """A scope with a lane for each of `origins`. Any new `fault` is given for this scope's lanes."""
        fault = merged(self.fault, fault)
        return Scope(len(origins), self, origins, fault[origins] if fault.ndim else fault)
