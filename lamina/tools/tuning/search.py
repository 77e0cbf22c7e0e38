"""Climbs from the automatic schedule, one change at a time."""

import contextlib
import functools
import math
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple, TypeVar

import numpy as np
from xdsl.dialects.builtin import AnyFloat

from lamina import api, compiler
from lamina.dialects import facts
from lamina.dialects.directives import Directive, directives_of
from lamina.errors import Error
from lamina.runtime.kernel import Kernel
from lamina.runtime.processors import default_threads
from lamina.scalars import Values
from lamina.tools import options
from lamina.tools.explaining import measuring
from lamina.tools.explaining.compilation import Compilation
from lamina.tools.tuning import racing
from lamina.tools.tuning.candidates import Candidate, Proposal, ScheduleFile
from lamina.tools.tuning.isolation import Stop, run_apart
from lamina.tools.tuning.mutations import Site, mutations

_PATIENCE = 4  # a trial may take this many times what the automatic schedule's would
_CALLS_IN_A_TRIAL, _LEAST_PATIENCE_SECONDS = 65, 5
_MOST_COMPILES = 8  # at once
_AFTER_A_FAILURE = 0.02  # what is left of the promise of a change that did not help an earlier best

A = TypeVar("A")
B = TypeVar("B")
_Change = tuple[frozenset[Directive], tuple[str, ...]]


class Verdict(Enum):
    faster = "faster"
    slower = "no faster"
    refused = "refused"
    wrong = "with another result"
    crashed = "crashed"


_STOPPED = {Stop.late: Verdict.slower, Stop.died: Verdict.crashed}


class Best(NamedTuple):
    candidate: Candidate
    seconds: float
    automatic_seconds: float  # in the same race


class _Start(NamedTuple):
    automatic: Candidate
    wanted: list[Values]
    compiling: float  # seconds, up to the end of the first call
    seconds: float


