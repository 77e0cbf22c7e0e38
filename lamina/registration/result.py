"""What `lamina.register` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lamina.chunks.stores import as_dask, is_lazy
from lamina.errors import Error, diagnostic
from lamina.registration import inputs
from lamina.registration.kernels import Kernels
from lamina.registration.motions import Floats
from lamina.registration.resampling import Resampler
from lamina.registration.splines import Spline

INTERPOLATIONS = ("linear", "nearest")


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

    def resample(self, image: ArrayLike, interpolation: str = "linear", fill: float = 0) -> Any:
        """An image on the moving one's grid, with any channels last, as it lies on the fixed one's.

        The result has the image's element type, and `fill` where that does not reach. Use `nearest` for labels.
        That of a Dask or Zarr array is a lazy Dask array.
        """
        array, rank = inputs.array_or_lazy(image, "the image to resample"), len(self.fixed_shape)
        if array.shape[:rank] != self.moving_shape:
            cause = f"the image to resample has the shape {array.shape}, and the moving image had {self.moving_shape}"
            raise Error(diagnostic(cause, help="give one on the moving image's grid; it may have channels last"))
        inputs.check_choice(interpolation, INTERPOLATIONS, "interpolation")
        resampler = Resampler(self.matrix, self.spline, self._kernels, interpolation, fill)
        if not is_lazy(array):
            return resampler(tuple(slice(0, extent) for extent in self.fixed_shape), np.zeros(rank), array)
        resampler((slice(0, 1),) * rank, np.zeros(rank), np.zeros((1,) * rank, array.dtype))  # checks `fill` now
        return resampler.lazily(self.fixed_shape, as_dask(array))
