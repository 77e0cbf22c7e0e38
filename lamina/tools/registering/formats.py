"""Reads and writes scans, in the format that a file's suffix names."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from lamina.chunks.stores import as_dask, is_stored
from lamina.errors import Error, diagnostic
from lamina.tools import files
from lamina.tools.registering import nifti, ome_zarr, tiff
from lamina.tools.registering.scans import Scan, scan_of

_MODULES = {"nifti": nifti, "tiff": tiff, "zarr": ome_zarr}
_MOST_CHANNELS = 4


def _format_of(path: str) -> str | None:
    return "nifti" if Path(path).name.lower().endswith(nifti.SUFFIXES) else files.format_of(path)


def read(path: str, most: float = math.inf) -> Scan:
    """A Zarr array of more bytes than `most` is left in its store, as a Dask array."""
    if (format := _format_of(path)) not in _MODULES:
        return _unplaced(files.read(path, None), path)
    logging.disable()  # the libraries log what they find wrong with a file before they raise it
    try:
        Path(path).stat()
        is_plain = format == "zarr" and not ome_zarr.is_group(path)
        scan = _unplaced(files.open_zarr(path), path) if is_plain else _MODULES[format].read(path)
        if not is_stored(array := scan.array):
            return scan
        is_large = math.prod(array.shape) * array.dtype.itemsize > most
        return scan._replace(array=as_dask(array) if is_large else array[(slice(None),) * array.ndim])
    except Error:
        raise
    except MemoryError:
        raise Error(f"cannot read {path}: its array does not fit in memory") from None
    except Exception as problem:  # each library and codec has exceptions of its own
        reason = getattr(problem, "strerror", None) or (str(problem).splitlines() or [type(problem).__name__])[0]
        raise Error(f"cannot read {path}: {reason}") from None
    finally:
        logging.disable(logging.NOTSET)


def _unplaced(array: Any, path: str) -> Scan:
    """A short last axis holds channels."""
    channels = array.shape[-1] if array.ndim > 2 and array.shape[-1] <= _MOST_CHANNELS else 0
    roles = ["space"] * (array.ndim - bool(channels)) + ["channel"] * bool(channels)
    return scan_of(array, roles, None, path, has_alpha=files.is_image(path) and channels in (2, 4))


def check_writable(path: str) -> None:
    format = _format_of(path)
    if not format:
        way_out = (
            f"end its name with one of {', '.join([*nifti.SUFFIXES, *(f'.{suffix}' for suffix in files.FORMATS)])}"
        )
        raise Error(diagnostic(f"cannot tell which format to write {path} in", help=way_out))
    if format in _MODULES:
        _MODULES[format].library()
    if format == "zarr" and not ome_zarr.is_image(path):
        files.check_writable(path)


def writer(scan: Scan, path: str) -> Callable[[Path], object]:
    """A function that writes the scan, in the format that `path` names, to wherever it is told."""
    if _format_of(path) != "zarr":
        scan = scan._replace(array=np.asarray(scan.array))
    if (format := _format_of(path)) in _MODULES:
        return lambda draft: _MODULES[format].write(scan, draft)
    return files.writer(scan.array, path)
