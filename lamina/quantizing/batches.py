"""Checks a user's sample inputs, and cuts them into calls of a bounded size."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from tokenize import TokenError
from typing import Any, NamedTuple, cast

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.runtime import arguments, extents
from lamina.scalars import Values
from lamina.signature import Extent, Signature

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
    return first_of(
        itertools.chain.from_iterable(
            checked(signature, batch, f"batch {k} of the sample inputs") for k, batch in numbered
        )
    )[1]


def first_of(found: Iterator[Batch]) -> tuple[Batch, Iterator[Batch]]:
    """The first call, and all of them."""
    if (first := next(found, None)) is None:
        raise Error(diagnostic("there are no sample inputs", help="give some that are like those the network will get"))
    return first, itertools.chain([first], found)


def checked(signature: Signature, batch: Any, source: str) -> Iterator[Batch]:
    """The calls for one batch, which errors say is from `source`."""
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
        raise Error(f"in {source}, {problem}") from None


def _batch_axis(signature: Signature) -> Extent | None:
    """The first extent, if all the inputs and outputs share it."""
    first, *others = (each.extents[:1] for each in (*signature.parameters, *signature.outputs))
    return first[0] if first and all(other == first for other in others) else None


def _pieces(signature: Signature, values: Sequence[Values]) -> Iterable[Batch]:
    has_ranks = [*map(np.ndim, values)] == [len(parameter.extents) for parameter in signature.parameters]
    if (axis := _batch_axis(signature)) is None or not has_ranks or len({*map(len, values)}) > 1:
        return [tuple(values)]
    count = len(values[0])
    if isinstance(axis, int):
        step = axis if axis and count % axis == 0 else count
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


class Sample(NamedTuple):
    """A call, with the class of each of its items if the user knows them."""

    batch: Batch
    labels: Values | None = None


def kept(value: Any) -> Any:
    """A copy, since a loader may fill the same array again."""
    return np.array(value) if np.ndim(value) else value


def items_in(batch: Batch) -> int:
    return (*np.shape(batch[0]), 1)[0]


def dealt(signature: Signature, found: Iterable[Batch], labels: Any, hands: int) -> Iterator[tuple[int, Sample]]:
    """Gives the items to so many hands in turn, so that each has its share of data that is sorted. If the batch is not
    open, whole calls take turns.
    """
    known = None if labels is None else _classes(labels)
    is_open, done = isinstance(_batch_axis(signature), str), 0
    for number, batch in enumerate(found):
        count = items_in(batch)
        own = None if known is None else known[done : done + count]
        if own is not None and len(own) < count:
            raise Error(f"there are more sample inputs than labels, of which there are {done + len(own)}")
        for first in range(min(hands, count)) if is_open else ():
            part = tuple(np.ascontiguousarray(value[first::hands]) for value in batch)
            yield (done + first) % hands, Sample(part, None if own is None else own[first::hands])
        if not is_open:
            yield number % hands, Sample(batch, own)
        done += count
    if known is not None and len(known) != done:
        raise Error(f"there are {len(known)} labels for {done} sample inputs")


def _classes(labels: Any) -> Values:
    try:
        found = np.asarray(labels)
    except ValueError:
        found = np.empty(())
    if not found.ndim or found.dtype.kind not in "iu":
        raise Error("the labels must be an array of integers, with the class of each sample input along its first axis")
    return found
