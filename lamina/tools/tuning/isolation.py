"""Runs each piece of work in a process of its own, which can be stopped in the middle of a compile or of a call."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager
from enum import Enum
from multiprocessing.connection import Connection, wait
from typing import TypeVar

T = TypeVar("T")
Stop = Enum("Stop", ["late", "died"])

_POLL_SECONDS = 0.2


def run_apart(works: Sequence[Callable[[], T]], deadline: float, waiting: Callable[[], None]) -> list[T | Stop]:
    """What each gives, when they all run at once. `waiting` is called a few times a second."""
    results: list[T | Stop] = [Stop.late] * len(works)
    with ExitStack() as children:
        running = {children.enter_context(_started(work)): number for number, work in enumerate(works)}
        while running and (left := deadline - time.perf_counter()) > 0:
            waiting()
            ready = wait(running, min(left, _POLL_SECONDS))
            for receiver in [receiver for receiver in running if receiver in ready]:
                number = running.pop(receiver)
                try:
                    results[number] = receiver.recv()
                except (EOFError, OSError):
                    results[number] = Stop.died
    return results


@contextmanager
def noting_interrupts() -> Generator[list[int]]:
    """Ctrl-C only adds to the list, here and in children: Python drops an exception that it raises during a fork."""
    noted: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: noted.append(number))
    try:
        yield noted
    finally:
        signal.signal(signal.SIGINT, usual)


@contextmanager
def _started(work: Callable[[], object]) -> Generator[Connection]:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send, args=(work, sender), daemon=True)
    with receiver:
        with sender:
            child.start()
        try:
            yield receiver
        finally:
            child.kill()
            child.join()


def _send(work: Callable[[], object], sender: Connection) -> None:
    if not os.environ.get("LAMINA_TRACEBACK"):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    sender.send(work())
