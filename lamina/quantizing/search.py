"""Accuracy-aware tuning: the fastest program that it finds within a budget.

Each uniform precision is compiled and measured. A model of errors that add up and of times that do then gives a ladder
of mixed plans, from the most exact to the fastest, and a few more compiles bisect it.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Integral, Real
from typing import Any, NamedTuple

from lamina import api
from lamina.dialects.tensor.ops import LayerOp
from lamina.errors import Error, diagnostic
from lamina.passes.quantization import roles
from lamina.passes.quantization.approximate import approximations_for
from lamina.passes.quantization.marks import PRECISIONS, Precision
from lamina.quantizing import batches, choices, metrics, modules
from lamina.quantizing.batches import Sample
from lamina.quantizing.choices import Choice, Plan
from lamina.quantizing.ladder import Option, Rung, ladder
from lamina.quantizing.metrics import Comparison, Metric
from lamina.quantizing.programs import Approximate
from lamina.quantizing.recipe import Subject
from lamina.quantizing.sensitivity import Sensitivity
from lamina.quantizing.timing import race

_LEAST_SHARE = 0.01  # of the time, that an approximation must save
_MARGIN = 0.7  # of the square of an error
_LEAST_GAIN = 1.03  # by which a mixed plan must beat a uniform one, since timings are noisy


@dataclass
class Candidate:
    """`choices` pairs each layer's name with what it does. `verified` is its loss on held-out inputs, if measured."""

    name: str
    choices: list[tuple[str, str]]
    loss: float
    seconds: float = math.inf
    verified: float | None = None


class Outcome(NamedTuple):
    """`candidates` are all that were compiled, from the fastest."""

    budget: float
    chosen: Candidate
    candidates: list[Candidate]

    @property
    def is_float(self) -> bool:
        return self.chosen.name == "fp32"


class Goal(NamedTuple):
    budget: float
    metric: Metric
    trials: int

    def checked(self) -> "Goal":
        metrics.check(self.metric)
        if not isinstance(self.budget, Real) or not math.isfinite(self.budget):
            raise Error(f"the budget must be a finite number, found {self.budget!r}")
        if not isinstance(self.trials, Integral) or self.trials < 0:
            raise Error(f"`trials` must be an integer from 0 up, found {self.trials!r}")
        return self


class _Entry(NamedTuple):
    program: Approximate
    candidate: Candidate


