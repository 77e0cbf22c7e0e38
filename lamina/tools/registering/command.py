"""Reads the files of `lamina register`, aligns them, and writes the results."""

import contextlib
import math
import os
import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lamina.chunks.stores import as_dask, is_lazy
from lamina.errors import Error, diagnostic
from lamina.registration import extra, inputs
from lamina.registration.motions import Floats, homogeneous
from lamina.registration.pyramids import spacing_of
from lamina.registration.registering import register
from lamina.registration.result import INTERPOLATIONS, Registration
from lamina.staging import Writer, staged_outputs
from lamina.tools import chunked, files, options
from lamina.tools.registering import formats, itk, overlay
from lamina.tools.registering.scans import Scan


def run(given: Namespace) -> None:
    inputs.check_choice(given.interpolation, INTERPOLATIONS, "interpolation")
    _check_outputs(given)
    most = chunked.most_read_whole(given)
    fixed, moving = formats.read(given.fixed, most), formats.read(given.moving, most)
    if fixed.rank != moving.rank:
        raise Error(f"{given.fixed} has {fixed.rank} axes of space, and {given.moving} has {moving.rank}")
    masks = [formats.read(path, most).gray() != 0 if path else None for path in (given.mask, given.moving_mask)]
    is_large = any(map(is_lazy, (fixed.array, moving.array, *masks)))
    if is_large:
        moving = moving._replace(array=as_dask(moving.array))  # so that it is resampled lazily
    elif most < 0:
        raise Error("--scheduler reads Zarr arrays a chunk at a time, and none is given")
    scheduled = chunked.scheduled(given, (given.fixed, given.moving)) if is_large else contextlib.nullcontext()
    # The tasks end before the drafts are moved or removed.
    with staged_outputs() as write, scheduled:
        found = _register(fixed, moving, masks, given, write)
    if found.doubt:
        warnings.warn(f"the registration failed: {found.doubt}", stacklevel=1)
    print(_summary(found, given.metric))


def _register(fixed: Scan, moving: Scan, masks: Sequence[Any], given: Namespace, write: Writer) -> Registration:
    fixed_world, moving_world = worlds = _worlds(fixed, moving, given)
    if given.output and is_lazy(moving.array):
        pixel = moving.array.nbytes // math.prod(moving.array.shape[: moving.rank])
        chunked.check_fits(pixel * math.prod(fixed.array.shape[: fixed.rank]), given.output)
    grays = fixed.gray(), moving.gray()
    found = register(
        *grays,
        given.transform,
        metric=given.metric,
        regions=given.regions,
        fixed_spacing=fixed_world,
        moving_spacing=moving_world,
        mask=masks[0],
        moving_mask=masks[1],
        initial=_initial(given.initial, *worlds),
        grid_spacing=given.grid_spacing,
        devices=given.devices,
        scheme=given.scheme,
        halo=given.halo,
        seed=given.seed,
        threads=given.threads,
        progress=True,
    )
    if not (found.converged or given.force):
        way_out = "try another --transform, a --mask or an --initial; --force --overlay FILE.png shows the best guess"
        raise Error(diagnostic(f"the registration failed: {found.doubt}", help=way_out))
    if given.output:
        aligned = Scan(found.resample(moving.array, given.interpolation), fixed.rank, fixed_world)
        write(given.output, formats.writer(aligned, given.output))
    if given.transform_out:
        write(given.transform_out, lambda draft: draft.write_text(itk.text_of(found, *worlds), encoding="ascii"))
    if given.overlay:
        write(given.overlay, lambda draft: overlay.draw(draft, found, *grays, worlds))
    return found


def _check_outputs(given: Namespace) -> None:
    """Before any work is done."""
    read = [path for path in (given.fixed, given.moving, given.mask, given.moving_mask, given.initial) if path]
    if given.output:
        formats.check_writable(given.output)
    if given.overlay:
        extra.module("matplotlib", "--overlay")
    for path, suffixes in ((given.transform_out, itk.SUFFIXES), (given.overlay, overlay.SUFFIXES)):
        if path and Path(path).suffix.lower() not in suffixes:
            raise Error(diagnostic(f"cannot write {path}", help=f"end its name with {' or '.join(suffixes)}"))
    written = [path for path in (given.output, given.transform_out, given.overlay) if path]
    for path in written:
        options.check_apart(path, read, may_be_folder=files.format_of(path) == "zarr")
    if len({os.path.realpath(path) for path in written}) < len(written):
        raise Error(diagnostic("two outputs would be written to one file", help="give them different names"))
    for path in (*read, *written):
        if given.output and Path(os.path.realpath(given.output)) in Path(os.path.realpath(path)).parents:
            raise Error(diagnostic(f"writing {given.output} would remove {path}", help="choose another name"))


def _worlds(fixed: Scan, moving: Scan, given: Namespace) -> tuple[Floats, Floats]:
    """Each image's matrix from indices to the world."""
    own = [
        _respaced(scan, role, getattr(given, f"{role}_spacing"))
        for scan, role in ((fixed, "fixed"), (moving, "moving"))
    ]
    shared = next((world for world in own if world is not None), np.eye(fixed.rank + 1))
    return shared if own[0] is None else own[0], shared if own[1] is None else own[1]


def _respaced(scan: Scan, role: str, spacing: float | list[float] | None) -> Floats | None:
    if spacing is None:
        return scan.to_world
    to_world = np.eye(scan.rank + 1) if scan.to_world is None else scan.to_world
    lengths = inputs.lengths_of(spacing, scan.rank, f"--{role}-spacing")
    return to_world @ homogeneous(np.diag(lengths / spacing_of(to_world)))


def _initial(path: str | None, fixed_world: Floats, moving_world: Floats) -> Floats | None:
    if not path:
        return None
    if files.format_of(path) == "npy":
        return inputs.matrix_of(files.read(path, None), len(fixed_world) - 1, path)
    return np.linalg.inv(moving_world) @ itk.read_affine(path, len(fixed_world) - 1) @ fixed_world


def _summary(found: Registration, metric: str) -> str:
    state = "converged" if found.converged else "did not converge"
    rows = ("".join(f"{value:14.6f}" for value in row) for row in found.matrix.round(6) + 0)
    after = ["after the spline's displacements"] if found.spline else []
    return "\n".join([f"{found.transform} {state}, with {metric} = {found.score:.4f}", *rows, *after])
