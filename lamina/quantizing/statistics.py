"""What calibration keeps of a tensor's values, in bounded memory, and the ranges that follow."""

import math

import numpy as np

from lamina.passes.quantization.marks import Ranges
from lamina.quantizing.settings import Method
from lamina.scalars import Values

_SAMPLE_ELEMENTS = 1 << 18
_LONG_ROW = 1024  # NumPy reduces narrow rows slowly
_OWN_SHARE = 0.5  # of a channel's range, in the logarithm; the rest is the whole tensor's
_LEAST_FRACTION = 1 / 256  # of the whole tensor's range, which a channel is taken to have seen
_MARGIN = 1.0
_FRACTIONS = np.geomspace(1, 1 / 8, 25)  # of the range, which least error chooses among


class Statistics:
    """Of each channel. `keeps_sample` adds a uniform sample of whole rows."""

    def __init__(self, channels: int, keeps_sample: bool) -> None:
        self.low, self.high = np.zeros(channels), np.zeros(channels)
        self._total, self._count = np.zeros(channels), 0
        self._room = max(_SAMPLE_ELEMENTS // channels, 1) * keeps_sample
        self._sample, self._keys = np.empty((0, channels), np.float32), np.empty(0)
        self._random = np.random.default_rng(0)

    def add(self, values: Values) -> None:
        rows = values.reshape(-1, channels := len(self.low))
        long = rows.reshape(-1, math.gcd(len(rows), 1 << (_LONG_ROW // channels).bit_length()) * channels)
        self.low = np.minimum(self.low, long.min(0, initial=0).reshape(-1, channels).min(0))
        self.high = np.maximum(self.high, long.max(0, initial=0).reshape(-1, channels).max(0))
        self._total += long.sum(0).reshape(-1, channels).sum(0, np.float64)
        self._count += len(rows)
        if self._room:  # the rows with the least random keys stay
            keys = self._random.random(len(rows))
            is_new = keys < (self._keys.max() if len(self._keys) == self._room else 1)
            keys, rows = np.concatenate([self._keys, keys[is_new]]), np.concatenate([self._sample, rows[is_new]])
            kept = np.argsort(keys)[: self._room]
            self._keys, self._sample = keys[kept], rows[kept]

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.high - self.low).all() and np.isfinite(self._total).all())

    def ranges(self, method: Method, percentile: float, per_channel: bool) -> Ranges:
        below, above = (_shared(reach) if per_channel else reach.max(keepdims=True) for reach in (-self.low, self.high))
        if method == "percentile" and len(self._sample):
            below, above = (r * _share_within(self._sample * s, r, percentile) for s, r in ((-1, below), (1, above)))
        elif method == "least-error" and len(self._sample):
            fraction = _least_error(self._sample, below, above)
            below, above = below * fraction, above * fraction
        return Ranges(-below, above, self._total / max(self._count, 1))


def _shared(reaches: Values) -> Values:
    """A few inputs say little about a channel that they hardly excite, so it leans toward the widest."""
    widest = reaches.max()
    return _MARGIN * np.maximum(reaches, widest * _LEAST_FRACTION) ** _OWN_SHARE * widest ** (1 - _OWN_SHARE)


def _share_within(values: Values, reach: Values, percentile: float) -> float:
    """Of the reach, which that many of the values stay below. All of it, if that would leave nothing."""
    share = float(np.percentile(values / reach, percentile)) if reach.all() else 0
    return share if share > 0 else 1


def _least_error(sample: Values, below: Values, above: Values) -> float:
    """The fraction of the range at which clipping and rounding to 8 bits cost least."""
    rounding = (np.count_nonzero(sample, 0) * ((below + above) / 255) ** 2).sum() / 12
    reach = np.where(sample < 0, below, above).astype(np.float32)
    is_far = np.abs(sample) > reach * _FRACTIONS[-1]
    far, reach = np.abs(sample[is_far]), reach[is_far]
    return min(_FRACTIONS, key=lambda f: rounding * f**2 + np.square(np.maximum(far - reach * np.float32(f), 0)).sum())
