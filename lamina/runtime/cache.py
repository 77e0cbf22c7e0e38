"""The compile cache: a folder of checksummed files. Whatever goes wrong with it only costs a compile."""

import contextlib
import functools
import hashlib
import importlib.util
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from lamina.runtime import memory
from lamina.scalars import Values

MAX_BYTES = 4 << 30
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.lamina(\.[0-9a-f]{16})?")  # an entry, or one being written
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_DEPENDENCIES = ("xdsl", "llvmlite", "lark", "numpy")
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU implementer", "CPU part", "isa")


def folder() -> Path:
    if chosen := os.environ.get("LAMINA_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "lamina")


class FileDigest(str):
    """What stands for the content of a file that is not text."""

    PREFIX = "file:"


def of_file(path: str) -> FileDigest:
    """It raises `OSError` if the file cannot be read."""
    with open(path, "rb") as file:
        return FileDigest(FileDigest.PREFIX + hashlib.file_digest(file, "sha256").hexdigest())


def digest(text: str) -> str:
    return text if isinstance(text, FileDigest) else hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def key_for(*parts: object) -> str:
    """The key of what this compiler makes of `parts` on this kind of processor."""
    return digest(repr((_compiler(), _processor(), parts)))


def read(key: str) -> list[Values] | None:
    """The entry's parts, unless it is missing or damaged."""
    path = folder() / f"{key}.lamina"
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        checksum, sizes = file.read(_CHECKSUM_BYTES), [int(size) for size in file.readline().split()]
        if min(sizes) >= 0 and file.tell() + sum(sizes) == os.fstat(file.fileno()).st_size:
            parts = memory.packed(sizes)
            if all(file.readinto(part.data) == part.size for part in parts) and checksum == _checksum(key, parts):
                with contextlib.suppress(OSError):
                    os.utime(path)  # marks it as recently used
                return parts
    return None


def write(key: str, parts: Sequence[Values]) -> None:
    """Stores arrays of bytes, all or none, then makes room."""
    path = folder() / f"{key}.lamina"
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with open(draft, "wb") as file:
                file.write(_checksum(key, parts) + " ".join(str(part.size) for part in parts).encode() + b"\n")
                file.writelines(part.data for part in parts)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _evict(path.parent)


def _checksum(key: str, parts: Sequence[Values]) -> bytes:
    checksum = hashlib.sha256(f"{key}{[part.size for part in parts]}".encode())
    for part in parts:
        checksum.update(part.data)
    return checksum.digest()


def _evict(folder: Path) -> None:
    """Deletes the least recently used entries beyond the size cap, and never another's file."""
    files = [(file.stat(), file.path) for file in os.scandir(folder) if _OWN_FILE.fullmatch(file.name)]
    total = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        total += status.st_size
        if total > MAX_BYTES:
            os.unlink(path)


@functools.cache
def _compiler() -> str:
    """A digest of Lamina's own code and of which installation of each dependency it uses, none of them imported."""
    code = hashlib.sha256()
    for parent, folders, files in os.walk(Path(__file__).parent.parent):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(files):
            with open(os.path.join(parent, name), "rb", buffering=0) as file:
                code.update(name.encode() + file.readall())
    for name in _DEPENDENCIES:
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            code.update(repr((spec.origin, os.stat(spec.origin).st_mtime_ns)).encode())
    return code.hexdigest()


@functools.cache
def _processor() -> list[str]:
    """The model and features of the first processor. Asking LLVM would double the time of a cached load."""
    with open("/proc/cpuinfo") as lines:
        return [line for line in itertools.takewhile(str.strip, lines) if line.startswith(_CPU_FIELDS)]
