"""ITK's transform files, as text. A transform takes a fixed point to the moving one, with axes in the order x, y, z."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lamina.errors import Error, diagnostic
from lamina.registration import inputs
from lamina.registration.motions import Floats, homogeneous
from lamina.registration.pyramids import spacing_of
from lamina.registration.result import Registration

SUFFIXES = (".tfm", ".txt")
_HEADER = "#Insight Transform File V1.0"
_MOST_CHARACTERS = 1 << 16
_AFFINE = re.compile(
    r"Transform:\s*(?:AffineTransform|MatrixOffsetTransformBase)_(?:double|float)_(\d)_\1\s+"
    r"Parameters:(.*)\s+FixedParameters:(.*)"
)


def _reversed(matrix: Floats) -> Floats:
    """From NumPy's order of axes to ITK's, or back."""
    return homogeneous(matrix[-2::-1, -2::-1], matrix[-2::-1, -1])


def text_of(found: Registration, fixed_world: Floats, moving_world: Floats) -> str:
    rank, affine = len(found.fixed_shape), _reversed(moving_world @ found.matrix @ np.linalg.inv(fixed_world))
    entries = [_entry("AffineTransform", rank, [affine[:-1, :-1], affine[:-1, -1]], [np.zeros(rank)])]
    if spline := found.spline:
        grid = _reversed(fixed_world @ homogeneous(np.diag(spline.spacing), spline.origin))
        vectors = np.moveaxis(spline.coefficients @ fixed_world[:-1, :-1].T, -1, 0)[::-1]
        placing = [vectors.shape[:0:-1], grid[:-1, -1], spacing_of(grid), grid[:-1, :-1] / spacing_of(grid)]
        # A composite applies its last transform first.
        entries = [f"Transform: CompositeTransform_double_{rank}_{rank}", *entries]
        entries.append(_entry("BSplineTransform", rank, [vectors], placing))
    return "\n".join([_HEADER, *(f"#Transform {number}\n{entry}" for number, entry in enumerate(entries)), ""])


def _entry(kind: str, rank: int, parameters: Sequence[ArrayLike], fixed: Sequence[ArrayLike]) -> str:
    own, placing = (
        " ".join(repr(n) for part in parts for n in np.ravel(part).tolist()) for parts in (parameters, fixed)
    )
    return f"Transform: {kind}_double_{rank}_{rank}\nParameters: {own}\nFixedParameters: {placing}"


def read_affine(path: str, rank: int) -> Floats:
    """The matrix from the fixed image's world to the moving one's, in NumPy's order."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MOST_CHARACTERS)
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror or problem}") from None
    try:
        match = _AFFINE.search(text) if text.count("Transform:") == 1 else None
        numbers, centre = (np.array(match[group].split() if match else [], float) for group in (2, 3))
        linear, shift = numbers[:-rank].reshape(rank, rank), numbers[-rank:] + centre.reshape(rank)
    except ValueError:
        cause = f"cannot read {path} as one {rank}-D affine transform of ITK's"
        raise Error(diagnostic(cause, help="give a text file with an AffineTransform, or a matrix in .npy")) from None
    return inputs.matrix_of(_reversed(homogeneous(linear, shift - linear @ centre)), rank, path)