class Search:
    def __init__(self, file: ScheduleFile) -> None:
        self._file, self._workload = file, file.workload
        module = self._workload.module()
        written = directives_of(module, facts.GPU_SCHEDULE if self._workload.is_on_device else facts.SCHEDULE)
        self._written = tuple(each._replace(place=None) for each in written)
        has_floats = any(isinstance(type, AnyFloat) for op in module.walk() for type in op.result_types)
        self._is_exact = facts.get(module, facts.STRICT_FP) or not has_floats
        start = self._start_apart() if self._workload.is_on_device else self._start()
        self._automatic, self._wanted, compiling, seconds = start
        self._patience = max(_PATIENCE * (compiling + _CALLS_IN_A_TRIAL * seconds), _LEAST_PATIENCE_SECONDS)
        self._tries = Counter[_Change]()
        self.best, self.verdicts = Best(self._automatic, seconds, seconds), Counter[Verdict]()

    def _start(self) -> _Start:
        start = time.perf_counter()
        kernel = self._kernel(automatic := self._file.compiled(Proposal(())))
        wanted = [np.array(result) for result in options.call(kernel, self._workload.arguments)]
        compiling = time.perf_counter() - start
        seconds = statistics.median(*racing.race([self._workload.timer(kernel, self._workload.new_outputs())], 3))
        return _Start(automatic, wanted, compiling, seconds)

    def _start_apart(self) -> _Start:
        """A driver does not survive a fork, so this process must leave it to its children."""

        def attempt() -> _Start | Error:
            try:
                return self._start()
            except Error as problem:
                return problem

        with contextlib.suppress(Error):  # this loads the compiler, which each child would otherwise do
            compiler.emit(self._workload.request._replace(target="cpu"), "opencl")
        (outcome,) = run_apart([attempt], math.inf, lambda: None)
        if not isinstance(outcome, _Start):
            raise outcome if isinstance(outcome, Error) else Error("the automatic schedule crashed on the device")
        return outcome

    def improvements(self, deadline: float, waiting: Callable[[], None]) -> Iterator[Best]:
        """Ends at the deadline, or when no one change helps. `waiting` is called a few times a second.

        Candidates are compiled several at a time, and then timed one by one while nothing else runs.
        """

        def attempt(step: Callable[[A], B | Verdict], subjects: Sequence[A]) -> list[B]:
            end, passed = min(time.perf_counter() + self._patience, deadline), list[B]()
            for outcome in run_apart([functools.partial(step, subject) for subject in subjects], end, waiting):
                if not isinstance(outcome, Verdict | Stop):
                    passed.append(outcome)
                elif outcome is not Stop.late or end < deadline:
                    self.verdicts[_STOPPED[outcome] if isinstance(outcome, Stop) else outcome] += 1
            return passed

        pending, surveyed, width = self._openings(), None, min(default_threads(), _MOST_COMPILES)
        while time.perf_counter() < deadline:
            if not pending and surveyed is not self.best:
                surveyed, (survey,) = self.best, run_apart([self._survey], deadline, waiting)
                pending = survey if isinstance(survey, list) else []
            if not pending:
                return
            batch, pending = pending[:width], pending[width:]
            self._tries.update(map(self._change, batch))
            for candidate in attempt(self._compile, batch):
                for winner in attempt(self._judge, [candidate]):
                    self.best, pending = winner, [] if surveyed else pending
                    self.verdicts[Verdict.faster] += 1
                    yield winner

    def _kernel(self, candidate: Candidate) -> Kernel:
        return api.native_kernel(candidate.binary, self._workload.threads, self._workload.request.target)

    def _openings(self) -> list[Proposal]:
        """Any schedule that the user wrote, and the automatic one for these very sizes."""
        scalars = [(name, value) for name, value in self._workload.scalars.items() if type(value) is int]
        estimates = tuple(Directive("", 0, "estimate", (name, str(value))) for name, value in scalars)
        return [Proposal(directives) for directives in (self._written, estimates) if directives]

    def _change(self, proposal: Proposal) -> _Change:
        return frozenset(self.best.candidate.directives) ^ frozenset(proposal.directives), proposal.released

    def _survey(self) -> list[Proposal]:
        """Each change to the best schedule, in a random order that favours those to costly stages."""
        directives, chance = self.best.candidate.directives, random.Random(self._tries.total())
        ranks: dict[Proposal, float] = {}
        compilation = Compilation(self._file.with_schedule(directives))
        shares = measuring.shares(compilation)
        for nest in (nest for nests in compilation.schedule.nests.values() for nest in nests):
            site = Site(compilation, directives, nest)
            inside = [(stage.label, 0) for stage in compilation.schedule.computed_in(nest)]
            cost = sum(shares.get(part, 0) for part in (site.part, *inside))
            for variants in mutations(site):
                for proposal in variants:
                    promise = cost / math.sqrt(len(variants)) * _AFTER_A_FAILURE ** self._tries[self._change(proposal)]
                    ranks[proposal] = promise * chance.expovariate(1)
        return sorted(ranks, key=ranks.__getitem__, reverse=True)

    def _compile(self, proposal: Proposal) -> Candidate | Verdict:
        try:
            candidate = self._file.compiled(proposal)
        except Error:
            return Verdict.refused
        new, old = candidate.binary, self.best.candidate.binary
        return Verdict.slower if (new.code, new.device_code) == (old.code, old.device_code) else candidate

    def _judge(self, candidate: Candidate) -> Best | Verdict:
        outs, entrants = self._workload.new_outputs(), (candidate, self.best.candidate, self._automatic)
        for out, wanted in zip(outs, self._wanted, strict=True):  # so that any element which is not written shows
            np.invert(wanted.view(bits := f"u{wanted.itemsize}"), out.view(bits))
        try:
            timers = [self._workload.timer(self._kernel(entrant), outs) for entrant in entrants]
            timers[0]()
        except Error:  # as when it needs more memory than there is
            return Verdict.refused
        if not all(racing.agrees(*pair, self._is_exact) for pair in zip(outs, self._wanted, strict=True)):
            return Verdict.wrong
        for timer in timers[1:]:  # a first call links the code, and a driver may compile then
            timer()
        times = racing.challenge(*timers)
        return Best(candidate, *times) if times else Verdict.slower
