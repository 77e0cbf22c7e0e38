"""Measures a program's nodes and copies on each device, and predicts from those the time of any mapping."""

import itertools
import math
import time
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lamina.errors import Error, MappingError
from lamina.runtime.graphs import memories
from lamina.runtime.graphs.description import Graph
from lamina.runtime.graphs.frames import Arguments, Frame, copied
from lamina.runtime.graphs.mappings import EVERY_NODE, HOST
from lamina.runtime.opencl.names import is_opencl
from lamina.runtime.program import Program

Choice = tuple[str, ...]
"""A device for each unit."""

_MAX_UNITS, _MAX_CHOICES = 8, 10_000
_RUNS, _SECONDS = 8, 0.1  # a program is timed so many times, or twice if it takes longer in all
_HOPELESS = 8  # times the best: a device that is so slow at the whole is not tried on the nodes
_CUT_SECONDS = 20e-6  # to call one more part
_PROBE_BYTES = 4 << 20


def working_devices() -> list[str]:
    from lamina.runtime.opencl import devices

    found = [device.target for device in devices.listed() if not device.fault]
    return [HOST, *(["opencl"] if len(found) == 1 else found)]


def quickest_frame(program: Program, given: Arguments) -> Frame:
    """Of a few calls, none of which changes the caller's arrays."""
    kernel, frames, deadline = program.kernel_for(*given), list[Frame](), math.inf
    writes = any(parameter.written for parameter in kernel.signature.parameters)
    while len(frames) < 2 or (len(frames) < _RUNS and time.perf_counter() < deadline):
        if not (own := copied(given, {}) if writes else given):
            raise Error("devices can be measured only on arrays in the host's memory")
        (frame := Frame(0, *own)).run(kernel.call)
        if frame.failure:
            raise frame.failure
        frame.result, frame.positional, frame.named = None, (), {}
        frames, deadline = [*frames, frame], min(deadline, time.perf_counter() + _SECONDS)
    return min(frames, key=lambda frame: sum(frame.seconds.values()))


