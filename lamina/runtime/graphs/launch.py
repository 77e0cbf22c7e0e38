"""A running stream, into which frames are pushed and from which results are popped."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator
from concurrent import futures
from types import TracebackType
from typing import Any, Self

from lamina.errors import Error, diagnostic
from lamina.runtime.graphs.frames import Arguments, Frame, copied
from lamina.runtime.graphs.steering import Steering, writes_arguments

MAX_IN_FLIGHT = 256


def limit(in_flight: object) -> int:
    if not isinstance(in_flight, int) or not 1 <= in_flight <= MAX_IN_FLIGHT:
        raise Error(f"`in_flight` must be an integer from 1 to {MAX_IN_FLIGHT}, found {in_flight!r}")
    return in_flight


class Flight:
    """The frames that have begun and not ended, in order. Each has a thread, which takes it from lane to lane."""

    def __init__(self, steering: Steering, limit: int) -> None:
        self.frames = deque[tuple[Frame, futures.Future[None]]]()
        self._steering, self._threads = steering, futures.ThreadPoolExecutor(limit, "lamina-stream")

    def started(self, given: Arguments, is_lent: bool = False) -> tuple[Frame, futures.Future[None]]:
        """When this returns, arrays that are not lent may be reused: they have been copied, or the frame has run."""
        frame = self._steering.begin(given)
        if own := None if writes_arguments(frame) else given if is_lent else copied(given, self._steering.fixed):
            frame.positional, frame.named = own
        running = self._threads.submit(self._steering.run, frame)
        if not own:
            with contextlib.suppress(futures.CancelledError):
                running.exception()
        return frame, running

    def first_result(self) -> Any:
        frame, running = self.frames[0]
        running.result()
        self.frames.popleft()
        return self._steering.end(frame)

    def wait(self) -> None:
        self._threads.shutdown()

    def stop(self, waits: bool = True) -> None:
        """Each frame ends when the part that it is in does."""
        self._steering.lanes.is_closed = True
        self.frames.clear()
        self._threads.shutdown(waits, cancel_futures=True)


class Launch:
    """What `Program.launch` gives. Leaving its `with` block closes it, and iterating pops until the last result."""

    def __init__(self, steering: Steering, limit: int, is_blocking: bool) -> None:
        self._steering, self._limit, self._is_blocking = steering, limit, is_blocking
        self._flight, self._has_ended, self._is_closed = Flight(steering, limit), False, False
        self._changed, self._pushing, self._popping = threading.Condition(), threading.Lock(), threading.Lock()

    def __len__(self) -> int:
        """The frames that have been pushed and not popped."""
        return len(self._flight.frames)

    def push(self, /, *positional: Any, **named: Any) -> None:
        """Starts a frame with these arguments, whose arrays may be reused at once. Any error waits for its `pop`."""
        self._push(positional, named, is_lent=False)

    def lend(self, /, *positional: Any, **named: Any) -> None:
        """As `push`, but with no copy, so the arrays must not change until the frame has been popped."""
        self._push(positional, named, is_lent=True)

    def _push(self, positional: tuple[Any, ...], named: dict[str, Any], is_lent: bool) -> None:
        with self._pushing:
            with self._changed:
                self._changed.wait_for(lambda: len(self) < self._limit or self._has_ended or not self._is_blocking)
                if self._has_ended:
                    raise Error("cannot push a frame after `wait` or `close`")
                if len(self) >= self._limit:
                    way_out = "pop one first; or, if another thread pops, launch with `blocking=True`"
                    raise Error(diagnostic(f"the stream is full, with {len(self)} in flight", help=way_out))
            try:
                started = self._flight.started((positional, {**self._steering.fixed, **named}), is_lent)
            except RuntimeError:
                if not self._has_ended:
                    raise
                raise Error("cannot push a frame after `wait` or `close`") from None
            with self._changed:
                if not self._is_closed:
                    self._flight.frames.append(started)
                self._changed.notify_all()

    def pop(self) -> Any:
        """Waits for the oldest frame, and gives its result or raises its error. Later frames go on either way."""
        if not (results := self._popped()):
            way_out = None if self._has_ended else "push one first; or, if another thread does, use `blocking=True`"
            raise Error(diagnostic("the stream has no frame to pop", help=way_out))
        return results[0]

    def __iter__(self) -> Iterator[Any]:
        while results := self._popped():
            yield results.pop()

    def _popped(self) -> list[Any]:
        with self._popping:
            with self._changed:
                self._changed.wait_for(lambda: len(self) or self._has_ended or not self._is_blocking)
                if not len(self):
                    return []
                frame, running = self._flight.frames[0]
            try:
                running.exception()
            except futures.CancelledError:
                return []
            with self._changed:
                if self._is_closed:
                    return []
                self._flight.frames.popleft()
                self._changed.notify_all()
            return [self._steering.end(frame)]

    def wait(self) -> None:
        """Ends the input, and waits until every frame has run. Their results can still be popped."""
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()
        self._flight.wait()

    def close(self) -> None:
        """Drops the frames that are left, ends the threads and writes any timeline."""
        self._close(None)

    def _close(self, raised: BaseException | None) -> None:
        with self._changed:
            was_closed, self._has_ended, self._is_closed = self._is_closed, True, True
            self._changed.notify_all()
        if not was_closed:
            self._flight.stop(waits=not isinstance(raised, KeyboardInterrupt))
            if self._steering.timeline and not raised:
                self._steering.timeline.write()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: TracebackType | None) -> None:
        self._close(raised)
