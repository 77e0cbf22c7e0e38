"""What calibration keeps of a tensor's values, in bounded memory, and the ranges that follow."""

import math

import numpy as np

from lamina.passes.quantization.marks import Ranges
from lamina.quantizing.settings import Method
from lamina.scalars import Values

_SAMPLE_ELEMENTS = 3 << 17
_LONG_ROW = 1024  # NumPy reduces narrow rows slowly
_STEPS = 255
_FRACTIONS = np.geomspace(1, 1 / 8, 25)  # of the range, which least error chooses among

# Other inputs go beyond what calibration saw, and by far in a channel that it hardly excited. So each channel gets
# twice its own range, or the greatest of these shares of the whole tensor's at which rounding is still quiet.
_OWN_MARGIN = 2
_SHARES = np.geomspace(2, 1 / 8, 9)
_QUIET = 10 ** (-37 / 10)
_FEW_ROWS = 200  # say nothing of a channel's own range; the least share falls slowly with more


class Statistics:
    """Of each channel. `keeps_sample` adds a uniform sample of the values."""

    def __init__(self, channels: int, keeps_sample: bool) -> None:
        self._low, self._high, self._total, self._magnitudes, self._nonzeros = np.zeros((5, channels))
        self._rows, self._room = 0, _SAMPLE_ELEMENTS * keeps_sample
        self._sample, self._drawn, self._chance = [np.empty(0, np.float32)], 0, 1.0
        self._random = np.random.default_rng(0)

    def add(self, values: Values) -> None:
        rows = values.size // (channels := len(self._low))
        long = values.reshape(-1, math.gcd(rows, 1 << (_LONG_ROW // channels).bit_length()) * channels)
        self._low = np.minimum(self._low, long.min(0, initial=0).reshape(-1, channels).min(0))
        self._high = np.maximum(self._high, long.max(0, initial=0).reshape(-1, channels).max(0))
        sums = long.sum(0), np.abs(long).sum(0), (long != 0).sum(0, np.int32)
        for kept, found in zip((self._total, self._magnitudes, self._nonzeros), sums, strict=True):
            kept += found.reshape(-1, channels).sum(0, np.float64)
        self._rows += rows
        if self._room:
            self._draw(values.reshape(-1))

    def _draw(self, values: Values) -> None:
        """Each value seen so far is in the sample with the same chance, which halves whenever there are too many."""
        count = self._random.binomial(values.size, self._chance)
        drawn = values[self._random.integers(values.size, size=count)] if self._chance < 1 else values.copy()
        self._sample += [drawn] * bool(count)
        self._drawn += count
        while self._drawn > self._room:
            whole, self._chance = np.concatenate(self._sample), self._chance / 2
            self._sample = [whole[self._random.random(len(whole), np.float32) < 0.5]]
            self._drawn = len(self._sample[0])

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self._magnitudes).all())

    def ranges(self, method: Method, percentile: float, per_channel: bool) -> Ranges:
        widest, sample = np.array([-self._low.min(), self._high.max()]), np.concatenate(self._sample)
        if method == "percentile" and len(sample):
            found = np.percentile(sample, [100 - percentile, percentile]) * [-1, 1]
            widest = np.maximum(found, 0) if (found > 0).any() else widest
        elif method == "least-error" and len(sample):
            widest = _least_error(sample, widest)

        def reaches(share: float) -> list[Values]:
            sides = zip((-self._low, self._high), widest, strict=True)
            return [_widened(own, whole, share, per_channel) for own, whole in sides]

        share = next((share for share in _SHARES if self._noise(np.add(*reaches(share))) <= _QUIET), 0)
        share = max(share, min((_FEW_ROWS / max(self._rows, 1)) ** (1 / 3), 1))
        below, above = reaches(share)
        return Ranges(-below, above, self._total / max(self._rows, 1))

    def _noise(self, spans: Values) -> float:
        """The power of rounding over that of the values. A weak channel counts too, since it may be amplified."""
        powers = self._magnitudes**2 / np.maximum(self._nonzeros, 1)  # a mean square would follow the outliers
        weights = 1 / (powers + np.median(powers) + powers.mean() / 1000 + 1e-30)
        return (self._nonzeros * (spans / _STEPS) ** 2 / 12) @ weights / (powers @ weights or 1)


def _widened(own: Values, whole: float, share: float, per_channel: bool) -> Values:
    """An end that several channels reach is a limit, such as ReLU6's or the white of a picture, and so stays."""
    is_limit = len(own) < 4 or (own > 0.999 * whole).sum() > 1
    most = whole * (1 if is_limit else max(share, 1))
    return np.minimum(np.maximum(own * _OWN_MARGIN, whole * share), most) if per_channel else np.array([most])


def _least_error(sample: Values, widest: Values) -> Values:
    """The reaches below and above zero at which clipping and rounding to 8 bits cost least."""
    clipping: list[Values] = []
    for values, reach in zip((-sample, sample), widest, strict=True):
        far = values[values > reach * _FRACTIONS[-1]]
        clipping.append(np.array([np.square(np.maximum(far - reach * each, 0)).sum() for each in _FRACTIONS]))
    spans = np.add.outer(widest[0] * _FRACTIONS, widest[1] * _FRACTIONS)
    errors = np.add.outer(*clipping) + np.count_nonzero(sample) * (spans / _STEPS) ** 2 / 12
    return widest * _FRACTIONS[[*np.unravel_index(errors.argmin(), errors.shape)]]
