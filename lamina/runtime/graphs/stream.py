"""Streams frames through a program: overlapped where that is measured to be faster, and otherwise one by one.

Overlap costs a copy of each frame, a change of threads and room in the caches. It gains nothing on a tiny frame, or
where every core is busy already. So a stream times a few frames in turn, tries overlap if that looks promising, goes on
in the faster way, and looks again now and then.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from lamina.errors import Error
from lamina.runtime.graphs.frames import Frame, arguments_in, at_frame
from lamina.runtime.graphs.launch import Flight
from lamina.runtime.graphs.steering import Steering, writes_arguments
from lamina.runtime.kernel import Kernel
from lamina.runtime.processors import default_threads

_SAMPLE_FRAMES, _SAMPLE_SECONDS = 2, 0.01  # the first to time its lanes, the second to see how busy the cores are
_TRIAL_FRAMES = 10
_STRETCH_FRAMES, _STRETCH_SECONDS = 512, 0.2  # a choice holds for at least both
_HANDOVER_SECONDS, _COPIED_BYTES_A_SECOND = 100e-6, 10e9
_WORTHWHILE = 0.9  # of the time that a frame takes in turn

Results = Generator[Any, None, float]
"""It returns the seconds from one frame to the next."""


def results(steering: Steering, frames: Iterator[Any], limit: int, overlap: bool | None) -> Generator[Any]:
    stream, is_interrupted = _Stream(steering, frames, limit), False
    try:
        if overlap is not None:
            yield from stream.overlapped(None, limit) if overlap else stream.in_turn(None)
        while not stream.has_ended:
            alone = yield from stream.sampled(_SAMPLE_FRAMES)
            stretch, together = max(_STRETCH_FRAMES, int(_STRETCH_SECONDS / alone)), math.inf
            window = min(limit, max(math.ceil(min(alone / stream.slowest_step, limit)), 2))
            if window > 1 and stream.slowest_step + stream.handover < _WORTHWHILE * alone:
                before = time.process_time(), time.perf_counter()
                alone = min(alone, (yield from stream.in_turn(int(_SAMPLE_SECONDS / alone) + 1)))
                busy_cores = (time.process_time() - before[0]) / (time.perf_counter() - before[1])
                if busy_cores * alone / default_threads() + stream.handover < _WORTHWHILE * alone:
                    together = yield from stream.overlapped(_TRIAL_FRAMES, window)
            yield from stream.overlapped(stretch, window) if together < _WORTHWHILE * alone else stream.in_turn(stretch)
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        stream.flight.stop(waits=not is_interrupted)
        if steering.timeline:
            steering.timeline.write()


class _Stream:
    """The source is read in the caller's thread. Each way of running takes so many frames, or all that are left."""

    def __init__(self, steering: Steering, frames: Iterator[Any], limit: int) -> None:
        self._steering, self._frames, self.flight = steering, frames, Flight(steering, limit)
        self.has_ended, self._period = False, math.inf
        self.slowest_step = math.inf  # in the last sample: a lane, or the caller's own work
        self.handover = math.inf  # the seconds that overlap would add to that frame

    @contextlib.contextmanager
    def _taking(self, count: int | None) -> Generator[Iterator[Any]]:
        first, start = self._steering.count, time.perf_counter()
        yield itertools.islice(self._frames, 0 if self.has_ended else count)
        taken = self._steering.count - first
        self.has_ended = count is None or taken < count
        self._period = (time.perf_counter() - start) / taken if taken else math.inf

    def sampled(self, count: int | None) -> Results:
        """Runs each frame in this thread, and times its lanes. The period is the shortest, as the first may be cold."""
        steering, least, before = self._steering, 1e9, time.perf_counter()
        with self._taking(count) as frames:
            for each in frames:
                steering.run(frame := steering.begin(arguments_in(each, steering.fixed)))
                size = _bytes_of(frame, steering)
                yield steering.end(frame)
                period, before = (now := time.perf_counter()) - before, now
                if period < least:
                    least, lanes = period, frame.seconds.values()
                    self.slowest_step = max(period - sum(lanes), 1e-9, *lanes)
                    self.handover = _HANDOVER_SECONDS + size / _COPIED_BYTES_A_SECOND
        return least

    def in_turn(self, count: int | None) -> Results:
        """With less work than a loop of calls would do."""
        if (steering := self._steering).is_watching:
            yield from self.sampled(count)
            return self._period
        program, number, kernel, call = steering.program, steering.count, None, self._call
        with self._taking(count) as frames:
            try:
                for each in frames:
                    try:
                        if kernel is not program.only:
                            kernel, call = program.only, self._caller(each)
                        yield call(each)
                    except Error as failure:
                        at_frame(failure, number)
                        raise
                    number += 1
            finally:
                steering.count = number
        return self._period

    def _call(self, each: Any) -> Any:
        positional, named = arguments_in(each, self._steering.fixed)
        return self._steering.program.settled_for(positional, named, is_streamed=True).call(positional, named, None)

    def _caller(self, first: Any) -> Callable[[Any], Any]:
        if type(kernel := self._steering.program.only) is Kernel and type(first) is np.ndarray:
            return kernel.call_for_frames_like(first, self._steering.fixed, self._call)
        return self._call

    def overlapped(self, count: int | None, window: int) -> Results:
        """The source is never more than `window` frames ahead."""
        flight, fixed = self.flight, self._steering.fixed
        with self._taking(count) as frames:
            while True:
                try:
                    each = next(frames)
                except StopIteration:
                    break
                except Exception:  # the source's own, which comes after the results of its earlier frames
                    yield from self._drained()
                    raise
                flight.frames.append(flight.started(arguments_in(each, fixed)))
                while flight.frames and (len(flight.frames) >= window or flight.frames[0][1].done()):
                    yield flight.first_result()
            yield from self._drained()
        return self._period

    def _drained(self) -> Generator[Any]:
        while self.flight.frames:
            yield self.flight.first_result()


def _bytes_of(frame: Frame, steering: Steering) -> float:
    """Those of its own arguments and its result; or infinity, if it cannot overlap another."""
    own = (*frame.positional, *(value for name, value in frame.named.items() if name not in steering.fixed))
    return math.inf if writes_arguments(frame) else sum(getattr(each, "nbytes", 0) for each in (*own, frame.result))
