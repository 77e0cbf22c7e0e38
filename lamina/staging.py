"""Writes several files all together or not at all."""

import contextlib
import itertools
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Generator
from pathlib import Path
from typing import NamedTuple, NoReturn

from lamina.errors import Error

Writer = Callable[[str, Callable[[Path], object]], None]
"""Takes an output's path, and a function that writes its content at another path. Any thread may call it."""


class _Draft(NamedTuple):
    path: str  # as the user gave it
    file: Path
    destination: Path


class _Terminated(KeyboardInterrupt):
    pass


@contextlib.contextmanager
def staged_outputs() -> Generator[Writer]:
    """Drafts lie in a hidden folder on their destination's file system, and take their places if the block succeeds."""
    drafts: list[_Draft] = []
    folders, numbers, lock = dict[Path, Path](), itertools.count(), threading.Lock()
    with _unwinding_if_terminated(), contextlib.ExitStack() as cleanup:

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
                drafts.append(_Draft(path, draft, destination))

        yield write
        for path, _, destination in drafts:  # first, since a full disk can refuse a folder
            with _reporting(path):
                destination.parent.mkdir(parents=True, exist_ok=True)
        try:
            _put_in_place(drafts)
        except KeyboardInterrupt:  # too late, since old files may have gone
            _put_in_place([draft for draft in drafts if draft.file.exists()])
            raise


def _put_in_place(drafts: list[_Draft]) -> None:
    for path, file, destination in drafts:
        with _reporting(path):
            if destination.is_dir():
                destination.rename(file.parent.with_suffix(".old"))
            file.replace(destination)


@contextlib.contextmanager
def _unwinding_if_terminated() -> Generator[None]:
    """SIGTERM still ends the process, but only once the drafts are gone. A handler of the caller's own stays."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def unwind(*_: object) -> NoReturn:
        raise _Terminated

    try:
        signal.signal(signal.SIGTERM, unwind)
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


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
