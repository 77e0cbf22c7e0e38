"""Small sums, choices and quotients of expressions, which the algorithms share."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from lamina.analysis.algebra import apply, reduction, select
from lamina.analysis.expr import ZERO, Expr, const, index
from lamina.dialects.tensor import functions

_MOST_WRITTEN_OUT = 25


def over_window(function: str, window: Sequence[int], term: Callable[[Sequence[Expr | int]], Expr]) -> Expr:
    """The `sum` or `max` of a term at each tap. A small window is written out, and so is each row of a larger one."""
    if math.prod(window) <= _MOST_WRITTEN_OUT:
        taps = reduce(lambda heads, n: [[*head, k] for head in heads for k in range(n)], window, [list[int]()])
        return reduce(lambda a, b: apply("add" if function == "sum" else "max", a, b), map(term, taps))
    first = index(f"k{len(window)}", ZERO, const(window[0] - 1))
    return reduction(function, over_window(function, window[1:], lambda rest: term([first, *rest])), [first])


def chosen(number: Expr, choices: Sequence[Expr]) -> Expr:
    """The choice with that number. Unrolling the loop that counts it leaves no test."""
    tests = reversed([*enumerate(choices[:-1])])
    return reduce(lambda rest, each: select(apply("eq", number, each[0]), each[1], rest), tests, choices[-1])


def total(terms: Sequence[Expr]) -> Expr:
    return reduce(lambda a, b: a + b, terms)


def square(value: Expr) -> Expr:
    return value * value


def product(a: Expr, b: Expr, is_bf16: bool) -> Expr:
    return functions.in_bf16(apply, a) * functions.in_bf16(apply, b) if is_bf16 else a * b


def quotient(total: Expr, count: Expr) -> Expr:
    if total.type.is_float:
        return apply("div", total, apply(f"to_{total.type.name}", count))
    return functions.nearest_quotient(apply, total, count)
