"""Exact quotients of small integers without a division, as in `pixel / 255`."""

from functools import cache

import numpy as np

from lamina.analysis.ranges import Range

_MAX_DIVIDENDS = 1 << 16


@cache
def split_reciprocal(divisor: float, dividends: Range) -> tuple[float, float] | None:
    """Two `f32`s for which `fma(n, high, n * low)` has the bits of `n / divisor`, as tried for each integer `n`."""
    if dividends.magnitude > _MAX_DIVIDENDS or not 2**-60 < abs(divisor) < 2**60:
        return None
    high = np.float32(1 / divisor)
    low = np.float32(1 / divisor - float(high))
    n = np.arange(int(dividends.lo), int(dividends.hi) + 1, dtype=np.float32)
    fused, wanted = n.astype(np.float64) * float(high) + n * low, n / np.float32(divisor)
    # That sum was rounded to an `f64`, so the true one may lie a little to either side.
    is_exact = all((fused * s).astype(np.float32).tobytes() == wanted.tobytes() for s in (1 - 2**-52, 1 + 2**-52))
    return (float(high), float(low)) if low and is_exact else None
