"""What each kind of reduction computes, as accumulators and a step, for unrolled code and for loops alike.

The kinds are `sum`, `prod`, `min`, `max`, `argmin`, `argmax`, `median`, and `ordered_sum` and `ordered_prod` for
floats that may not be reordered. A `wrapping_sum` is `wrap_i32` of a `sum` of dot products, which 32 bits accumulate.
Only `argmin`, `argmax` and `median` keep a condition: the others put it in the term.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lamina.analysis.algebra import all_of, apply, clamp, most_points, reduction, replace, select
from lamina.analysis.expr import Array, Expr, Name, index, loads_in, reductions_in
from lamina.analysis.ranges import FULL, Range, hull
from lamina.scalars import F32, F64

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


@dataclass(frozen=True)
class Folds:
    """Several reductions in one loop, with their accumulators in one list."""

    parts: Sequence[Fold]

    @property
    def initial(self) -> list[Expr]:
        return [value for part in self.parts for value in part.initial]

    @property
    def ranges(self) -> list[Range]:
        return [known for part in self.parts for known in part.ranges]

    def step(self, old: Sequence[Expr], terms: Sequence[Expr], at: Expr) -> list[Expr]:
        """`terms` holds each part's term and condition."""
        parts = zip(self._apart(old), terms[::2], terms[1::2], strict=True)
        return [new for (part, own), term, condition in parts for new in part.step(own, term, condition, at)]

    def results(self, accumulators: Sequence[Expr]) -> list[Expr]:
        return [part.result(own) for part, own in self._apart(accumulators)]

    def _apart(self, accumulators: Sequence[Expr]) -> list[tuple[Fold, list[Expr]]]:
        remaining = iter(accumulators)
        return [(part, [next(remaining) for _ in part.initial]) for part in self.parts]


def neutral(kind: str, term: Expr) -> Expr:
    """The term that changes nothing. An integer's is taken from its range, to keep lanes narrow."""
    if kind in ("min", "max"):
        ends = (-math.inf, math.inf) if term.type.is_float else term.range
        return term.like(ends[kind == "min"])
    return term.like(1 if kind.endswith("prod") else 0)


def fold(reduce: Expr, fuses: bool = False) -> Fold:
    """`fuses`: whether a float product is added with one rounding."""
    kind, (term, _, *indices) = reduce.data, reduce.args
    if kind in ("argmin", "argmax"):
        return _first_best(kind, term, indices[0])
    if kind == "wrapping_sum":
        return Fold([term.like(0)], [reduce.range], _wrapping_step)
    is_widened = term.op == "to_f64" and term.args[0].type is F32  # and so has bits to spare
    if kind == "sum" and term.type is F64 and not is_widened and most_points(indices) > PLAIN_SUM_TERMS:
        return Fold([term.like(0)] * 2, [FULL[F64]] * 2, _compensated_step, _compensated_result)
    if fuses and kind == "sum" and term.type.is_float:
        return Fold([term.like(0)], [reduce.range], _fused_step)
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


def _wrapping_step(old: Sequence[Expr], term: Expr, *_: Expr) -> list[Expr]:
    return [apply("wrap_i32", term + old[0])]


def _fused_step(old: Sequence[Expr], term: Expr, *_: Expr) -> list[Expr]:
    return [apply("fma", *term.args, old[0]) if term.op == "mul" else term + old[0]]


def _compensated_step(old: Sequence[Expr], term: Expr, *_: Expr) -> list[Expr]:
    total = old[0] + term
    taken = total - old[0]
    return [total, old[1] + ((old[0] - (total - taken)) + (term - taken))]


def _compensated_result(old: Sequence[Expr]) -> Expr:
    """An infinite sum leaves a NaN for its error."""
    return select(apply("eq", old[1], old[1]), old[0] + old[1], old[0])


def slid_arrays(reduce: Expr, offset: Expr) -> list[Array]:
    """Those that it reads at a sum of one of its counters and a point outside it, as a window does."""
    reads = loads_in(reduce.args[:2])
    return [
        read.data for read in reads if any(offset in i.free and i.free & reduce.free - offset.free for i in read.args)
    ]


def renamed(exprs: Sequence[Expr], loops: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """The parts of a reduction and its indices, with indices that nothing else has."""
    parts = [*exprs, *loops]
    for position in range(len(exprs), len(parts)):
        old = parts[position]
        parts = replace(parts, {old: index(Name(old.data.label), *old.args)})
    return parts[: len(exprs)], parts[len(exprs) :]


def bounds_a_reduction(counter: Expr, exprs: Sequence[Expr]) -> bool:
    """If so, lanes along the counter would not run the reduction's loops together."""
    return any(counter in loop.free for e in reductions_in(exprs) for loop in e.args[2:])


def exists(condition: Expr, loops: Sequence[Expr]) -> Expr:
    """One if the condition holds at some point of the loops, or else zero."""
    return greatest_code(apply("to_i64", condition), loops)


def greatest_code(code: Expr, loops: Sequence[Expr]) -> Expr:
    """The greatest of a non-negative integer over the loops, or zero if they are empty."""
    if loops and all(loop in code.free and not loop.args[0].free | loop.args[1].free for loop in loops):
        return select(all_of(apply("le", *loop.args) for loop in loops), reduction("max", code, loops), 0)
    for loop in reversed(loops):
        code = select(apply("le", *loop.args), reduction("max", code, [loop]) if loop in code.free else code, 0)
    return code
