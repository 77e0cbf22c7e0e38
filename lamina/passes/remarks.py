"""What a pass says about an op without failing. `lamina-opt` prints it, and an ordinary compile drops it."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.ir import Operation

Listener = Callable[[str, Operation, str], None]
"""Takes the severity, the op and the text. It is called at once, while the op is still where it was."""

_listener: ContextVar[Listener] = ContextVar("listener", default=lambda severity, op, text: None)


def remark(op: Operation, text: str) -> None:
    """Says what the pass did with the op, or why it left it alone."""
    _listener.get()("remark", op, text)


def warning(op: Operation, text: str) -> None:
    """Says that the op is probably not what its author meant."""
    _listener.get()("warning", op, text)


def note(op: Operation, text: str) -> None:
    """Points at another op that explains the last remark or warning."""
    _listener.get()("note", op, text)


@contextmanager
def heard_by(listener: Listener) -> Generator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
