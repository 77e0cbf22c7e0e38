"""Reads HDF5 with h5py, whose every failure becomes one error, and never follows a file's links to another."""

import contextlib
import itertools
from collections.abc import Callable, Generator
from typing import IO, Any, cast

import numpy as np

from lamina.dialects.tensor.building import Unfit
from lamina.scalars import Values


@contextlib.contextmanager
def opened(source: str | IO[bytes], path: str) -> Generator["Group"]:
    with _guarded(path):
        file = _h5py().File(source, "r", locking=False) if isinstance(source, str) else _h5py().File(source, "r")
    with file:
        yield Group(file, path, "")


def _h5py() -> Any:
    import h5py  # pyright: ignore[reportMissingTypeStubs]

    return h5py


@contextlib.contextmanager
def _guarded(path: str) -> Generator[None]:
    try:
        yield
    except (OSError, LookupError, RuntimeError, TypeError, ValueError, OverflowError, MemoryError):
        raise Unfit(f"{path} is cut off or damaged, or is no HDF5 file") from None


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


class Group:
    def __init__(self, group: Any, path: str, key: str) -> None:
        self._group, self.path, self.key = group, path, key

    def members(self) -> list[str]:
        with _guarded(self.path):
            return [*map(_text, self._group)]

    def text(self, attribute: str) -> str | None:
        with _guarded(self.path):
            return _text(self._group.attrs[attribute]) if attribute in self._group.attrs else None

    def names(self, attribute: str) -> list[str] | None:
        """Keras splits a long list over `attribute0`, `attribute1` and so on."""
        with _guarded(self.path):
            known = self._group.attrs
            numbered = itertools.takewhile(known.__contains__, (f"{attribute}{k}" for k in itertools.count()))
            parts = [attribute] if attribute in known else [*numbered]
            return [_text(name) for part in parts for name in known[part]] if parts else None

    def group(self, key: str) -> "Group | None":
        found = self._find(key)
        return Group(found, self.path, f"{self.key}/{key}".lstrip("/")) if isinstance(found, _h5py().Group) else None

    def array(self, key: str) -> tuple[tuple[int, ...], Callable[[], Values]]:
        """Its shape, and what reads it."""
        found = self._find(key)
        with _guarded(self.path):
            is_here = isinstance(found, _h5py().Dataset) and not found.external and not found.is_virtual
            if not is_here or found.shape is None or (found.size and not found.id.get_storage_size()):
                raise Unfit(f"{self.path} holds no values for `{self.key}/{key}`")

        def read() -> Values:
            with _guarded(self.path):
                return np.asarray(found[()])

        return cast(tuple[int, ...], found.shape), read

    def _find(self, key: str) -> Any:
        h5py, found = _h5py(), self._group
        with _guarded(self.path):
            for step in filter(None, key.split("/")):
                if not isinstance(found, h5py.Group) or not isinstance(found.get(step, getlink=True), h5py.HardLink):
                    return None
                found = found[step]
        return found
