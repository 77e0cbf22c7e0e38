"""How far a network's outputs are from the float one's."""

import math
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.quantizing.batches import Sample, items_in
from lamina.scalars import Values
from lamina.wording import quoted

NAMES = ("l1", "l2", "accuracy")

Metric = str | Callable[..., float]


class Comparison(NamedTuple):
    """The outputs of both networks for one call."""

    sample: Sample
    exact: Sequence[Values]
    found: Sequence[Values]


def check(metric: object) -> None:
    if not callable(metric) and metric not in NAMES:
        raise Error(f"the metric must be a function, or {quoted(NAMES)}, found {metric!r}")


def loss(metric: Metric, comparisons: Iterable[Comparison]) -> float:
    """A relative error, points of accuracy, or the mean of the user's function. It is infinite in the place of NaN."""
    with np.errstate(all="ignore"):
        part, whole = np.sum([_terms(metric, each) for each in comparisons], 0)
        value = float(part / whole) if part else 0.0
    return math.inf if math.isnan(value) else math.sqrt(value) if metric == "l2" else value


def _terms(metric: Metric, comparison: Comparison) -> tuple[float, float]:
    """What one call adds above and below the line."""
    (batch, labels), exact, found = comparison
    if callable(metric):
        outputs = (each[0] if len(each) == 1 else tuple(each) for each in (exact, found))
        value: Any = metric(*outputs, *[labels] * (labels is not None))
        if not isinstance(value, Real):
            raise Error(f"the metric must return a number, found {type(value).__name__}")
        return float(value) * items_in(batch), items_in(batch)
    if metric == "accuracy":
        before, after = classes(exact[0]), classes(found[0])
        if labels is None:
            return 100 * int(np.sum(before != after)), before.size
        _check_labels(labels, exact[0])
        truth = labels.reshape(before.shape)
        return 100 * int(np.sum(before == truth) - np.sum(after == truth)), before.size
    power = 1 if metric == "l1" else 2
    pairs = [(a.astype(np.float64), b) for a, b in zip(exact, found, strict=True)]
    return sum((np.abs(a - b) ** power).sum() for a, b in pairs), sum((np.abs(a) ** power).sum() for a, _ in pairs)


def has_classes(scores: Values) -> bool:
    """Whether it looks like `[items, classes]`."""
    return scores.ndim == 2 and scores.shape[1] > 1


def classes(scores: Values) -> Values:
    if not scores.ndim or scores.shape[-1] < 2:
        cause = f"accuracy needs a score for each class along the first output's last axis, found {list(scores.shape)}"
        raise Error(diagnostic(cause, help="use the metric `l1` or `l2`, or a function"))
    return scores.argmax(-1)


def _check_labels(labels: Values, scores: Values) -> None:
    if labels.size * (count := scores.shape[-1]) != scores.size:
        raise Error(f"the labels of a call have the shape {list(labels.shape)}, but its scores {list(scores.shape)}")
    if (outside := labels[(labels < 0) | (labels >= count)]).size:
        raise Error(f"a label must be from 0 to {count - 1}, found {outside[0]}")


def decibels(l2: float) -> float:
    """The signal-to-noise ratio for a relative error."""
    return -20 * math.log10(l2) if 0 < l2 < math.inf else math.inf if l2 == 0 else -math.inf
