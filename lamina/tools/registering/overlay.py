"""Draws the two images over each other before and after their registration, beside the course of its score."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lamina.chunks.stores import as_dask, is_lazy
from lamina.registration import extra, pooling
from lamina.registration.intensities import window_of
from lamina.registration.motions import Floats
from lamina.registration.pyramids import spacing_of
from lamina.registration.result import Registration
from lamina.registration.splines import Spline
from lamina.scalars import Values

SUFFIXES = (".png", ".svg", ".pdf")
_INCHES, _DPI = 4, 150  # of a panel
_MOST_PIXELS = 1024  # along a slice that is drawn


def draw(path: Path, found: Registration, fixed: Any, moving: Any, worlds: Sequence[Floats]) -> None:
    """Before, the images lie as they do in the world. A volume shows its middle slice across each axis."""
    if is_lazy(fixed) or is_lazy(moving):
        draw(path, *_shrunk(found, fixed, moving, worlds))
        return
    before, spacing = np.linalg.inv(worlds[1]) @ worlds[0], spacing_of(worlds[0])
    views = range(3) if fixed.ndim == 3 else [None]
    figure: Any = extra.module("matplotlib.figure", "--overlay").Figure(
        figsize=(3 * _INCHES, len(views) * _INCHES), layout="constrained"
    )
    grid = figure.add_gridspec(len(views), 3)
    moving = np.asarray(moving, np.float32)
    states = {"before": dataclasses.replace(found, matrix=before, spline=None), "after": found}
    for column, (title, state) in enumerate(states.items()):
        placed = state.resample(moving, fill=np.nan)
        for row, axis in enumerate(views):
            magenta, green = _shades(fixed, axis), _shades(placed, axis)
            shown = np.delete(np.arange(fixed.ndim), [] if axis is None else axis)
            height, width = (spacing * fixed.shape)[shown]
            panel = figure.add_subplot(grid[row, column], xticks=[], yticks=[], title="" if row else title)
            panel.imshow(np.dstack([magenta, green, magenta]), extent=(0, width, height, 0))
            if axis is not None:  # for a body, superior and anterior are up
                panel.yaxis.set_inverted(worlds[0][1, shown[0]] > worlds[0][0, shown[0]])
    _plot_history(figure.add_subplot(grid[0, 2]), found.history)
    state = "converged" if found.converged else f"did not converge: {found.doubt}"
    figure.suptitle(f"Fixed in magenta, moving in green. The {found.transform} registration {state}.")
    figure.savefig(path, dpi=_DPI)


def _shrunk(
    found: Registration, fixed: Any, moving: Any, worlds: Sequence[Floats]
) -> tuple[Registration, Values, Values, Sequence[Floats]]:
    """The same, for small copies of the images."""
    (fixed, first), (moving, second) = (
        pooling.shrunk(as_dask(image), spacing_of(world)) for image, world in zip((fixed, moving), worlds, strict=True)
    )
    matrix = np.linalg.inv(second.to_pixels) @ found.matrix @ first.to_pixels
    spline = found.spline and Spline(found.spline.coefficients / first.steps, found.spline.spacing / first.steps)
    found = dataclasses.replace(found, matrix=matrix, spline=spline, fixed_shape=fixed.shape, moving_shape=moving.shape)
    return found, fixed, moving, (worlds[0] @ first.to_pixels, worlds[1] @ second.to_pixels)


def _shades(image: Values, axis: int | None) -> Floats:
    """From 0 to 1."""
    plane = image if axis is None else image.take(image.shape[axis] // 2, axis)
    plane = plane[tuple(slice(None, None, -(-extent // _MOST_PIXELS)) for extent in plane.shape)].astype(float)
    low, high = window_of(plane) or (0, 1)
    return np.nan_to_num(np.clip((plane - low) / (high - low), 0, 1))


def _plot_history(panel: Any, history: list[list[float]]) -> None:
    """Each level has its own samples, so its scores are a curve of their own."""
    start = 0
    for scores in history:
        panel.plot(range(start, start + len(scores)), scores, marker=".")
        start += len(scores)
    panel.set(title="score on each level, coarsest first", xlabel="step")
