"""`lamina.register`."""

import contextlib
import math
from collections.abc import Callable, Generator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from lamina import api
from lamina.chunks.stores import is_lazy
from lamina.errors import Error, diagnostic
from lamina.registration import extra, inputs, search
from lamina.registration.aligning import align, polish
from lamina.registration.kernels import Kernels
from lamina.registration.large import LargeImage, overlapping
from lamina.registration.metric import MAX_REGIONS, METRICS, Metric
from lamina.registration.motions import LINEAR, Floats, homogeneous, translation
from lamina.registration.problem import Problem
from lamina.registration.pyramids import Pyramid, spacing_of
from lamina.registration.refining import refine
from lamina.registration.result import Registration
from lamina.registration.sampling import draw
from lamina.registration.slabs import SlabsPart
from lamina.registration.splines import Spline
from lamina.registration.splitting import split
from lamina.scalars import Values

TRANSFORMS = (*LINEAR, "bspline")
MAX_CONTROL_POINTS = 1 << 17
_ROLES = ("fixed", "moving")
_CELLS = {2: 16, 3: 8}  # of a spline, along the longest axis
_LEAST_CELL = 12  # pixels, unless the user asks for less


def register(
    fixed: ArrayLike,
    moving: ArrayLike,
    transform: str = "rigid",
    *,
    metric: str = "mi",
    regions: int = 16,
    fixed_spacing: ArrayLike | None = None,
    moving_spacing: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    moving_mask: ArrayLike | None = None,
    initial: ArrayLike | Registration | None = None,
    grid_spacing: ArrayLike | None = None,
    devices: Sequence[str] | None = None,
    scheme: str = "host",
    halo: int = 0,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Registration:
    """Finds where each index of `fixed` lies in `moving`. Both have 2 or 3 axes, and may differ in modality.

    `transform` is `translation`, `rigid`, `similarity`, `affine` or `bspline`, and `metric` is `mi` or `nmi`. A spacing
    is a pixel's length along each axis, or a homogeneous matrix from indices to the world. Only the pixels where `mask`
    (for `fixed`) and `moving_mask` are true count, and NaN never does. `initial` is a matrix like the result's, to
    start from. `grid_spacing` is the greatest distance between a B-spline's control points, in the spacings' units.
    With `devices`, a matrix is refined at the end by the metric of every pixel, as in `SplitPair`.
    A large Dask or Zarr array is read a chunk at a time, by Dask's current scheduler.

    Check the result's `converged` before you use it.
    """
    inputs.check_choice(transform, TRANSFORMS, "transform")
    inputs.check_choice(metric, METRICS, "metric")
    arrays = inputs.images_of(fixed, moving, whole=devices is not None)
    rank = arrays[0].ndim
    worlds = inputs.geometry_of(fixed_spacing, rank, "fixed"), inputs.geometry_of(moving_spacing, rank, "moving")
    unit = finest = max(map(inputs.finest_spacing, worlds))
    _check_sizes(arrays, worlds, unit)
    if transform != "bspline" and grid_spacing is not None:
        raise Error(f"`grid_spacing` is for the `bspline` transform, not `{transform}`")
    if transform == "bspline" and devices is not None:
        raise Error("`devices` refine a matrix, so they are not for the `bspline` transform")
    spline = _flat_spline(arrays[0].shape, worlds[0], unit, grid_spacing) if transform == "bspline" else None
    regions = api.integer(regions, "`regions`", 1, MAX_REGIONS)
    random = np.random.default_rng(api.integer(seed, "`seed`", 0, 2**64 - 1))
    kernels = Kernels(rank, api.thread_count(threads))

    masks, given = (mask, moving_mask), initial.matrix if isinstance(initial, Registration) else initial
    start = None if given is None else inputs.matrix_of(given, rank, "`initial`")

    with _reporting(progress) as report:
        report("shrinking")
        parts, large = [*map(inputs.masked, arrays, masks, _ROLES)], list[LargeImage]()
        if any(map(is_lazy, arrays)):
            parts = parts if start is None else overlapping(parts, start)
            large = [LargeImage(part, to_world, kernels) for part, to_world in zip(parts, worlds, strict=True)]
            parts = [image.copy for image in large]
            unit = _unit_of_copies(parts, worlds)
        spaces = [_space_of(array.shape, to_world, unit) for array, to_world in zip(arrays, worlds, strict=True)]
        pixels = [
            inputs.pixels_of(parts[n].array, role, masks[n] is not None, kernels) for n, role in enumerate(_ROLES)
        ]
        pyramids = [Pyramid(pixels[n], spaces[n] @ part.placing) for n, part in enumerate(parts)]
        slabs = None if devices is None else split(pixels[0], pixels[1], devices, scheme, halo, regions)
        (first, second), top, measure = pyramids, search.first_level(*pyramids), Metric(kernels, metric == "nmi")
        as_placed = spaces[1] @ np.linalg.inv(worlds[1]) @ worlds[0] @ np.linalg.inv(spaces[0])
        unmoved = _unmoved(first, second, top, as_placed[:-1, -1])
        problem = Problem(first, second, spaces[0], spaces[1], unmoved, top, measure, regions, random, report)
        if start is None:
            starts, sweeps = unmoved, search.SWEEPS[rank]
        else:
            starts, sweeps = _given_start(problem, start), [search.NEARBY, *search.SWEEPS[rank]]
        solved, found = align(problem, "affine" if spline else transform, starts, sweeps, spline)
        if slabs and solved is problem and not found.verdict.doubt:  # the slabs include any outline
            found = polish(problem, transform, found, SlabsPart(slabs, first.to_space, second.to_space))
        if large and not found.verdict.doubt:
            found = refine(solved, transform, found, large, finest / unit)
    matrix = np.linalg.inv(spaces[1]) @ found.pose @ spaces[0]
    return Registration(
        transform,
        matrix=homogeneous(matrix[:-1, :-1], matrix[:-1, -1]),
        score=found.history[-1][-1] if found.history else math.nan,
        converged=found.verdict.doubt is None,
        doubt=found.verdict.doubt,
        spline=found.spline,
        history=found.history,
        fixed_shape=arrays[0].shape,
        moving_shape=arrays[1].shape,
        _kernels=kernels,
    )


def _check_sizes(arrays: Sequence[Values], worlds: Sequence[Floats], unit: float) -> None:
    for role, array, to_world in zip(_ROLES, arrays, worlds, strict=True):
        if (spacing_of(to_world) * array.shape).max() < inputs.LEAST_EXTENT * unit:
            cause = f"the whole {role} image spans fewer than {inputs.LEAST_EXTENT} pixels of the other"
            raise Error(diagnostic(cause, help="check the spacings, which must be in one unit"))


def _unit_of_copies(copies: Sequence[inputs.Cutting], worlds: Sequence[Floats]) -> float:
    spacings = [spacing_of(to_world @ copy.placing) for copy, to_world in zip(copies, worlds, strict=True)]
    unit = max(float(spacing.min()) for spacing in spacings)
    for role, copy, spacing in zip(_ROLES, copies, spacings, strict=True):
        if (spacing * copy.array.shape).max() < inputs.LEAST_EXTENT * unit:
            cause = f"the {role} image is too small to be found in a reduced copy of the other"
            raise Error(diagnostic(cause, help="say roughly where it lies, with `initial` or with the other's mask"))
    return unit


def _space_of(shape: tuple[int, ...], to_world: Floats, unit: float) -> Floats:
    linear = to_world[:-1, :-1] / unit
    return homogeneous(linear, -linear @ (np.array(shape) - 1) / 2)


def _unmoved(fixed: Pyramid, moving: Pyramid, top: int, shift: Floats) -> Floats:
    """The images with their middles together; and with the shift that the world has, if they overlap there too."""
    reach = (np.ptp(fixed.corners, axis=1) + np.ptp(moving.corners, axis=1)) / 2
    is_another = np.abs(shift).max() > 2**top and (np.abs(shift) < reach).all()
    return translation(np.array([shift, 0 * shift] if is_another else [0 * shift]))


def _given_start(problem: Problem, initial: Floats) -> Floats:
    pose = problem.moving_to_space @ initial @ np.linalg.inv(problem.fixed_to_space)
    if not draw(problem.fixed, 1, 1 << 12, 1, problem.random, (problem.moving, pose)).size:
        way_out = "it must take an index of the fixed image to the moving index that matches it, in NumPy's axis order"
        raise Error(diagnostic("the images do not overlap under `initial`, so there is nothing to match", help=way_out))
    return pose[None]


def _flat_spline(shape: tuple[int, ...], to_world: Floats, unit: float, grid_spacing: ArrayLike | None) -> Spline:
    extra.module("scipy.optimize", "a B-spline transform")
    rank, lengths = len(shape), spacing_of(to_world) * shape
    if grid_spacing is None:
        grid_spacing = max(lengths.max() / _CELLS[rank], _LEAST_CELL * unit)
    cells = np.maximum(np.ceil(lengths / inputs.lengths_of(grid_spacing, rank, "`grid_spacing`") - 1e-9), 1)
    if np.prod(cells + 3) > MAX_CONTROL_POINTS or (cells > np.array(shape)).any():
        cause = (
            f"`grid_spacing` is too small: it would cut the image into {' x '.join(f'{n:.0f}' for n in cells)} cells"
        )
        way_out = f"a cell must be a pixel wide or more, and a spline has at most {MAX_CONTROL_POINTS} control points"
        raise Error(diagnostic(cause, help=way_out))
    return Spline(np.zeros((*(int(count) + 3 for count in cells), rank)), np.array(shape) / cells)


@contextlib.contextmanager
def _reporting(is_shown: bool) -> Generator[Callable[[str], None]]:
    """A line on the terminal, which appears once the work has taken a second."""
    if not is_shown:
        yield lambda step: None
        return
    from tqdm import tqdm

    with tqdm(bar_format="{desc}: step {n} [{elapsed}]", delay=1, leave=False, disable=None) as bar:

        def report(step: str) -> None:
            bar.set_description_str(step, refresh=False)
            bar.update()

        yield report
