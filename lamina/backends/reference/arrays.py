"""What a read reads: arrays with extents, and stages that exist at every integer point."""

from collections.abc import Sequence
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from lamina.backends.reference.values import PENDING, SOUND, Scope, Value
from lamina.dialects.image import Border, StageOp, array_type
from lamina.scalars import Values


class Bounded(NamedTuple):
    """Elements as the values that they read as, and the fault of each."""

    data: Values
    fault: Values

    @staticmethod
    def sound(data: Values) -> "Bounded":
        return Bounded(data, np.broadcast_to(SOUND, data.shape))

    def excludes(self, indices: Sequence[Values]) -> Values:
        outside = np.array(False)
        for index, extent in zip(indices, self.data.shape, strict=True):
            outside = outside | (index < 0) | (index >= extent)
        return outside

    def read(self, indices: Sequence[Values], border: Border | None) -> Value:
        """The elements that the border maps the points to. Where it maps one to none, any value will do."""
        if self.data.size == 0:
            return Value(np.zeros((), self.data.dtype))
        point = tuple(_fold(index, extent, border) for index, extent in zip(indices, self.data.shape, strict=True))
        return Value(np.asarray(self.data[point]), np.asarray(self.fault[point]))


def _fold(index: Values, extent: int, border: Border | None) -> Values:
    match border:
        case Border.wrap:
            return index % extent
        case Border.mirror:
            period = max(2 * extent - 2, 1)
            return np.minimum(index % period, period - index % period)
        case Border.reflect:
            period = 2 * extent
            return np.minimum(index % period, period - 1 - index % period)
        case _:
            return np.minimum(np.maximum(index, 0), extent - 1)


class Unbounded:
    """A stage without extents, and its values at the points computed so far. A point's key is its bytes."""

    _serials = count()

    def __init__(self, op: StageOp, scope: Scope) -> None:
        self.op, self.scope = op, scope
        self.serial = next(self._serials)  # greater than that of any stage that it reads
        self._rank = array_type(op.result).rank
        self._slots: dict[bytes, int] = {}
        # Slot 0 stands for every other point.
        self._known = Value(np.zeros(1, array_type(op.result).element.reads_as.dtype), np.array([PENDING]))

    def read(self, indices: Sequence[Values]) -> tuple[Value, list[bytes]]:
        """The values at some points, and the keys of those among them that are pending."""
        keys = np.stack(indices, axis=-1).view(f"V{8 * self._rank}").ravel()
        slots = np.fromiter(map(self._slots.get, keys.tolist(), repeat(0)), np.int64, len(keys))
        return self._known.take(slots), keys[slots == 0].tolist()

    def unknown(self, keys: Sequence[bytes]) -> list[bytes]:
        return [key for key in dict.fromkeys(keys) if key not in self._slots]

    def indices(self, keys: Sequence[bytes]) -> list[Values]:
        return list(np.frombuffer(b"".join(keys), np.int64).reshape(-1, self._rank).T)

    def remember(self, keys: Sequence[bytes], value: Value) -> None:
        self._slots.update(zip(keys, count(len(self._known.data))))
        self._known = Value(*(np.concatenate(parts) for parts in zip(self._known, value, strict=True)))
