"""Writes what each lane did when, in the Trace Event format that Perfetto and Chrome open."""

import json
import os
import time
from collections import deque
from typing import Any, cast

from lamina.errors import Error
from lamina.runtime.graphs.frames import Frame, Span
from lamina.staging import staged_outputs

MAX_SPANS = 200_000  # of which the latest are kept
_MOVES = "moves"


class Timeline:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(cast(object, path), str | os.PathLike):
            raise Error(f"`timeline` must be the path of a file to write, found {type(path).__name__}")
        if not os.path.isdir(folder := os.path.dirname(path) or "."):
            raise Error(f"cannot write {os.fsdecode(path)}: there is no folder {folder}")
        if not os.fsdecode(path).lower().endswith(".json"):
            raise Error(f"cannot write {os.fsdecode(path)}: a timeline is JSON, so its name must end with `.json`")
        self._path, self._start = os.path.abspath(path), time.perf_counter()
        self._spans = deque[tuple[int, Span]](maxlen=MAX_SPANS)

    def add(self, frame: Frame) -> None:
        self._spans.extend((frame.number, span) for span in frame.spans)

    def add_move(self, frame: int, description: str, start: float) -> None:
        self._spans.append((frame, Span(_MOVES, description, start, time.perf_counter(), False)))

    def write(self) -> None:
        with staged_outputs() as write:
            write(self._path, lambda draft: draft.write_text(json.dumps({"traceEvents": self._events()})))

    def _events(self) -> list[dict[str, Any]]:
        """A lane is shown as a thread. Times are in microseconds."""
        tracks = {lane: track for track, lane in enumerate(sorted({span.lane for _, span in self._spans}), 1)}
        events: list[dict[str, Any]] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "lamina"}}]
        for lane, track in tracks.items():
            events.append({"ph": "M", "pid": 1, "tid": track, "name": "thread_name", "args": {"name": lane}})
        for number, (lane, name, start, end, is_copy) in sorted(self._spans, key=lambda each: each[1].start):
            times = {"ts": round(1e6 * (start - self._start), 3), "dur": round(1e6 * (end - start), 3)}
            kind = "copy" if is_copy else "move" if lane == _MOVES else "node"
            event = {"ph": "X", "pid": 1, "tid": tracks[lane], "name": name, "cat": kind, "args": {"frame": number}}
            events.append(event | times)
        return events
