"""One frame's call: how it takes its turn on each lane, and what is recorded of it."""

import contextlib
import functools
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from lamina.errors import DeviceError, Error
from lamina.runtime import arguments
from lamina.runtime.graphs.mappings import device_of

T = TypeVar("T")
Arguments = tuple[Sequence[Any], Mapping[str, Any]]


class Span(NamedTuple):
    lane: str
    name: str
    start: float
    end: float
    is_copy: bool


class Abandoned(BaseException):
    """Ends a frame whose result is no longer wanted."""


class Lanes:
    """Gives each lane to one frame at a time."""

    def __init__(self) -> None:
        self.is_closed, self._locks = False, dict[str, threading.Lock]()

    def lock(self, lane: str) -> threading.Lock:
        return self._locks.setdefault(lane, threading.Lock())


class Frame:
    """Once it has run, it has a `result` or a `failure`. `sizes` has the bytes of each array between its parts."""

    def __init__(self, number: int, positional: Sequence[Any], named: Mapping[str, Any], lanes: Lanes | None = None):
        self.number, self.positional, self.named, self.lanes = number, positional, named, lanes or Lanes()
        self.kernel: Any = None
        self.result: Any = None
        self.failure: Exception | None = None
        self.spans: list[Span] = []
        self.sizes: dict[int, int] = {}

    def run(self, call: Callable[[Sequence[Any], Mapping[str, Any], None], Any]) -> None:
        self.failure, self.spans, running.frame = None, [], self
        try:
            self.result = call(self.positional, self.named, None)
        except Exception as failure:
            self.failure = failure
        finally:
            running.frame = None

    def outcome(self) -> Any:
        result, failure, self.result, self.failure = self.result, self.failure, None, None
        if failure:
            raise at_frame(failure, self.number)
        return result

    @property
    def seconds(self) -> dict[str, float]:
        """For which it had each lane."""
        totals = defaultdict[str, float](float)
        for span in self.spans:
            totals[span.lane] += span.end - span.start
        return dict(totals)


class _Running(threading.local):
    frame: Frame | None = None


running = _Running()
_simulated: dict[str, tuple[float, bool]] = {}


def at_frame(failure: Exception, number: int) -> Exception:
    failure.add_note(f"in frame {number} of the stream, counting from 0")
    return failure


def run_on(lane: str, name: str, work: Callable[[], T], is_copy: bool = False) -> T:
    """In a stream the work waits for the lane, and is timed."""
    if _simulated:
        work = functools.partial(_hindered, device_of(lane), work)
    if not (frame := running.frame):
        return work()
    with frame.lanes.lock(lane):
        if frame.lanes.is_closed:
            raise Abandoned
        start = time.perf_counter()
        try:
            return work()
        finally:
            frame.spans.append(Span(lane, name, start, time.perf_counter(), is_copy))


@contextlib.contextmanager
def hindering(device: str, slowdown: float, fails: bool) -> Generator[None]:
    if not (isinstance(cast(object, slowdown), int | float) and 1 <= slowdown <= 1e6):
        raise Error(f"`slowdown` must be a number from 1 to a million, found {slowdown!r}")
    outer, _simulated[device] = _simulated.get(device), (slowdown, fails)
    try:
        yield
    finally:
        _simulated.pop(device, None)
        _simulated.update({device: outer} if outer else {})


def _hindered(device: str, work: Callable[[], T]) -> T:
    slowdown, fails = _simulated.get(device, (1.0, False))
    if fails:
        raise DeviceError(f"{device} failed, as was simulated")
    start = time.perf_counter()
    result = work()
    if slowdown > 1:
        time.sleep((slowdown - 1) * (time.perf_counter() - start))
    return result


def arguments_in(frame: Any, fixed: Mapping[str, Any]) -> Arguments:
    """A tuple holds arguments by position, and a mapping by name; anything else is the first argument."""
    if isinstance(frame, tuple):
        return cast(tuple[Any, ...], frame), fixed
    if isinstance(frame, Mapping):
        return (), {**fixed, **cast(Mapping[str, Any], frame)}
    return (frame,), fixed


def copied(given: Arguments, fixed: Mapping[str, Any]) -> Arguments | None:
    """Arguments that the caller cannot change, but for the fixed ones; or None, if one is not in the host's memory."""
    positional, named = given
    try:
        own = {name: value if value is fixed.get(name) else _copy(value) for name, value in named.items()}
        return [*map(_copy, positional)], own
    except Error:
        return None


def _copy(value: Any) -> Any:
    return cast(Any, value) if isinstance(value, int | float | np.generic) else arguments.as_array("", value).copy()
