"""Checks what `lamina.register` is given, and makes pixels of its images."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lamina.chunks.stores import as_dask, is_lazy, module
from lamina.errors import Error, diagnostic
from lamina.registration import pooling
from lamina.registration.intensities import window_of
from lamina.registration.kernels import Kernels
from lamina.registration.motions import Floats, homogeneous, translation
from lamina.registration.pyramids import InMemory, spacing_of
from lamina.runtime.arguments import is_chunked
from lamina.scalars import Values
from lamina.wording import one_of

LEAST_EXTENT = 4
_MOST_CHANNELS = 4
_MOST_ANISOTROPY = 1e4


class Cutting(NamedTuple):
    """A part or a copy of an image. `placing` takes its indices to the image's."""

    array: Any
    placing: Floats


def check_choice(word: object, choices: Sequence[str], what: str) -> None:
    if not (isinstance(word, str) and word in choices):
        raise Error(diagnostic(f"there is no {what} {word!r}", help=one_of(str(word), choices)))


def array_of(value: Any, what: str) -> Values:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        array = np.array(None)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        found = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        raise Error(f"{what} must be an array of real numbers, found {found}")
    return array


def array_or_lazy(value: Any, what: str) -> Any:
    """A Dask or Zarr array stays as it is."""
    if not is_lazy(value):
        return array_of(value, what)
    array_of(np.empty(0, value.dtype), what)
    return value


def numbers(value: Any, what: str) -> Floats:
    if not np.isfinite(array := array_of(value, what).astype(float)).all():
        raise Error(f"{what} must be finite")
    return array


def images_of(fixed: Any, moving: Any, whole: bool = True) -> tuple[Any, Any]:
    """Unless they are wanted `whole`, a large Dask or Zarr array gives a Dask array."""
    first, second = _image_of(fixed, "fixed", whole), _image_of(moving, "moving", whole)
    if first.ndim != second.ndim:
        raise Error(f"the fixed image has {first.ndim} axes, and the moving image has {second.ndim}")
    return first, second


def _image_of(value: Any, role: str, whole: bool) -> Any:
    """What a masked array hides is missing."""
    array = array_or_lazy(value, f"the {role} image")
    if is_lazy(array) and (whole or math.prod(array.shape) <= pooling.MOST_PIXELS):
        array = np.asarray(value := array.compute() if is_chunked(array) else array[(slice(None),) * array.ndim])
    if array.ndim not in (2, 3):
        raise Error(f"the {role} image must have 2 or 3 axes, found the shape {array.shape}")
    if array.ndim == 3 and array.shape[2] <= _MOST_CHANNELS:
        cause = f"the {role} image has the shape {array.shape}, as if its last axis held channels"
        raise Error(diagnostic(cause, help="register one channel, or their mean; `resample` then takes them all"))
    if min(array.shape) < LEAST_EXTENT:
        cause = f"the {role} image has the shape {array.shape}, and each axis needs {LEAST_EXTENT} pixels or more"
        raise Error(diagnostic(cause, help="register a single slice as a 2-D image" if array.ndim == 3 else None))
    if is_lazy(array):
        if np.ma.isMaskedArray(module("dask.array.utils").meta_from_array(array := as_dask(array))):
            return module("dask.array.ma").filled(array.astype(np.promote_types(array.dtype, np.float32)), np.nan)
        return array
    return np.where(np.ma.getmaskarray(value), np.nan, array) if np.ma.is_masked(value) else array


def matrix_of(value: Any, rank: int, what: str) -> Floats:
    """Homogeneous, and with an inverse."""
    matrix = numbers(value, what)
    if matrix.shape != (rank + 1, rank + 1) or not np.allclose(matrix[-1], np.eye(rank + 1)[-1]):
        last = ", ".join("0" * rank + "1")
        raise Error(
            f"{what} must be a {rank + 1}x{rank + 1} matrix whose last row is ({last}), found {matrix.tolist()}"
        )
    if not np.linalg.cond(matrix[:-1, :-1]) < _MOST_ANISOTROPY:
        raise Error(f"{what} flattens the image: {matrix.tolist()}")
    return homogeneous(matrix[:-1, :-1], matrix[:-1, -1])


def lengths_of(value: Any, rank: int, what: str) -> Floats:
    """One for each axis."""
    lengths = numbers(value, what)
    if lengths.shape not in ((), (rank,)) or not (lengths > 0).all():
        raise Error(f"{what} must be a positive number, or one for each of the {rank} axes, found {lengths.tolist()}")
    return np.broadcast_to(lengths, rank)


def geometry_of(spacing: ArrayLike | None, rank: int, role: str) -> Floats:
    """The matrix from an image's indices to the world."""
    what = f"`{role}_spacing`"
    if spacing is None:
        return np.eye(rank + 1)
    if numbers(spacing, what).ndim == 2:
        return matrix_of(spacing, rank, what)
    return matrix_of(homogeneous(np.diag(lengths_of(spacing, rank, what))), rank, what)


def finest_spacing(to_world: Floats) -> float:
    return float(spacing_of(to_world).min())


def masked(array: Any, mask: ArrayLike | None, role: str) -> Cutting:
    """The box around the mask, with NaN outside the mask."""
    if mask is None:
        return Cutting(array, np.eye(array.ndim + 1))
    what = f"the {role} image's mask"
    kept: Any = (as_dask(array_or_lazy(mask, what)) if is_lazy(array) else array_of(mask, what)) != 0
    if kept.shape != array.shape:
        raise Error(f"the {role} image has the shape {array.shape}, but its mask has {kept.shape}")
    box = _box_around(kept, role)
    corner = np.array([axis.start for axis in box], float)
    return Cutting(np.where(kept[box], array[box], np.float32("nan")), translation(corner))


def pixels_of(array: Values, role: str, is_masked: bool, kernels: Kernels) -> InMemory:
    if not (pixels := scaled(array, kernels)):
        state = "is constant" if np.isfinite(array).any() else "has no finite value"
        raise Error(f"the {role} image {state}{' inside its mask' * is_masked}, so there is nothing to match")
    return pixels


def scaled(array: Values, kernels: Kernels) -> InMemory | None:
    """None if it has fewer than two values."""
    values = np.ascontiguousarray(array, np.promote_types(array.dtype, np.float32).newbyteorder("="))
    if not (window := window_of(values)):
        return None
    low, high = window
    if not max(1e-10, 1e-3 * abs(low)) < high - low < 1e10:  # f32 could not tell its values apart, or square them
        values, low, high = (np.clip(values, low, high, dtype=float) - low) / (high - low), 0.0, 1.0
    with np.errstate(over="ignore"):  # a wild value may become infinite
        return InMemory(values.astype(np.float32, copy=False), low, high, kernels)


def _box_around(kept: Values, role: str) -> tuple[slice, ...]:
    axes = range(kept.ndim)
    lines = (kept.any(axis=tuple(other for other in axes if other != axis)) for axis in axes)
    used = [np.flatnonzero(np.asarray(line)) for line in lines]
    if not used[0].size:
        raise Error(f"the {role} image's mask is empty, so there is nothing to match")
    if min(line[-1] - line[0] + 1 for line in used) < LEAST_EXTENT:
        raise Error(f"the {role} image's mask must span {LEAST_EXTENT} pixels or more along each axis")
    return tuple(slice(line[0], line[-1] + 1) for line in used)
