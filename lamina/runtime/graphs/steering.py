"""Starts and ends the frames of one stream: it asks the policy where nodes go, and keeps the timeline."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from lamina.errors import DeviceError, Error
from lamina.runtime.graphs.execution import GraphKernel, call_on
from lamina.runtime.graphs.frames import Arguments, Frame, Lanes
from lamina.runtime.graphs.mappings import AUTO, device_of
from lamina.runtime.graphs.timeline import Timeline

if TYPE_CHECKING:
    from lamina.runtime.program import Program

_MAX_RETRIES = 8  # of one frame, each on another mapping


class Report(NamedTuple):
    """What a policy is told of each frame. It answers with the nodes to move, or with None."""

    frame: int
    mapping: Mapping[str, str]  # on which the frame ran
    seconds: Mapping[str, float]  # for which each device worked on it
    failed: str | None  # a device; the frame is tried again if the policy moves anything


Policy = Callable[[Report], Mapping[str, str] | None]


class Steering:
    """`fixed` has the arguments that every frame shares."""

    def __init__(
        self, program: "Program", fixed: Mapping[str, Any], policy: Policy | str | None, timeline: Timeline | None
    ) -> None:
        if not (policy is None or callable(policy) or policy == AUTO):
            raise Error(f"`policy` must be 'auto' or a function that takes a report, found {policy!r}")
        self.program, self.fixed, self.timeline, self.lanes = program, fixed, timeline, Lanes()
        self._policy, self._target, self.count = policy, program.target, 0
        self.is_watching = bool(policy or timeline)
        if policy:
            program.remap({})

    def begin(self, given: Arguments) -> Frame:
        """The frame has its kernel, on the mapping that the program has now, or else its failure."""
        frame, self.count = Frame(self.count, *given, self.lanes), self.count + 1
        try:
            if self._policy == AUTO:
                from lamina.runtime.graphs.adapting import Adapting

                self._policy = Adapting(self.program, given)
            frame.kernel = self.program.settled_for(*given, is_streamed=True)
        except Error as failure:
            frame.failure = failure
        return frame

    def run(self, frame: Frame) -> None:
        if kernel := frame.kernel:
            frame.run(
                kernel.call if isinstance(kernel, GraphKernel) else functools.partial(call_on, self._target, kernel)
            )

    def end(self, frame: Frame) -> Any:
        """Its result. This raises its error."""
        for _ in range(_MAX_RETRIES):
            if self.timeline:
                self.timeline.add(frame)
            failed = isinstance(frame.failure, DeviceError)
            if not (callable(self._policy) and frame.kernel) or (frame.failure and not failed):
                break
            self._consult(self._policy, frame, failed)
            kernel = self.program.settled_for(frame.positional, frame.named)
            if not failed or writes_arguments(frame) or _mapping(kernel) == _mapping(frame.kernel):
                break
            frame.kernel = kernel
            self.run(frame)
        return frame.outcome()

    def _consult(self, policy: Policy, frame: Frame, failed: bool) -> None:
        seconds, mapping = defaultdict[str, float](float), _mapping(frame.kernel)
        for span in frame.spans:
            seconds[device_of(span.lane)] += span.end - span.start
        report = Report(frame.number, mapping, dict(seconds), device_of(frame.spans[-1].lane) if failed else None)
        start, before = time.perf_counter(), self.program.mapping
        if changes := policy(report):
            self.program.remap(changes)
            moves = [f"{node} to {lane}" for node, lane in self.program.mapping.items() if before.get(node) != lane]
            if self.timeline and moves:
                self.timeline.add_move(frame.number, ", ".join(moves), start)


def _mapping(kernel: Any) -> dict[str, str]:
    return dict(cast(GraphKernel, kernel).graph.nodes)


def writes_arguments(frame: Frame) -> bool:
    return bool(frame.kernel) and any(parameter.written for parameter in frame.kernel.signature.parameters)
