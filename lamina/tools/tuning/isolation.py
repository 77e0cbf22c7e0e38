"""Runs work in a process of its own, which can be stopped in the middle of a compile or of a call."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from enum import Enum
from multiprocessing.connection import Connection
from typing import TypeVar

T = TypeVar("T")
Stop = Enum("Stop", ["late", "died"])

_POLL_SECONDS = 0.2


def run_apart(work: Callable[[], T], deadline: float, waiting: Callable[[], None]) -> T | Stop:
    """What the work gives. `waiting` is called a few times a second."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send, args=(work, sender), daemon=True)
    with receiver:
        with sender:
            child.start()
        try:
            while (left := deadline - time.perf_counter()) > 0:
                waiting()
                if receiver.poll(min(left, _POLL_SECONDS)):
                    return receiver.recv()
        except EOFError:
            return Stop.died
        finally:
            child.kill()
            child.join()
    return Stop.late


def _send(work: Callable[[], object], sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    if not os.environ.get("LAMINA_TRACEBACK"):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    sender.send(work())
