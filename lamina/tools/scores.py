"""Prints a classifier's output."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.scalars import Values
from lamina.signature import Parameter

_SHOWN = 5


def are_scores(output: Parameter) -> bool:
    """Whether it is a network's, and has at most one axis after the batch that is longer than 1."""
    return output.dense and sum(extent != 1 for extent in output.extents[1:]) <= 1


def read_labels(path: str) -> list[str]:
    try:
        return [line.strip() for line in Path(path).read_text(encoding="utf-8-sig").rstrip().split("\n")]
    except (OSError, UnicodeDecodeError) as problem:
        raise Error(f"cannot read {path}: {getattr(problem, 'strerror', 'it is not UTF-8 text')}") from None


def best(name: str, scores: Values, labels: Sequence[str] | None) -> list[str]:
    """The greatest few for each item of the batch, after any NaN. Integers are no scores, and are all shown."""
    if scores.dtype.kind != "f" or not scores.size:
        return [f"{name} = {scores.tolist()}"]
    rows, lines = scores.reshape(len(scores) if scores.ndim > 1 else 1, -1), list[str]()
    if labels and len(labels) != rows.shape[1]:
        cause = f"`{name}` has {rows.shape[1]} classes, but --labels names {len(labels)}"
        raise Error(diagnostic(cause, help="give a file with one name a line"))
    for number, row in enumerate(rows):
        for place in np.lexsort((-row, ~np.isnan(row)))[:_SHOWN]:
            index = [*map(int, np.unravel_index(number * len(row) + int(place), scores.shape))]
            lines.append(f"{name}{index} = {row[place]:.6g}" + (f"  {labels[place]}" if labels else ""))
    return lines
