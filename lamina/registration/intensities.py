"""The range of an image's values that its histograms cover."""

import functools

import numpy as np
from numpy.typing import NDArray

from lamina.registration.motions import Floats

_SAMPLES = 4096
_TAIL = 0.001  # of the values at each end, which may be wild
_BODY = 0.02  # what lies further beyond these shares than twice their distance is wild too


def window_of(array: Floats) -> tuple[float, float] | None:
    """The least and greatest values that are not wild. There is none for an image with fewer than two values."""
    flat = array.reshape(-1)
    if window := _window(flat.take((_scattered() * flat.size).astype(int)) if flat.size > _SAMPLES else flat):
        return window
    # Nearly all of it is missing, or is one background.
    known = flat[np.isfinite(flat)]
    if not known.size or known.min() == known.max():
        return None
    background = np.median(known[:: max(known.size // _SAMPLES, 1)])
    rest = known[known != background]
    return _window(np.append(rest[:: max(rest.size // _SAMPLES, 1)], np.full(min(rest.size, _SAMPLES), background)))


def _window(values: Floats) -> tuple[float, float] | None:
    known = np.sort(values[np.isfinite(values)])
    if known.size < min(values.size, _SAMPLES // 16) or not known.size:
        return None
    least, low, high, greatest = (float(known[int(q * known.size)]) for q in (_TAIL, _BODY, 1 - _BODY, 1 - _TAIL))
    if high > low:
        least, greatest = max(least, low - 2 * (high - low)), min(greatest, high + 2 * (high - low))
    return (least, greatest) if least < greatest else None


@functools.cache
def _scattered() -> NDArray[np.float64]:
    """Shares of an array's length, in order. Even steps could keep to a few columns."""
    return np.sort(np.random.default_rng(0).random(_SAMPLES))
