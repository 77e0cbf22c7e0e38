"""Measures a quantized network beside the float one, on inputs that were kept from it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lamina.quantizing import batches, choices, metrics, modules
from lamina.quantizing.batches import Batch, Sample
from lamina.quantizing.choices import Choice
from lamina.quantizing.metrics import Comparison, Metric
from lamina.quantizing.programs import Approximate
from lamina.quantizing.recipe import Subject
from lamina.quantizing.search import Outcome, Search
from lamina.quantizing.sensitivity import Sensitivity
from lamina.quantizing.timing import race
from lamina.runtime.arguments import count
from lamina.scalars import Values
from lamina.tools import samples
from lamina.tools.explaining import tables
from lamina.tools.explaining.report import size_of

_ONE_IN = 4  # of the samples is held out
_MOST_HELD_BYTES = 1 << 27
_SHOWN_LAYERS = 5

Progress = Callable[[str], object]


class Trial(NamedTuple):
    """`errors` has each layer's name and choice, and its part of the square of the output's relative error."""

    exact: Approximate
    program: Approximate
    measured: Sequence[Sample]
    is_held_out: bool
    workload: Batch
    errors: Sequence[tuple[str, Choice, float]]


def quantized(subject: Subject, calls: Iterator[Batch], labels: Values | None, progress: Progress) -> Trial:
    held, first, (workload, calls) = list[Sample](), list[Sample](), batches.first_of(calls)

    def calibrating() -> Iterator[Batch]:
        room = _MOST_HELD_BYTES
        for hand, sample in batches.dealt(subject.signature, calls, labels, _ONE_IN):
            if hand == _ONE_IN - 1 and room > 0:
                held.append(sample)
                room -= sum(np.asarray(value).nbytes for value in sample.batch)
            else:
                first.extend([sample] * (len(first) < _ONE_IN))
                yield sample.batch

    progress("compiling for calibration")
    subject.calibrate(calibrating())
    progress("compiling in integers")
    program, ops = subject.finished(subject.module.clone()), choices.tunable_layers(subject.module)
    progress("compiling in floats")
    exact, measured = subject.finished(choices.marked(subject.module, choices.uniform(ops, "fp32"))), held or first
    progress("compiling a probe")
    sensitivity, choice = Sensitivity(subject, [s.batch for s in measured]), Choice(subject.settings.activations)
    errors = list[tuple[str, Choice, float]]()
    for op in subject.products:
        progress(f"probing {op.label}")
        errors.append((op.label, choice, sensitivity.errors(op, [choice])[choice]))
    return Trial(exact, program, measured, bool(held), workload, errors)


def searched(search: Search) -> Trial:
    program = search.run()
    return Trial(search.exact, program, search.held_out, True, search.workload, search.errors_in(program))


def lines(subject: Subject, trial: Trial, progress: Progress) -> list[str]:
    progress("measuring")
    both, signature = (trial.exact, trial.program), subject.signature
    outputs = [Comparison(s, *(modules.run(p.kernel_for((), {}), s.batch) for p in both)) for s in trial.measured]
    rows = [
        ("weights", *(size_of(program.weight_bytes) for program in both)),
        ("time", *(f"{1e3 * seconds:#.3g} ms" for seconds in race(both, trial.workload))),
        ("relative L2 error", "0", f"{(l2 := metrics.loss('l2', outputs)):.3g}"),
        ("signal to noise", "", f"{metrics.decibels(l2):.1f} dB"),
        *_accuracy(outputs),
    ]
    call = samples.describe_call(
        signature, dict(zip((p.name for p in signature.parameters), trial.workload, strict=True))
    )
    items = count(sum(batches.items_in(sample.batch) for sample in trial.measured), "sample")
    source = f"{items} held out" if trial.is_held_out else f"the {items} that calibrated it, which flatters it"
    found = [f"{call} on {subject.machine.target}, {count(subject.machine.threads, 'thread')}", f"measured on {source}"]
    found += "", *_table(("", "before", "after"), rows)
    if total := sum(error for _, _, error in trial.errors):
        worst = sorted((each for each in trial.errors if each[2]), key=lambda each: -each[2])[:_SHOWN_LAYERS]
        cells = [(n, str(c), f"{metrics.decibels(math.sqrt(e)):.1f} dB", f"{e / total:.0%}") for n, c, e in worst]
        found += "", *_table(("loses most", "choice", "alone", "share"), cells)
    if (floats := trial.program.float_layers) and not trial.program.search:
        more = f" and {len(floats) - _SHOWN_LAYERS} more" if len(floats) > _SHOWN_LAYERS else ""
        found += "", f"in floats, for want of an integer form: {', '.join(floats[:_SHOWN_LAYERS])}{more}"
    return [*found, ""]


def _accuracy(outputs: Sequence[Comparison]) -> Iterator[tuple[str, str, str]]:
    if outputs[0].sample.labels is not None:
        lost = metrics.loss("accuracy", outputs)
        hits = [metrics.classes(exact[0]).ravel() == np.asarray(s.labels).ravel() for s, exact, _ in outputs]
        yield "accuracy", f"{(before := 100 * np.concatenate(hits).mean()):.1f}%", f"{before - lost:.1f}%"
    elif metrics.has_classes(outputs[0].exact[0]):
        yield "top-1 agreement", "100%", f"{100 - metrics.loss('accuracy', outputs):.1f}%"


def caption(metric: Metric) -> str:
    names = {"l1": "relative L1 error", "l2": "relative L2 error", "accuracy": "points of accuracy lost"}
    return names[metric] if isinstance(metric, str) else "loss"


def search_lines(outcome: Outcome, caption: str) -> list[str]:
    def shown(loss: float | None) -> str:
        return "" if loss is None else f"{loss:.3g}"

    rows = [(c.name, f"{1e3 * c.seconds:#.3g}", shown(c.loss), shown(c.verified)) for c in outcome.candidates]
    kinds = Counter(choice for _, choice in outcome.chosen.choices if choice != "exact")
    return [
        *_table(("tried", "ms", caption, "held out"), rows),
        "",
        f"{outcome.chosen.name} meets the budget of {outcome.budget:g} on the held-out samples:",
        *(f"  {count(number, 'layer')}: {choice}" for choice, number in kinds.most_common()),
    ]


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return tables.aligned(headings, (dict(zip(headings, row, strict=True)) for row in rows))