class Search:
    """A third of the samples calibrate, those and another third guide the search, and the rest verify its result."""

    def __init__(
        self, subject: Subject, samples: Iterable[Any], labels: Any, goal: Goal, progress: Callable[[str], object]
    ) -> None:
        self._subject, self._goal, self._progress = subject, goal.checked(), progress
        signature, hands = subject.signature, (list[Sample](), list[Sample](), list[Sample]())
        self.workload, *others = (tuple(map(batches.kept, call)) for call in batches.calls(signature, samples))
        for hand, sample in batches.dealt(signature, [self.workload, *others], labels, len(hands)):
            hands[hand].append(sample)
        if not all(hands):
            cause = "a search needs at least 3 sample inputs, to calibrate, to search and to verify on"
            raise Error(diagnostic(cause, help="a budget of one point of accuracy takes several hundred"))
        self._calibrating, self._unseen, self.held_out = hands
        self._entries: dict[Plan, _Entry] = {}
        self._errors: dict[tuple[int, Choice], float] = {}  # by the layer's place

    def run(self) -> Approximate:
        self._progress("calibrating")
        self._subject.calibrate((sample.batch for sample in self._calibrating), every_sum=True)
        self._ops = choices.tunable_layers(self._subject.module)
        self._progress("compiling fp32")
        self.exact = self._subject.finished(choices.marked(self._subject.module, choices.uniform(self._ops, "fp32")))
        searched = [*self._calibrating, *self._unseen]
        self._searched = [(sample, self._outputs(self.exact, sample)) for sample in searched]
        self._verifying = [(sample, self._outputs(self.exact, sample)) for sample in self.held_out]

        precisions: list[Precision] = [p for p in PRECISIONS if p != "bf16" or self._subject.machine.has_bf16]
        uniform: dict[Precision, Candidate] = {
            precision: self._tried(choices.uniform(self._ops, precision), precision) for precision in precisions[::-1]
        }
        if (least := uniform["fp32"].loss) > self._goal.budget:
            raise Error(f"the budget of {self._goal.budget:g} cannot be met: fp32 itself loses {least:g}")
        self._time()
        if self._goal.trials:
            self._bisect(ladder([*self._options({p: each.seconds for p, each in uniform.items()})]))
            self._time()
        return self._verified()

    def errors_in(self, program: Approximate) -> list[tuple[str, Choice, float]]:
        """Each layer's name and choice, and its estimated part of the square of the output's relative error."""
        plan = next(plan for plan, entry in self._entries.items() if entry.program is program)
        return [(op.label, plan[k], self._errors.get((k, plan[k]), 0)) for k, op in enumerate(self._ops)]

    def _outputs(self, program: Approximate, sample: Sample) -> list[Any]:
        return modules.run(program.kernel_for((), {}), sample.batch)

    def _loss(self, program: Approximate, known: Sequence[tuple[Sample, list[Any]]]) -> float:
        found = (
            Comparison(s, exact, exact if program is self.exact else self._outputs(program, s)) for s, exact in known
        )
        return metrics.loss(self._goal.metric, found)

    def _tried(self, plan: Plan, name: str) -> Candidate:
        if plan not in self._entries:
            self._progress(f"trying {name}")
            with api.compiling():
                module = choices.marked(self._subject.module, plan)
            program = self.exact if name == "fp32" else self._subject.finished(module)
            named = [(op.label, str(choice)) for op, choice in zip(self._ops, plan, strict=True)]
            self._entries[plan] = _Entry(program, Candidate(name, named, self._loss(program, self._searched)))
        return self._entries[plan].candidate

    def _time(self) -> None:
        self._progress("timing")
        entries = [*self._entries.values()]
        for entry, seconds in zip(entries, race([each.program for each in entries], self.workload), strict=True):
            entry.candidate.seconds = seconds

    def _options(self, seconds: dict[Precision, float]) -> Iterator[list[Option]]:
        """For each layer. It has its share of each uniform program's time, and the errors of its two choices add up."""
        self._progress("compiling a probe")
        sensitivity = Sensitivity(self._subject, [sample.batch for sample in self._unseen])
        sizes, fastest = modules.sizes_for(self._subject.module, self.workload), min(seconds, key=seconds.__getitem__)
        totals = {p: sum(choices.work(op, sizes, Choice(p)) for op in self._ops) for p in seconds}

        def time(op: LayerOp, choice: Choice) -> float:
            precision = choice.precision or fastest
            return (
                seconds[precision] * choices.work(op, sizes, choice._replace(precision=precision)) / totals[precision]
            )

        for place, op in enumerate(self._ops):
            self._progress(f"probing {op.label}")
            roundings = [*map(Choice, seconds)] if roles.is_product(op) else [Choice()]
            skips = [Choice(None, kind) for kind in approximations_for(op)]
            skips = [skip for skip in skips if time(op, Choice()) - time(op, skip) >= _LEAST_SHARE * seconds[fastest]]
            errors, options = sensitivity.errors(op, [*roundings, *skips]), list[Option]()
            for rounding, skip in product(roundings, [Choice(), *skips]):
                choice = Choice(rounding.precision, skip.approximation)
                self._errors[place, choice] = errors[rounding] + errors.get(skip, 0)
                options.append(Option(choice, time(op, choice), self._errors[place, choice]))
            yield options

    def _bisect(self, rungs: Sequence[Rung]) -> None:
        """Only the rungs that promise to beat the fastest plan within the budget are worth a compile."""
        to_beat = min(e.candidate.seconds for e in self._entries.values() if e.candidate.loss <= self._goal.budget)
        promising = [rung for rung in rungs if rung.seconds * _LEAST_GAIN < to_beat]
        left: list[Rung] = promising
        passed, names = list[Rung](), [f"mixed {number}" for number in range(self._goal.trials, 0, -1)]
        while left and len(names) > bool(passed):
            middle = min(left, key=lambda rung: abs(2 * rung.seconds - left[0].seconds - left[-1].seconds))
            if self._tried(middle.plan, names.pop()).loss <= self._goal.budget:
                left = [rung for rung in left if rung.seconds * _LEAST_GAIN < middle.seconds]
                passed.append(middle)
            else:
                left = left[: left.index(middle)]
        # The best is at the edge of the budget and may well fail on other inputs, so one with a margin stands by.
        if names and passed and (safer := [rung for rung in promising if rung.error <= passed[-1].error * _MARGIN]):
            self._tried(safer[-1].plan, names.pop())

    def _verified(self) -> Approximate:
        def cost(entry: _Entry) -> float:
            return entry.candidate.seconds * (1 if entry.candidate.name in PRECISIONS else _LEAST_GAIN)

        budget, entries = self._goal.budget, sorted(self._entries.values(), key=cost)
        for program, candidate in (entry for entry in entries if entry.candidate.loss <= budget):
            self._progress(f"verifying {candidate.name}")
            candidate.verified = self._loss(program, self._verifying)
            if candidate.verified <= budget:
                program.search = Outcome(budget, candidate, sorted((c for _, c in entries), key=lambda c: c.seconds))
                if program.search.is_float:
                    warnings.warn(f"nothing faster than fp32 meets the budget of {budget:g}", stacklevel=4)
                return program
        raise Error(f"the budget of {budget:g} cannot be met on the held-out inputs, even in fp32")