class Costs:
    """Neighbouring leaves are measured together, as at most eight units. A device that fails is left out.

    A unit's share of a device's time for the whole program is its share when every unit is a part of its own. What
    those parts take beyond the whole is the loss of fusion, which a mapping pays for each byte that it cuts.
    """

    def __init__(self, program: Program, given: Arguments) -> None:
        assert program.origin
        self._program, self._given = program, given
        program.kernel_for(*given)
        self.whole = self._timed_whole(program.origin.devices or working_devices())
        leaves, self.devices = program.graph.units, [*self.whole]
        count = min(len(leaves), _MAX_UNITS, int(math.log(_MAX_CHOICES, max(len(self.devices), 2))))
        count = count if self.devices[1:] else 1
        ends = [len(leaves) * number // count for number in range(count + 1)]
        self.units = [[name for leaf in leaves[a:b] for name in leaf] for a, b in itertools.pairwise(ends)]
        self._seconds = {device: [seconds / count] * count for device, seconds in self.whole.items()}
        self._loss, self._rates = dict.fromkeys(self.devices, 0.0), {d: _seconds_to_copy(d) for d in self.devices}
        self._processors = {device: _processor(device) for device in self.devices}
        self._arrays: list[tuple[int, list[int], bool]] = []  # bytes, the units that use it, whether the caller does
        for device in self.devices if count > 1 else ():
            if self.whole[device] < _HOPELESS * min(self.whole.values()):
                self._time_units(device)

    def _timed_whole(self, devices: Sequence[str]) -> dict[str, float]:
        found, failures = dict[str, float](), list[Error]()
        for device in devices:
            try:
                frame = quickest_frame(self._program.variant({EVERY_NODE: device}), self._given)
                found[device] = sum(frame.seconds.values())
            except MappingError:  # the user's own list is wrong
                raise
            except Error as failure:
                failures.append(failure)
        if not found:
            raise failures[0]
        return found

    def _time_units(self, device: str) -> None:
        lanes = [f"{device}#{number}" for number in range(len(self.units))]
        try:
            with warnings.catch_warnings(action="error"):
                apart = self._program.variant(self.mapping(tuple(lanes)))
            frame = quickest_frame(apart, self._given)
        except (Error, UserWarning):
            return
        seconds = [frame.seconds.get(lane, 0.0) for lane in lanes]
        self._arrays = _arrays(apart.graph, lanes, frame.sizes)
        if total := sum(seconds):
            copies = sum(size for size, _, is_callers in self._arrays if is_callers) * self._rates[device]
            fused = min(total, max(self.whole[device] - copies, total / len(lanes)))
            self._seconds[device] = [each * fused / total for each in seconds]
            self._loss[device] = (total - fused) / max(sum(size for size, units, _ in self._arrays if units[1:]), 1)

    def mapping(self, choice: Choice) -> dict[str, str]:
        if len(set(choice)) == 1:
            return {EVERY_NODE: choice[0]}
        return {EVERY_NODE: choice[0]} | {name: d for unit, d in zip(self.units, choice, strict=True) for name in unit}

    def choice_of(self, mapping: Mapping[str, str]) -> Choice | None:
        """None unless each unit is on one of the devices."""
        lanes = [{mapping[name] for name in unit} for unit in self.units]
        return tuple(min(each) for each in lanes) if all(len(e) == 1 and e <= {*self.devices} for e in lanes) else None

    def loads(self, choice: Choice) -> dict[str, float]:
        """The seconds for which each device works on a frame."""
        if len(set(choice)) == 1:
            return {choice[0]: self.whole[choice[0]]}
        loads = defaultdict[str, float](float)
        for unit, device in enumerate(choice):
            loads[device] += self._seconds[device][unit] + _CUT_SECONDS * (device != choice[unit - 1])
        for size, units, is_callers in self._arrays:
            devices = {choice[unit] for unit in units}
            for device in devices if len(devices) > 1 or is_callers else ():
                loads[device] += size * (self._rates[device] + self._loss[device] / 2 * (len(devices) > 1))
        return loads

    def period(self, loads: Mapping[str, float], is_streamed: bool) -> float:
        """From one frame to the next. In a stream, devices that are different processors work at the same time."""
        busy = defaultdict[str, float](float)
        for device, seconds in loads.items():
            busy[self._processors.get(device, HOST) if is_streamed else HOST] += seconds
        return max(busy.values(), default=0.0)

    def ranked(self, is_streamed: bool, slowdowns: Mapping[str, float]) -> list[tuple[float, Choice]]:
        """Every choice with its period, the shortest first, where devices are so many times slower than they were."""

        def period(choice: Choice) -> float:
            return self.period({d: s * slowdowns.get(d, 1) for d, s in self.loads(choice).items()}, is_streamed)

        devices = [device for device in self.devices if slowdowns.get(device, 1) < math.inf]
        return sorted((period(choice), choice) for choice in itertools.product(devices, repeat=len(self.units)))


def _arrays(graph: Graph, lanes: Sequence[str], sizes: Mapping[int, int]) -> list[tuple[int, list[int], bool]]:
    found: list[tuple[int, list[int], bool]] = []
    for value, size in sizes.items():
        users = {lanes.index(p.lane) for p in graph.parts if value in (*p.inputs, *p.outputs) and p.lane in lanes}
        found.append((size, [*users], value in graph.results or value < len(graph.signature.parameters)))
    return found


def _processor(device: str) -> str:
    if not is_opencl(device):
        return HOST
    from lamina.runtime.opencl import devices

    return found.target if (found := devices.chosen(device)).limits.is_gpu else HOST


def _seconds_to_copy(device: str) -> float:
    """For each byte, between the host's memory and the device's."""
    place: Any = memories.memory_for(device)
    least = math.inf if place else 0.0
    for _ in range(3 if place else 0):
        held, start = memories.Held(np.ones(_PROBE_BYTES, np.uint8)), time.perf_counter()
        held.bring(place)
        held.written_in(place)
        held.bring(None)
        least = min(least, (time.perf_counter() - start) / (2 * _PROBE_BYTES))
    return least
