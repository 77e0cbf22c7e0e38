"""An image with its place in the world."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina.chunks.stores import View, is_stored
from lamina.errors import Error, diagnostic
from lamina.registration import inputs
from lamina.registration.motions import Floats

_UNITS = {
    1e3: "m meter",
    25.4: "in inch",
    10: "cm centimeter",
    1e-3: "um µm μm \\u00b5m micrometer micron microns",
    1e-6: "nm nanometer",
    1e-7: "å angstrom",
    1e-9: "pm picometer",
}
"""In millimetres, with the names that the formats have for them."""


class Scan(NamedTuple):
    """`array` has `rank` axes of space, and then may have one of channels. It may be lazy.

    `to_world` takes an index to millimetres along ITK's axes in reverse: superior, posterior and left, for a body. It
    is None if the file does not say.
    """

    array: Any
    rank: int
    to_world: Floats | None
    has_alpha: bool = False

    def gray(self) -> Any:
        if self.array.ndim == self.rank:
            return self.array
        colours = self.array[..., :-1] if self.has_alpha else self.array
        return colours.mean(axis=-1, dtype=np.promote_types(colours.dtype, np.float32))


def millimetres(unit: object) -> float:
    """In one of the unit. A length with no known unit is left as it is."""
    return next((length for length, names in _UNITS.items() if str(unit).lower() in names.split()), 1)


def scan_of(array: Any, roles: Sequence[str], to_world: Floats | None, path: str, has_alpha: bool = False) -> Scan:
    """From an array whose axes are each `space`, `channel` or something else. `to_world` is for those of space.

    Axes of length 1 are dropped, though a slice keeps its spacing.
    """
    array, roles = inputs.array_or_lazy(array, path), [*roles]
    space = [axis for axis, role in enumerate(roles) if role == "space"]
    kept = [axis for axis in space if array.shape[axis] != 1]
    others = [axis for axis, extent in enumerate(array.shape) if axis not in space and extent != 1]
    if len(kept) not in (2, 3) or [roles[axis] for axis in others] not in ([], ["channel"]):
        axes = ", ".join(f"{role} {extent}" for role, extent in zip(roles, array.shape, strict=True) if extent != 1)
        way_out = "an image to register has 2 or 3 axes of space, and at most one more, of channels"
        raise Error(diagnostic(f"cannot register {path}: its axes are ({axes})", help=way_out))
    dropped = [axis for axis in range(array.ndim) if axis not in kept + others]
    order = kept + others
    array = View(array, order) if is_stored(array) else array.transpose(dropped + order)[(0,) * len(dropped)]
    if to_world is not None:
        to_world = inputs.matrix_of(
            _sliced(to_world, [space.index(axis) for axis in kept]), len(kept), f"the geometry of {path}"
        )
    return Scan(array, len(kept), to_world, has_alpha)


def _sliced(to_world: Floats, axes: list[int]) -> Floats:
    """For a slice along these axes, in the plane of the world that it lies nearest to, with its pixels' true sizes."""
    if len(axes) == len(to_world) - 1:
        return to_world
    steps = to_world[:-1, axes]
    plane = sorted(np.argsort(-np.linalg.norm(steps, axis=1), kind="stable")[: len(axes)])
    sliced = to_world[np.ix_([*plane, -1], [*axes, -1])]
    sliced[:-1, :-1] *= np.linalg.norm(steps, axis=0) / np.maximum(np.linalg.norm(steps[plane], axis=0), 1e-300)
    return sliced
