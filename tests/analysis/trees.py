"""Random expressions, each built both by the algebra and, at random points, by `lamina.scalars` alone."""

import math
import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lamina.analysis.algebra import apply
from lamina.analysis.expr import const, index, postorder, symbol
from lamina.analysis.ranges import FULL, Range
from lamina.scalars import BOOL, F32, F64, I64, OPERATIONS

POINTS = 64
SMALL = [-7, -3, -2, -1, 0, 1, 2, 3, 4, 5, 8, 63, 64, 255]
EXTREME = [sign * 2**bits + step for bits in (7, 8, 15, 16, 31, 32, 62) for sign in (1, -1) for step in (-1, 0)]
EXTREME += FULL[I64][:2]
FLOATS = [
    sign * size for size in (0.0, 1e-45, 0.1, 0.5, 1, 2.5, 255.5, 2**31, 2**63, 3e38, math.inf) for sign in (1, -1)
]
INDEXING = ["add", "add", "sub", "sub", "mul", "floordiv", "mod", "min", "max", "lt", "le", "select"]


def law(test):
    """Runs a test on the same random generators every time."""
    generators = st.integers(0, 2**32).map(random.Random)
    return settings(max_examples=200, derandomize=True, database=None, deadline=None)(given(rng=generators)(test))


def evaluate(root, leaves):
    """An expression's value at each point, from those of its leaves."""
    found = dict(leaves)
    for expr in postorder([root], lambda e: () if e in leaves else e.args):
        if expr in leaves:
            continue
        args = [found[arg] for arg in expr.args]
        if expr.is_constant:
            found[expr] = np.full(len(next(iter(leaves.values()))), expr.data, expr.type.dtype)
        elif expr.op == "sum":
            found[expr] = sum(c * arg for c, arg in zip(expr.data[0], args, strict=True)) + expr.data[1]
        elif expr.op == "assume":
            assert contains(expr.range, args[0]), expr
            found[expr] = args[0]
        else:
            found[expr] = OPERATIONS["to_i64" if expr.op == "truncate" else expr.op](*args)
    return found[root]


def contains(known, values):
    return bool(np.where(values != values, known.nan, (known.lo <= values) & (values <= known.hi)).all())


def integers_between(rng, lo, hi):
    """The ends and their neighbours are the likeliest."""
    return min(max(rng.choice([lo, lo + 1, hi - 1, hi, rng.choice(SMALL), rng.randint(lo, hi)]), lo), hi)


class Forest:
    """`made` pairs each simplified expression with the values that the operations, as written, give."""

    def __init__(self, rng, names=tuple(OPERATIONS), size=30):
        self.rng, self.leaves, self.made = rng, {}, []
        for number in range(3):
            lo, hi = sorted(rng.sample(rng.choice([SMALL, SMALL, SMALL + EXTREME]), 2))
            self._leaf(symbol(f"n{number}", I64, Range(lo, hi)), [integers_between(rng, lo, hi) for _ in range(POINTS)])
        self._leaf(symbol("b", BOOL), rng.choices([False, True], k=POINTS))
        for type in (F32, F64):
            numbers = sorted(const(number, type).data for number in rng.sample(FLOATS, 4))
            nan = rng.random() < 0.3
            leaf = symbol(type.name, type, Range(numbers[0], numbers[-1], nan))
            self._leaf(leaf, rng.choices(numbers + [math.nan] * nan, k=POINTS))
        for step in range(size):
            self._counter() if step % 8 == 3 else self._operation(OPERATIONS[rng.choice(names)])

    @property
    def integers(self):
        return [(expr, values) for expr, values in self.made if expr.type is I64]

    def _leaf(self, expr, values):
        self.leaves[expr] = np.array(values, expr.type.dtype)
        self.made.append((expr, self.leaves[expr]))

    def _operand(self, type):
        if self.rng.random() < 0.75:
            return self.rng.choice([pair for pair in self.made if pair[0].type is type][-8:])
        numbers = [*FLOATS, math.nan] if type.is_float else [0, 1] if type is BOOL else 4 * SMALL + EXTREME
        expr = const(self.rng.choice(numbers), type)
        return expr, np.full(POINTS, expr.data, type.dtype)

    def _counter(self):
        """A loop's counter, between two earlier values that leave it at least one round at every point."""
        for _ in range(10):
            (lo, los), (hi, his) = self._operand(I64), self._operand(I64)
            if (los <= his).all():
                values = [integers_between(self.rng, *ends) for ends in zip(los.tolist(), his.tolist(), strict=True)]
                self._leaf(index(f"i{len(self.leaves)}", lo, hi), values)
                return

    def _operation(self, operation):
        type = I64 if I64 in operation.takes and self.rng.random() < 0.6 else self.rng.choice(operation.takes)
        types = [BOOL, type, type] if operation.name == "select" else [type] * operation.arity
        exprs, values = zip(*map(self._operand, types), strict=True)
        self.made.append((apply(operation.name, *exprs), operation(*values)))
