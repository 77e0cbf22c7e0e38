"""Writes several files all together or not at all."""

import contextlib
import itertools
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Generator
from pathlib import Path

from lamina.errors import Error

Writer = Callable[[str, Callable[[Path], object]], None]
"""Takes an output's path, and a function that writes its content at another path. Any thread may call it."""


@contextlib.contextmanager
def staged_outputs() -> Generator[Writer]:
    """Drafts lie in a hidden folder on their destination's file system, and take their places if the block succeeds."""
    drafts: list[tuple[str, Path, Path]] = []
    folders, numbers, lock = dict[Path, Path](), itertools.count(), threading.Lock()
    with contextlib.ExitStack() as cleanup:

        def write(path: str, write_to: Callable[[Path], object]) -> None:
            with _reporting(path):
                destination = Path(os.path.realpath(path))
                near = next(parent for parent in destination.parents if parent.exists())
                with lock:
                    if near not in folders:
                        folder = tempfile.TemporaryDirectory(prefix=".lamina-", dir=near)
                        folders[near] = Path(cleanup.enter_context(folder))
                    draft = folders[near] / str(next(numbers)) / destination.name
                draft.parent.mkdir()
                write_to(draft)
                if destination.exists():
                    _check_replaceable(path, destination, draft)
                    shutil.copymode(destination, draft)
                drafts.append((path, draft, destination))

        yield write
        for path, draft, destination in drafts:
            with _reporting(path):
                destination.parent.mkdir(parents=True, exist_ok=True)
                if destination.is_dir():
                    destination.rename(draft.parent.with_suffix(".old"))
                draft.replace(destination)


def _check_replaceable(path: str, destination: Path, draft: Path) -> None:
    if not (destination.is_dir() if draft.is_dir() else destination.is_file()):
        raise Error(f"cannot write {path}: it exists, and is not a {'folder' if draft.is_dir() else 'regular file'}")
    if not os.access(destination, os.W_OK):
        raise Error(f"cannot write {path}: it is read-only")


@contextlib.contextmanager
def _reporting(path: str) -> Generator[None]:
    try:
        yield
    except OSError as problem:
        raise Error(f"cannot write {path}: {problem.strerror or problem}") from None
