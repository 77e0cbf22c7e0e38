"""Reads and writes arrays, in the format that a file's suffix names."""

import contextlib
import importlib
import mimetypes
import os
import warnings
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.scalars import Element, Values
from lamina.tools import images

FORMATS = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "tif": "tiff", "tiff": "tiff", "npy": "npy", "zarr": "zarr"}
"""The format for each suffix."""
_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")


def format_of(path: str) -> str | None:
    """By its suffix, which what lies inside a Zarr group lacks."""
    if any(os.path.isfile(Path(path, name)) for name in _ZARR_METADATA):
        return "zarr"
    return FORMATS.get(Path(path).suffix[1:].lower())


def is_image(path: str) -> bool:
    """An input that is not named as an array is tried as an image, whose format is found from its content."""
    return format_of(path) not in ("npy", "zarr")


def inputs_among(paths: Sequence[str]) -> list[str]:
    """Those in one of `FORMATS`. Any other pictures get a warning, since their results would be missed."""
    kinds = {path: mimetypes.guess_type(Path(path).name, strict=False)[0] or "" for path in paths}
    if others := [path for path, kind in kinds.items() if kind.startswith("image/") and not format_of(path)]:
        more = f", like {len(others) - 1} more" if others[1:] else ""
        warnings.warn(f"{others[0]} is passed over{more}: a folder's pictures must be PNG, JPEG or TIFF", stacklevel=1)
    return [*filter(format_of, paths)]


def read(path: str, element: Element | None) -> Values:
    """The array in a file. `element` is the type wanted, which settles only what a one-bit image becomes."""
    if not path:
        raise Error("a file's name is empty")
    try:
        if is_image(path):
            return images.decode(Path(path).read_bytes(), path, element)
        return _read_npy(path) if format_of(path) == "npy" else _read_zarr(path)
    except OSError as problem:
        way_out = f"to run on its files, give them all: {Path(path, '*.png')}" if Path(path).is_dir() else None
        raise Error(diagnostic(f"cannot read {path}: {problem.strerror or problem}", help=way_out)) from None
    except MemoryError:
        raise Error(f"cannot read {path}: its array does not fit in memory") from None


def _read_npy(path: str) -> Values:
    with open(path, "rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, SyntaxError, OverflowError, TokenError) as problem:
            raise Error(f"cannot read {path} as a .npy file of numbers: {str(problem).splitlines()[0]}") from None


def _read_zarr(path: str) -> Values:
    with _reading_zarr(path):
        return np.asarray(open_zarr(path)[...])


def open_zarr(path: str) -> Any:
    """By its absolute path, which holds in other processes too."""
    with _reading_zarr(path):
        if isinstance(node := zarr_module().open(Path(path).resolve(strict=True), mode="r"), zarr_module().Array):
            return node
        inside = min(node.keys(), default=None)
        way_out = inside and f"name an array inside it, such as {Path(path, inside)}"
        raise Error(diagnostic(f"cannot read {path}: it is a Zarr group, and not an array", help=way_out))


@contextlib.contextmanager
def _reading_zarr(path: str) -> Generator[None]:
    try:
        yield
    except Error:
        raise
    except OSError as problem:
        cause = f": {problem.strerror}" if problem.strerror else f" as a Zarr array: {str(problem).splitlines()[0]}"
        raise Error(f"cannot read {path}{cause}") from None
    except Exception as problem:  # each codec has exceptions of its own
        raise Error(f"cannot read {path} as a Zarr array: {str(problem).splitlines()[0]}") from None


def check_writable(path: str) -> None:
    """Refuses a destination that no array could be written to, before any work is done."""
    if not (format := format_of(path)):
        way_out = f"end its name with one of {', '.join(f'.{suffix}' for suffix in FORMATS)}"
        raise Error(diagnostic(f"cannot tell which format to write {path} in", help=way_out))
    if format == "zarr" and Path(path).is_dir() and any(Path(path).iterdir()):
        zarr = zarr_module()
        try:
            zarr.open_array(Path(path), mode="r")
        except (OSError, ValueError):
            cause = f"cannot write {path}: it would replace a folder that is not a Zarr array"
            raise Error(diagnostic(cause, help="remove it, or choose another name")) from None


def writer(array: Values, path: str, made_from: Sequence[str] = ()) -> Callable[[Path], object]:
    """A function that writes the array, in the format that `path` names, to wherever it is told.

    A picture gets the colour profile of the first picture among the files that it was made from.
    """
    format = FORMATS[Path(path).suffix[1:].lower()]

    def write(draft: Path) -> None:
        if format == "zarr":
            zarr_module().create_array(draft, data=array)
            return
        with draft.open("wb") as file:
            if format == "npy":
                np.save(file, array, allow_pickle=False)
            else:
                profiles = (images.profile_of(Path(each).read_bytes()) for each in made_from if _is_kept_image(each))
                file.write(images.encode(array, path, format, next(profiles, None)))

    return write


def _is_kept_image(path: str) -> bool:
    """A pipe can be read only once."""
    return is_image(path) and Path(path).is_file()


def zarr_module() -> Any:
    try:
        return importlib.import_module("zarr")
    except ImportError:
        way_out = "install Lamina's `zarr` extra: `pip install '.[zarr]'` in its source folder"
        raise Error(diagnostic("Zarr arrays need the `zarr` package", help=way_out)) from None
