"""Takes the term of a weighted sum apart, into factors that each depend on as little as possible."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from lamina.analysis.algebra import apply, replace, select
from lamina.analysis.cost import constant_extent
from lamina.analysis.expr import Expr, const
from lamina.analysis.stages import looked_up
from lamina.scalars import I64

_MAX_FACTORS = 8
_MAX_SIDE = 25
_ULPS = 4  # as far as a math function may be off


def factors(term: Expr, window: Sequence[Expr]) -> list[Expr]:
    return [part for factor in _products(term) for part in _by_axis(factor, window) or [factor]]


def _products(term: Expr) -> list[Expr]:
    found, pending = list[Expr](), [term]
    while pending and len(found) + len(pending) < _MAX_FACTORS:
        factor = pending.pop()
        if factor.op == "mul":
            pending += factor.args
        elif factor.op == "sum" and len(factor.args) == 1 and not factor.data[1]:
            pending += [factor.args[0], const(factor.data[0][0])]
        elif factor.op in ("to_f32", "to_f64") and factor.args[0].type is I64 and factor.range.magnitude < 2**24:
            found += (apply(factor.op, part) for part in _products(factor.args[0]))
        else:
            found.append(factor)
    return found + pending


def _by_axis(weight: Expr, window: Sequence[Expr]) -> list[Expr] | None:
    """A weight for each row and one for each column, if a matrix of constants is their product."""
    if weight.free != frozenset(window) or (matrix := _constants(looked_up(weight), window)) is None:
        return None
    row, column = np.unravel_index(np.argmax(abs(matrix)), matrix.shape)
    if not 0 < abs(matrix[row, column]) < 2**31:
        return None
    if weight.type is I64:
        across = matrix[row] // math.gcd(*matrix[row])
        down, tolerance = matrix[:, column] // across[column], 0
    else:
        across = matrix[row] / matrix[row, column]
        down, tolerance = matrix[:, column], _ULPS * np.finfo(weight.type.dtype).eps
    if np.any(abs(np.outer(down, across) - matrix) > tolerance * abs(matrix)):
        return None
    return [_entry([weight.like(n) for n in numbers], i) for numbers, i in zip((down, across), window, strict=True)]


def _constants(weight: Expr, window: Sequence[Expr]) -> np.ndarray | None:
    sides = [constant_extent(offset) or 0 for offset in window]
    if len(window) != 2 or not all(1 < side <= _MAX_SIDE for side in sides):
        return None
    numbers: list[float] = []
    for point in np.ndindex(*sides):
        (value,) = replace([weight], {i: i.args[0] + step for i, step in zip(window, point, strict=True)})
        if not value.is_constant:
            return None
        numbers.append(value.data)
    return np.array(numbers, object if weight.type is I64 else float).reshape(sides)


def _entry(values: Sequence[Expr], offset: Expr) -> Expr:
    """Choices that fold away when the window is unrolled."""
    steps = enumerate(values[1:], 1)
    return reduce(lambda rest, at: select(apply("eq", offset - offset.args[0], at[0]), at[1], rest), steps, values[0])
