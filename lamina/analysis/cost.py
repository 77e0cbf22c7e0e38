"""Estimates of size and work, for definitions at typical sizes. They steer choices, and never decide a result."""

import itertools
import math
from collections.abc import Iterable, Sequence

from lamina.analysis.algebra import most_points
from lamina.analysis.bounds import Box, Interval
from lamina.analysis.expr import Expr, loads_in, postorder, terms_of
from lamina.analysis.ranges import narrowest
from lamina.analysis.reciprocals import split_reciprocal
from lamina.analysis.stages import Definition
from lamina.integers import power_of_two_below
from lamina.scalars import I64, MATH_FUNCTIONS

SHORT_LOOP = 4  # a loop of at most this many rounds, such as one over channels, is unrolled rather than vectorized
LONG_LOOP = 16  # a loop of more rounds than this is taken for one over rows or columns
STORING = 3  # what a store and its loop cost, in vector instructions
GATHER = 12
_ROW_LOOKUP = 3  # of a row of a table, which fills a vector
_ROUNDS_FROM_DATA = 8  # the guess for a loop whose bounds are loaded

_FREE = ("const", "symbol", "index", "variable", "assume")
_COSTS = {**dict.fromkeys(MATH_FUNCTIONS, 30), "pow": 80, "div": 6, "sqrt": 6}


def rounds(loop: Expr) -> int:
    """About how often a loop runs, once its bounds are typical."""
    return min(most_points([loop]), _ROUNDS_FROM_DATA) if loop.arrays else most_points([loop])


def constant_extent(loop: Expr) -> int | None:
    extent = Interval(*loop.args).extent
    return extent.data if extent.is_constant else None


def can_unroll(loop: Expr) -> bool:
    return (extent := constant_extent(loop)) is not None and 0 < extent <= SHORT_LOOP


def lanes_within(lanes: int, loop: Expr) -> int:
    """As many, or fewer if the loop could never fill them."""
    return min(lanes, power_of_two_below(most_points([loop])))


def accumulator_bytes(reduce: Expr) -> int:
    return (narrowest(reduce.range) if reduce.type is I64 else reduce.type).dtype.itemsize


def volume(box: Box) -> int:
    return math.prod(max(bounds.hi.range.hi - bounds.lo.range.lo + 1, 0) for bounds in box)


def arithmetic(roots: Iterable[Expr], varying: frozenset[Expr] | None = None) -> float:
    """About how many vector instructions the values take. What no `varying` index changes is hoisted, and so free."""

    def operands(expr: Expr) -> Sequence[Expr]:
        if not varies(expr) or expr.op in ("index", "reduce"):
            return ()
        return [i for i in expr.args if i.arrays] if expr.op == "load" else expr.args

    def varies(expr: Expr) -> bool:
        return varying is None or not expr.free.isdisjoint(varying)

    def own(expr: Expr) -> float:
        if expr.op == "reduce":
            return math.prod(map(rounds, expr.args[2:])) * (1 + arithmetic(expr.args[:2]))
        if expr.op == "load":
            keys = [i for i in expr.args if i.arrays and varies(i)]
            along = expr.args[-1] if keys else expr
            is_row = along.op == "index" and varies(along) and not any(along in key.free for key in keys)
            return 1 if not keys else _ROW_LOOKUP if is_row else GATHER
        if expr.op == "sum":
            return len(expr.args) - 1 + sum(abs(c) != 1 for c in set(expr.data[0])) + bool(expr.data[1])
        if expr.op in ("floordiv", "mod"):
            by_constant = expr.type is I64 and expr.args[1].is_constant
            is_cheap = by_constant and (expr.args[1].data.bit_count() == 1 or expr.args[0].range.magnitude < 2**16)
            return 2 if is_cheap else 8 if by_constant else 20
        if expr.op == "div" and is_by_products(*expr.args):
            return 2
        return 0 if expr.op in _FREE else _COSTS.get(expr.op, 1)

    def is_border_test(expr: Expr) -> bool:
        test = expr.args[0] if expr.op == "select" else expr
        return test.op in ("lt", "le", "and") and not test.arrays

    return sum(own(expr) for expr in postorder(roots, operands) if varies(expr) and not is_border_test(expr))


def is_by_products(dividend: Expr, divisor: Expr) -> bool:
    """Whether a float quotient needs no division."""
    if not divisor.is_constant:
        return False
    is_integer = dividend.op == "to_f32" and dividend.args[0].type is I64
    is_power_of_two = abs(math.frexp(divisor.data)[0]) == 0.5
    return is_power_of_two or (is_integer and bool(split_reciprocal(divisor.data, dividend.args[0].range)))


def gathers_records(value: Expr, field: Expr) -> bool:
    """Whether vectors along `field` would load records at loaded indices, and compute nothing else from loaded data."""
    along = [e for e in postorder([value], lambda e: e.args if field in e.free else ()) if field in e.free]
    reads = [expr for expr in along if expr.op == "load"]
    shared = (arg for expr in along for arg in expr.args if arg.arrays and field not in arg.free)
    is_loaded = all(term.op == "load" or not term.arrays for arg in shared for term in terms_of(arg)[0])
    is_dense = all(field in read.args[-1].free for read in reads)
    is_dense &= all(field not in key.free for read in reads for key in loads_in(read.args))
    return is_loaded and is_dense and any(i.arrays for read in reads for i in read.args)


def long_loops(typical: Definition) -> list[int]:
    return [position for position, loop in enumerate(typical.loops) if rounds(loop) > LONG_LOOP]


def is_warped(read: Expr, column: Expr) -> bool:
    """Whether the row that it reads is computed from the column, so that no processor can guess what comes next."""
    return len(read.args) > 1 and any(e.type.is_float and column in e.free for e in postorder(read.args[:1]))


def walks_down_columns(definition: Definition, row: int, column: int) -> bool:
    """Whether some load moves to another row with each column, and along a row with each row, as in a transpose."""
    y, x = definition.loops[row], definition.loops[column]
    return any(
        x in outer.free and y not in outer.free and y in inner.free and x not in inner.free
        for read in definition.loads
        for outer, inner in itertools.pairwise(read.args)
    )
