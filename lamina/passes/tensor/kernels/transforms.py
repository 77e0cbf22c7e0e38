"""The matrices of Winograd's algorithm for three taps, and their products with a line of expressions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from lamina.analysis.algebra import apply
from lamina.analysis.expr import Expr
from lamina.passes.tensor.kernels.terms import total
from lamina.scalars import WORD_BITS, Values

TAPS = 3
SIDES = (2, 4)  # of a tile of results

# For each side: the points, with their negatives, 0 and infinity, that a tile is fitted at.
_POINTS = {2: (1,), 4: (0.625, 1.5)}  # which leave 8 dB less rounding noise than 1 and 2
_WHOLE_POINTS = {2: (1,), 4: (1, 2)}


class Transforms(NamedTuple):
    """`back @ ((kernel @ g) * (image @ d))` is `scale` times the correlation of a line `d` with three taps `g`."""

    image: Values
    kernel: Values
    back: Values
    scale: int = 1

    @staticmethod
    def for_side(side: int, is_whole: bool = False) -> "Transforms":
        """Whole numbers are small enough for a tile of bytes, transformed both ways, to fit 16 bits."""
        given = (_WHOLE_POINTS if is_whole else _POINTS)[side]
        points = np.array([0, *(sign * p for p in given for sign in (1, -1))], float)
        vanishing = [np.append(polynomial.polyfromroots(np.delete(points, k)), 0) for k in range(len(points))]
        divisors = np.array([*(math.prod(p - np.delete(points, k)) for k, p in enumerate(points)), 1.0])

        def powers(count: int) -> Values:
            return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

        image, back, scale = np.array([*vanishing, polynomial.polyfromroots(points)]), powers(side).T, 1
        if is_whole:
            scale = math.lcm(*map(int, divisors))
            back[-1, -1] = divisors[-1] = scale & -scale
        return Transforms(image, powers(TAPS) * scale / divisors[:, None], back, scale)

    def forward(self, line: Sequence[Expr]) -> list[Expr]:
        """The rows for two opposite points share the sums of their even and of their odd terms."""
        results = [_weighted(self.image[0], line)]
        for row in self.image[1:-1:2]:
            even, odd = (_weighted(row[start::2], line[start::2]) for start in (0, 1))
            results += even + odd, even - odd
        return [*results, _weighted(self.image[-1], line)]

    def backward(self, line: Sequence[Expr]) -> list[Expr]:
        """Integers wrap round at 32 bits."""
        pairs = [*zip(line[1:-1:2], line[2:-1:2], strict=True)]
        folded = [line[0], *(a + b for a, b in pairs), line[-1]], [line[0], *(a - b for a, b in pairs), line[-1]]
        found = [_weighted([row[0], *row[1:-1:2], row[-1]], folded[power % 2]) for power, row in enumerate(self.back)]
        return [value if value.type.is_float else apply("wrap_i32", value) for value in found]

    @property
    def lost_bits(self) -> int:
        """Those that a tile's scale, which is that of a line squared, pushes out of a word."""
        return 2 * ((self.scale & -self.scale).bit_length() - 1)

    def unscaled(self, value: Expr) -> Expr:
        """A multiple of the scale may have wrapped round: its odd factor has an inverse, so that loses nothing."""
        if self.scale == 1:
            return value
        inverse = pow(self.scale**2 >> self.lost_bits, -1, 2**WORD_BITS)
        return apply("shr", apply("wrap_i32", value * inverse), self.lost_bits)


def _weighted(weights: Sequence[float] | Values, values: Sequence[Expr]) -> Expr:
    terms = sorted(((float(w), v) for w, v in zip(weights, values, strict=True) if w), key=lambda term: term[0] != 1)
    return total([value if weight == 1 else value * weight for weight, value in terms])
