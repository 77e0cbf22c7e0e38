"""Runs a call on instrumented code."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from lamina import compiler
from lamina.dialects import facts
from lamina.passes.image.instruments.accesses import Access, TracePass, read_accesses
from lamina.passes.image.instruments.counts import CountPass, Counts, read_counts
from lamina.passes.image.instruments.probes import Part, ProbePass
from lamina.passes.image.instruments.times import TimePass, read_shares
from lamina.passes.plain.serialize import PlainSerializePass
from lamina.scalars import Values
from lamina.tools import options
from lamina.tools.explaining.compilation import Compilation

T = TypeVar("T")

_PROFILE_SECONDS = 0.25
_LEAST_CALLS = 3


class _Probed:
    def __init__(self, compilation: Compilation, probes: ProbePass) -> None:
        self._workload, self._module = compilation.workload, compilation.scheduled.clone()
        compiler.run_passes(self._module, [probes])
        if (target := facts.target(self._module)).device:  # its loops do the same on the CPU, where probes can run
            facts.set_target(self._module, target._replace(device=None))
            compiler.run_passes(self._module, [PlainSerializePass()])  # for a GPU's atomics
            self._workload = replace(self._workload, request=self._workload.request._replace(target="cpu"))
        self._kernel = self._workload.kernel(self._module)
        self._readings = np.zeros(np.array(self._kernel.signature.outputs[-1].extents), np.int64)
        self._outs = (*self._workload.new_outputs(), self._readings)

    def run(self, read: Callable[[ModuleOp, Values], T]) -> T:
        self._readings.fill(0)
        options.call(self._kernel, self._workload.arguments, self._outs)
        return read(self._module, self._readings)

    def timer(self) -> Callable[[], float]:
        return self._workload.timer(self._kernel, self._outs)


def count(compilation: Compilation) -> Counts:
    return _Probed(compilation, CountPass()).run(read_counts)


def trace(compilation: Compilation) -> tuple[list[Access], int]:
    return _Probed(compilation, TracePass()).run(read_accesses)


def shares(compilation: Compilation) -> dict[Part, float]:
    """Each definition's share of a call's time."""
    return _shares(_Probed(compilation, TimePass()))


def _shares(probed: _Probed) -> dict[Part, float]:
    calls = _repeated(lambda: probed.run(read_shares))
    medians = {part: statistics.median(call[part] for call in calls) for part in calls[0]}
    return {part: share / sum(medians.values()) for part, share in medians.items()}


def profile(compilation: Compilation) -> dict[Part, float]:
    """The median time of a call without probes, divided as that of a call with them is."""
    workload, divided = compilation.workload, _shares(probed := _Probed(compilation, TimePass()))
    if workload.signature.is_network:  # two probes a kernel cost nothing, and a second compile takes long
        timer = probed.timer()
    else:
        timer = workload.timer(workload.kernel(compilation.scheduled.clone()), workload.new_outputs())
    seconds = statistics.median(_repeated(timer))
    return {part: seconds * share for part, share in divided.items()}


def _repeated(measure: Callable[[], T]) -> list[T]:
    measure()  # links the code and touches the outputs
    found, deadline = list[T](), time.perf_counter() + _PROFILE_SECONDS
    while len(found) < _LEAST_CALLS or time.perf_counter() < deadline:
        found.append(measure())
    return found
