"""Streams frames through a program: overlapped where that is measured to be faster, and otherwise one by one.

Overlap costs a copy of each frame and a change of threads. It gains nothing on a tiny frame, or where one node keeps
every core busy. So a stream times a few frames each way, goes on in the faster, and looks again now and then.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from lamina.errors import Error
from lamina.runtime.graphs.frames import arguments_in, at_frame
from lamina.runtime.graphs.launch import Flight
from lamina.runtime.graphs.steering import Steering, writes_arguments

_SAMPLE_FRAMES = 2
_TRIAL_FRAMES = 12  # more than there are in flight
_STRETCH_FRAMES, _STRETCH_SECONDS = 512, 0.2  # a choice holds for at least both
_HANDOVER_SECONDS = 100e-6
_WORTHWHILE = 0.9  # of the time that a frame takes alone

Results = Generator[Any, None, float]
"""It returns the seconds from one frame to the next."""


def results(steering: Steering, frames: Iterator[Any], limit: int, overlap: bool | None) -> Generator[Any]:
    stream, is_interrupted = _Stream(steering, frames, limit), False
    try:
        if overlap is not None:
            yield from (stream.overlapped if overlap else stream.in_turn)(None)
        while not stream.has_ended:
            alone = yield from stream.sampled(_SAMPLE_FRAMES)
            stretch, together = max(_STRETCH_FRAMES, int(_STRETCH_SECONDS / alone)), math.inf
            if limit > 1 and stream.slowest_step + _HANDOVER_SECONDS < _WORTHWHILE * alone:
                together = yield from stream.overlapped(limit + _TRIAL_FRAMES)
                alone = min(alone, (yield from stream.sampled(_SAMPLE_FRAMES)))
            yield from (stream.overlapped if together < _WORTHWHILE * alone else stream.in_turn)(stretch)
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        stream.flight.stop(waits=not is_interrupted)
        if steering.timeline:
            steering.timeline.write()


class _Stream:
    """The source is read in the caller's thread, and never more than `limit` frames ahead."""

    def __init__(self, steering: Steering, frames: Iterator[Any], limit: int) -> None:
        self._steering, self._frames, self._limit, self.flight = steering, frames, limit, Flight(steering, limit)
        self.has_ended = False
        self.slowest_step = math.inf  # of the last sample: a lane, or the caller's own work

    @contextlib.contextmanager
    def _taking(self, count: int | None) -> Generator[Iterator[Any]]:
        first = self._steering.count
        yield itertools.islice(self._frames, 0 if self.has_ended else count)
        self.has_ended = count is None or self._steering.count - first < count

    def sampled(self, count: int | None) -> Results:
        """Runs each frame in this thread, and times its lanes."""
        steering, least, before = self._steering, math.inf, time.perf_counter()
        with self._taking(count) as frames:
            for each in frames:
                steering.run(frame := steering.begin(arguments_in(each, steering.fixed)))
                yield steering.end(frame)
                period, before = (now := time.perf_counter()) - before, now
                if period < least:
                    least, lanes = period, frame.seconds.values()
                    self.slowest_step = math.inf if writes_arguments(frame) else max(period - sum(lanes), 0, *lanes)
        return least

    def in_turn(self, count: int | None) -> Results:
        """With no more work than a loop of calls would do."""
        steering = self._steering
        if steering.is_watching:
            return (yield from self.sampled(count))
        program, fixed, number, array = steering.program, steering.fixed, steering.count, np.ndarray
        with self._taking(count) as frames:
            for each in frames:
                positional, named = ((each,), fixed) if type(each) is array else arguments_in(each, fixed)
                try:
                    kernel = program.only or program.settled_for(positional, named, is_streamed=True)
                    yield kernel.call(positional, named, None)
                except Error as failure:
                    at_frame(failure, number)
                    raise
                number += 1
            steering.count = number
        return math.inf

    def overlapped(self, count: int | None) -> Results:
        flight, limit, fixed = self.flight, self._limit, self._steering.fixed
        first, start = self._steering.count, time.perf_counter()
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
                while flight.frames and (len(flight.frames) >= limit or flight.frames[0][1].done()):
                    yield flight.first_result()
            yield from self._drained()
        return (time.perf_counter() - start) / max(self._steering.count - first, 1)

    def _drained(self) -> Generator[Any]:
        while self.flight.frames:
            yield self.flight.first_result()
