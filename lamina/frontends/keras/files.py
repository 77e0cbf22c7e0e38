"""Opens the files that hold models and weights. Each failure is an `Unfit` that names the file."""

import contextlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Generator
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from lamina.dialects.tensor.building import Unfit
from lamina.frontends.keras import hdf5, weights
from lamina.frontends.keras.building import LATEST, Version, Weights
from lamina.frontends.keras.graph import Model
from lamina.frontends.keras.weights import Stored
from lamina.scalars import Values

_MAX_DESCRIPTION_BYTES = 2**27
_MAX_WEIGHTS_BYTES = 2**33
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, MemoryError)


class Saved(NamedTuple):
    """A file of Keras's. One that holds only weights has no description."""

    description: Any
    version: Version
    arrays: hdf5.Group


@contextlib.contextmanager
def saved(path: str) -> Generator[Saved]:
    """The content decides the format, since early versions wrote HDF5 under any name."""
    with open(path, "rb") as file:
        is_archive = file.read(2) == b"PK"
    if not is_archive:
        with hdf5.opened(path, path) as arrays:
            text = arrays.text("model_config")
            yield Saved(text and _json(text, path), _version(arrays.text("keras_version")), arrays)
        return
    with _guarded(path), zipfile.ZipFile(path) as archive:
        read = partial(_member, archive, path)
        description, metadata = (
            _json(read(name, _MAX_DESCRIPTION_BYTES), path) for name in ("config.json", "metadata.json")
        )
        content = io.BytesIO(read("model.weights.h5", _MAX_WEIGHTS_BYTES))
    with hdf5.opened(content, path) as arrays:
        version = cast(dict[str, Any], metadata).get("keras_version") if isinstance(metadata, dict) else None
        yield Saved(description, _version(version), arrays)


@contextlib.contextmanager
def weights_in(path: str, model: Model) -> Generator[Weights]:
    suffix = path.lower().rpartition(".")[2]
    if suffix in ("h5", "hdf5", "keras"):
        with saved(path) as file:
            yield weights.in_hdf5(model, file.arrays, file.version)
    elif suffix in ("npz", "safetensors"):
        with (_npz if suffix == "npz" else _safetensors)(path) as arrays:
            yield weights.by_name(model, arrays, path)
    else:
        raise Unfit(f"cannot take weights from {path}: its name must end in `.weights.h5`, `.npz` or `.safetensors`")


@contextlib.contextmanager
def _guarded(path: str, faults: tuple[type[Exception], ...] = _ZIP_FAULTS) -> Generator[None]:
    try:
        yield
    except faults:
        raise Unfit(f"{path} is cut off or damaged") from None


def _member(archive: zipfile.ZipFile, path: str, name: str, limit: int) -> bytes:
    if name not in archive.namelist():
        raise Unfit(f"{path} is not a whole Keras model: it has no `{name}`")
    if archive.getinfo(name).file_size > limit:
        raise Unfit(f"`{name}` in {path} is larger than {limit:,} bytes")
    return archive.read(name)


def _json(text: str | bytes, path: str) -> Any:
    with _guarded(path, (ValueError, RecursionError)):
        return json.loads(text)


def _version(text: Any) -> Version:
    return tuple(map(int, re.findall(r"\d{1,4}", str(text))[:2])) or LATEST


@contextlib.contextmanager
def _npz(path: str) -> Generator[dict[str, Stored]]:
    def read(name: str) -> Values:
        with _guarded(path), archive.open(name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def stored(name: str) -> Stored:
        key, format = name.removesuffix(".npy"), np.lib.format
        with _guarded(path), archive.open(name) as member:
            is_first = format.read_magic(member) == (1, 0)
            shape, _, dtype = (format.read_array_header_1_0 if is_first else format.read_array_header_2_0)(member)
        # A pickle is left unread. What stands for it is refused for its type.
        return Stored(key, shape, partial(np.empty, 0, dtype) if dtype.hasobject else partial(read, name))

    with _guarded(path):
        archive = zipfile.ZipFile(path)
    with archive:
        yield {each.key: each for each in (stored(name) for name in archive.namelist() if name.endswith(".npy"))}


@contextlib.contextmanager
def _safetensors(path: str) -> Generator[dict[str, Stored]]:
    import safetensors

    library: Any = safetensors

    def read(key: str) -> Values:
        if (type := file.get_slice(key).get_dtype()) not in ("F16", "F32", "F64"):
            raise Unfit(f"`{key}` in {path} must be F16, F32 or F64, found {type}")
        return file.get_tensor(key)

    with _guarded(path, (library.SafetensorError, OSError)):
        file = library.safe_open(path, "numpy")
    with file:
        keys = file.keys()
        yield {key: Stored(key, tuple(file.get_slice(key).get_shape()), partial(read, key)) for key in keys}
