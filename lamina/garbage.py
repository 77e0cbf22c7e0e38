"""Nearly all that a compile allocates lives until it ends, so looking for garbage meanwhile is wasted time."""

import atexit
import gc
from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Generator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def skip_last_collection() -> None:
    """For a command, which would otherwise spend a while on the IR's cycles before it exits."""
    atexit.register(gc.freeze)
