"""How a command ends: with one diagnostic on standard error if anything went wrong, and never a traceback."""

import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from lamina.errors import Error, diagnostic


def _show_warning(message: Warning | str, *_: Any) -> None:
    print(f"warning: {' '.join(str(message).split())}", file=sys.stderr)


def _end_by(number: signal.Signals) -> int:
    """Dies of the signal, as a shell expects, without waiting for machine code that is still running."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    return 128 + number


def show_cause(error: Exception) -> None:
    """With `LAMINA_TRACEBACK` set, prints the traceback of the fault in a pass or a plugin that an error reports."""
    if error.__cause__ and os.environ.get("LAMINA_TRACEBACK"):
        traceback.print_exception(error.__cause__)


def exit_status(command: Callable[[], int | None]) -> int:
    """Runs the command, which may give a status, and reports any warnings and any failure."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = command()
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        return _end_by(signal.SIGPIPE)
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr, flush=True)
        return _end_by(signal.SIGINT)
    except (Error, OSError) as problem:
        show_cause(problem)
        message = str(problem)
    except MemoryError:
        message = "out of memory"
    except Exception as fault:
        if os.environ.get("LAMINA_TRACEBACK"):
            raise
        summary = str(fault).partition("\n")[0]
        way_out = "please report it, with what LAMINA_TRACEBACK=1 shows"
        message = diagnostic(f"a fault in Lamina: {type(fault).__name__}: {summary}", help=way_out)
        if summary == "can't start new thread":  # Python has no exception of its own for this
            message = "cannot start a thread: the process is out of memory, or may have no more threads"
    print(f"error: {message}", file=sys.stderr)
    return 1
