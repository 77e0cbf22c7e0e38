"""What `lamina.register` returns."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lamina.errors import Error, diagnostic
from lamina.registration import inputs
from lamina.registration.kernels import Kernels
from lamina.registration.motions import Floats, lattice, translation
from lamina.registration.splines import Spline, expanded
from lamina.scalars import Values

INTERPOLATIONS = ("linear", "nearest")
_POINTS_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class Registration:
    """A fixed index x matches the moving index `matrix @ (x + spline(x), 1)`, in NumPy's order of axes.

    Only a B-spline transform has a `spline`. `score` is the metric at the end, and `history` has its values on each
    level of the pyramid, coarsest first. Unless the result has `converged`, it is only the best guess, and `doubt` says
    why.
    """

    transform: str
    matrix: Floats
    score: float
    converged: bool
    doubt: str | None
    spline: Spline | None = field(repr=False)
    history: list[list[float]] = field(repr=False)
    fixed_shape: tuple[int, ...] = field(repr=False)
    moving_shape: tuple[int, ...] = field(repr=False)
    _kernels: Kernels = field(repr=False)

    def locate(self, indices: ArrayLike) -> Floats:
        """The moving indices that match these fixed ones. The last axis holds a point's coordinates."""
        points, rank = inputs.numbers(indices, "`indices`"), len(self.fixed_shape)
        if points.shape[-1:] != (rank,):
            raise Error(f"`indices` must have {rank} coordinates on its last axis, found the shape {points.shape}")
        if self.spline:
            points = points + self.spline.at(points.reshape(-1, rank)).reshape(points.shape)
        return points @ self.matrix[:-1, :-1].T + self.matrix[:-1, -1]

    def resample(self, image: ArrayLike, interpolation: str = "linear", fill: float = 0) -> Values:
        """An image on the moving one's grid, with any channels last, as it lies on the fixed one's.

        The result has the image's element type, and `fill` where that does not reach. Use `nearest` for labels.
        """
        array, rank = inputs.array_of(image, "the image to resample"), len(self.fixed_shape)
        if array.shape[:rank] != self.moving_shape:
            cause = f"the image to resample has the shape {array.shape}, and the moving image had {self.moving_shape}"
            raise Error(diagnostic(cause, help="give one on the moving image's grid; it may have channels last"))
        inputs.check_choice(interpolation, INTERPOLATIONS, "interpolation")
        # A mask is interpolated as 0 and 1, and Lamina has no u64.
        working = np.dtype({"bool": "uint8", "uint64": "int64"}.get(array.dtype.name, array.dtype.name))
        if working.kind != "f" and isinstance(fill, float) and fill.is_integer():
            fill = int(fill)
        out = np.empty((*self.fixed_shape, *array.shape[rank:]), array.dtype)
        for channel in np.ndindex(array.shape[rank:]):
            source = np.ascontiguousarray(array[(..., *channel)], working)
            self._resample(source if rank == 3 else source[None], out[(..., *channel)], interpolation, fill)
        return out

    def _resample(self, source: Values, out: Values, interpolation: str, fill: Any) -> None:
        """A slab at a time, with one lattice of points that a matrix shifts to each."""
        kernel, rank = self._kernels(f"resample_{interpolation}"), out.ndim
        depth = min(max(_POINTS_AT_ONCE // math.prod(out.shape[1:]), 1), len(out))
        lines = [np.arange(extent, dtype=np.float32) for extent in (depth, *out.shape[1:])]
        slab = lattice(lines)
        for first in (min(first, len(out) - depth) for first in range(0, len(out), depth)):
            points = slab
            if self.spline:
                bases = [basis.astype(np.float32) for basis in self.spline.bases([lines[0] + first, *lines[1:]])]
                points = slab + expanded(self.spline.coefficients, bases, self._kernels)
            matrix = (self.matrix @ translation(first * np.eye(rank)[0]))[:-1].astype(np.float32)
            out[first : first + depth] = kernel(source, points, matrix, fill).reshape(depth, *out.shape[1:])
