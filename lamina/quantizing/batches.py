"""Checks a user's sample inputs, and cuts them into calls of a bounded size."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from tokenize import TokenError
from typing import Any, cast

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.runtime import arguments, extents
from lamina.scalars import Values
from lamina.signature import Signature

Batch = tuple[Values, ...]
"""The arguments of one call."""

_MOST_ELEMENTS = 1 << 18  # of a call's inputs, unless one item has more


def calls(signature: Signature, batches: Iterable[Any]) -> Iterator[Batch]:
    """The first is checked at once. One array stands for a batch, or for a stack of them if it has another axis."""
    rank, kind = max((len(parameter.extents) for parameter in signature.parameters), default=0), type(batches)
    if issubclass(kind, str | bytes) or not np.iterable(batches):
        raise Error(f"the sample inputs must be an iterable of arrays, found {kind.__name__}")
    is_one = issubclass(kind, Mapping) or getattr(batches, "ndim", math.inf) <= rank
    numbered = enumerate([batches] if is_one else batches)
    found = itertools.chain.from_iterable(_calls_for(signature, *pair) for pair in numbered)
    if (first := next(found, None)) is None:
        raise Error(diagnostic("there are no sample inputs", help="give some that are like those the network will get"))
    return itertools.chain([first], found)


def _calls_for(signature: Signature, number: int, batch: Any) -> Iterator[Batch]:
    try:
        kind = type(cast(object, batch))
        named: Mapping[str, Any] = batch if issubclass(kind, Mapping) else {}
        positional: Sequence[Any] = batch if issubclass(kind, tuple | list) else [batch] * (not named)
        given = zip(signature.parameters, arguments.in_order(signature, positional, named), strict=True)
        values: list[Any] = [
            arguments.as_array(p.name, value) if p.extents else arguments.scalar_reader(p)(value) for p, value in given
        ]
        for piece in _pieces(signature, values):
            extents.resolve(signature, piece, [None] * len(signature.outputs))
            for parameter, value in zip(signature.parameters, piece, strict=True):
                if not np.isfinite(value).all():
                    raise Error(f"`{parameter.name}` holds {'NaN' if np.isnan(value).any() else 'an infinity'}")
            if all(np.size(value) for value in piece):
                yield piece
    except Error as problem:
        raise Error(f"in batch {number} of the sample inputs, {problem}") from None


def _pieces(signature: Signature, values: Sequence[Values]) -> Iterable[Batch]:
    """Along the first axis, if all the inputs and outputs share it."""
    first, *others = (each.extents[:1] for each in (*signature.parameters, *signature.outputs))
    has_ranks = [*map(np.ndim, values)] == [len(parameter.extents) for parameter in signature.parameters]
    if not first or not has_ranks or any(other != first for other in others) or len({*map(len, values)}) > 1:
        return [tuple(values)]
    count = len(values[0])
    if isinstance(fixed := first[0], int):
        step = fixed if fixed and count % fixed == 0 else count
    else:
        step = _MOST_ELEMENTS * count // max(sum(value.size for value in values), 1)
    starts = range(0, max(count, 1), max(step, 1))
    return (tuple(value[start : start + starts.step] for value in values) for start in starts)


def mapped_file(path: str) -> Values:
    """The array of a `.npy` file, which is read only as it is used."""
    try:
        return np.lib.format.open_memmap(path, "r")
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror or problem}") from None
    except (ValueError, SyntaxError, OverflowError, TokenError) as problem:
        raise Error(f"cannot read {path} as a .npy file of numbers: {str(problem).splitlines()[0]}") from None
