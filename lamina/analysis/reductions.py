"""What each kind of reduction computes, as accumulators and a step, for unrolled code and for loops alike.

The kinds are `sum`, `prod`, `min`, `max`, `argmin`, `argmax`, `median`, and `ordered_sum` and `ordered_prod` for
floats that may not be reordered. Only `argmin`, `argmax` and `median` keep a condition: the others put it in the term.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lamina.analysis.algebra import apply, clamp, most_points, replace, select
from lamina.analysis.expr import Expr, Name, index
from lamina.analysis.ranges import FULL, Range, hull
from lamina.scalars import F64

COMBINERS = {"sum": "add", "prod": "mul", "min": "min", "max": "max"}
"""The kinds that may be taken in any order, and the operation of each."""

PLAIN_SUM_TERMS = 512
"""An `f64` sum of more terms than this carries its rounding error along."""


@dataclass(frozen=True)
class Fold:
    """Accumulators start at `initial`, and `step(accumulators, term, condition, index)` gives their next values."""

    initial: list[Expr]
    ranges: list[Range]
    step: Callable[[Sequence[Expr], Expr, Expr, Expr], list[Expr]]
    result: Callable[[Sequence[Expr]], Expr] = lambda accumulators: accumulators[0]


def neutral(kind: str, term: Expr) -> Expr:
    """The term that changes nothing. An integer's is taken from its range, to keep lanes narrow."""
    if kind in ("min", "max"):
        ends = (-math.inf, math.inf) if term.type.is_float else term.range
        return term.like(ends[kind == "min"])
    return term.like(1 if kind.endswith("prod") else 0)


def fold(reduce: Expr) -> Fold:
    kind, (term, _, *indices) = reduce.data, reduce.args
    if kind in ("argmin", "argmax"):
        return _first_best(kind, term, indices[0])
    if kind == "sum" and term.type is F64 and most_points(indices) > PLAIN_SUM_TERMS:
        return Fold([term.like(0)] * 2, [FULL[F64]] * 2, _compensated_step, _compensated_result)
    combiner = COMBINERS[kind.removeprefix("ordered_")]
    return Fold(
        [neutral(kind, term)], [reduce.range], lambda old, term, _condition, _index: [apply(combiner, term, old[0])]
    )


def _first_best(kind: str, term: Expr, counter: Expr) -> Fold:
    first = counter.args[0]

    def step(old: Sequence[Expr], term: Expr, condition: Expr, at: Expr) -> list[Expr]:
        place, best = old
        better = apply("lt", term, best) if kind == "argmin" else apply("lt", best, term)
        take = apply("and", condition, apply("or", apply("lt", place, first), better))
        return [select(take, at, place), select(take, term, best)]

    def result(old: Sequence[Expr]) -> Expr:
        """Even with no terms it lies in the counter's range, which a load at that index relies on."""
        return clamp(old[0], first, counter.range.hi)

    places = hull([(first - 1).range, counter.range])
    bests = FULL[term.type] if term.type.is_float else term.range
    return Fold([first - 1, neutral(kind[3:], term)], [places, bests], step, result)


def _compensated_step(old: Sequence[Expr], term: Expr, *_: Expr) -> list[Expr]:
    total = old[0] + term
    taken = total - old[0]
    return [total, old[1] + ((old[0] - (total - taken)) + (term - taken))]


def _compensated_result(old: Sequence[Expr]) -> Expr:
    """An infinite sum leaves a NaN for its error."""
    return select(apply("eq", old[1], old[1]), old[0] + old[1], old[0])


def renamed(reduce: Expr) -> tuple[Expr, Expr, list[Expr]]:
    """The term, condition and indices, with indices that nothing else has."""
    parts = list(reduce.args)
    for position in range(2, len(parts)):
        old = parts[position]
        parts = replace(parts, {old: index(Name(old.data.label), *old.args)})
    return parts[0], parts[1], parts[2:]
