"""Reads local Zarr arrays through memory maps, so that a halo costs only the pages that it lies on."""

import asyncio
import dataclasses
import mmap
from pathlib import Path
from typing import Any

import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.storage import LocalStore

from lamina.chunks.stores import View


class MappedStore(LocalStore):
    """Zarr replaces a chunk's file and never rewrites it, so a map of one stays valid."""

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if prototype and not byte_range and (content := await asyncio.to_thread(_content, self.root / key)):
            return prototype.buffer.from_bytes(memoryview(content))
        return await super().get(key, prototype, byte_range)


def _content(path: Path) -> mmap.mmap | None:
    if not (path.is_file() and path.stat().st_size):
        return None
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    content.madvise(mmap.MADV_WILLNEED)  # so that a disk has several files to read at once
    return content


def mapped(stored: Any) -> Any:
    """The same Zarr array or view."""
    if isinstance(stored, View):
        return dataclasses.replace(stored, array=mapped(stored.array))
    if type(stored.store) is not LocalStore:
        return stored
    store, version = MappedStore(stored.store.root, read_only=True), stored.metadata.zarr_format
    return zarr.open_array(store, path=stored.path, mode="r", zarr_format=version)  # pyright: ignore[reportUnknownMemberType]
