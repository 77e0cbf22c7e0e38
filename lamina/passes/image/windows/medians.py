"""Networks of comparisons that pick the median of a window, from sorted lines that neighbouring windows share."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lamina.analysis.algebra import maximum, minimum
from lamina.analysis.expr import Expr

MAX_SIDE = 7  # the cases of a longer side are too many to follow


class _Wire(NamedTuple):
    """A network is right if it is right for zeros and ones. `ones` has a bit for each such case that makes this 1."""

    value: Expr
    ones: int


def in_order(values: Sequence[Expr], top_first: bool = False) -> list[Expr]:
    """Sorted by a fixed network, in which the least values take the fewest comparisons, or else the greatest."""
    low, high = (maximum, minimum) if top_first else (minimum, maximum)
    wires = list(values)
    for a, b in _merge_exchanges(len(wires)):
        wires[a], wires[b] = low(wires[a], wires[b]), high(wires[a], wires[b])
    return wires[::-1] if top_first else wires


def median_of_lines(lines: Sequence[Sequence[Expr]]) -> Expr:
    """Of sorted lines of one length. Comparisons that the median does not need are never used.

    Sorting across the lines leaves few candidates, near the diagonal, and much of their order is then known.
    """
    count, length = len(lines), len(lines[0])
    middle = count * length // 2
    if max(count, length) > MAX_SIDE:
        return in_order([value for line in lines for value in line])[middle]
    cases = list(itertools.combinations_with_replacement(range(length + 1), count))  # the ones in each line
    wires = {
        (i, j): _Wire(value, sum(1 << bit for bit, case in enumerate(cases) if j >= length - case[i]))
        for j, across in enumerate(zip(*lines, strict=True))
        for i, value in enumerate(in_order(across, top_first=2 * j < length - 1))
    }
    upper = len(wires) - middle  # how many are at least the median
    candidates = [(i, j) for i, j in wires if (i + 1) * (j + 1) <= middle + 1 and (count - i) * (length - j) <= upper]
    diagonals = [[wires[at] for at in sorted(candidates) if sum(at) == diagonal] for diagonal in range(count + length)]
    median = sum(1 << bit for bit, case in enumerate(cases) if sum(case) >= upper)
    return next(value for value, ones in _sorted([w for d in diagonals for w in _sorted(d)]) if ones == median)


def _sorted(wires: list[_Wire]) -> list[_Wire]:
    """With no comparison whose outcome is known."""
    for low, high in _merge_exchanges(len(wires)):
        a, b = wires[low], wires[high]
        if not b.ones & ~a.ones:
            wires[low], wires[high] = b, a
        elif a.ones & ~b.ones:
            wires[low] = _Wire(minimum(a.value, b.value), a.ones & b.ones)
            wires[high] = _Wire(maximum(a.value, b.value), a.ones | b.ones)
    return wires


def _merge_exchanges(count: int) -> Iterator[tuple[int, int]]:
    """The pairs of Batcher's odd-even merge sort."""
    for run in (1 << level for level in range((count - 1).bit_length())):
        for gap in (run >> level for level in range(run.bit_length())):
            for start in range(gap % run, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap
