"""Estimates of size and work, at typical sizes. They steer choices, and never decide a result."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from lamina.analysis.algebra import all_of, apply, floordiv, most_points, replace, rewrite
from lamina.analysis.bounds import Box, Footprints, Interval, restricted, whole
from lamina.analysis.expr import ONE, Expr, const, index, loads_in, may_overflow, postorder, symbol, terms_of
from lamina.analysis.ranges import narrowest
from lamina.analysis.reciprocals import split_reciprocal
from lamina.analysis.stages import Definition, Pipeline, Stage, control_of, walk
from lamina.scalars import I64, MATH_FUNCTIONS

TYPICAL_SIZE = 1024
SHORT_LOOP = 4  # a loop of at most this many rounds, such as one over channels, is unrolled rather than vectorized
LONG_LOOP = 16  # a loop of more rounds than this is taken for one over rows or columns
JAMMED_ROWS = 8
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
    return min(lanes, 1 << max(most_points([loop]).bit_length() - 1, 0))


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


def jammed(exprs: Sequence[Expr], row: Expr, rows: int = JAMMED_ROWS) -> tuple[Expr, list[Expr]]:
    """A counter for the first of several rows, and the expressions for each of those rows in turn.

    They hold where `is_in_phase` does, which makes `y // 2` and `y % 2` simple in them.
    """
    top, phase = index(row.data.label, row.args[0], row.args[1] - (rows - 1)), terms_of(row.args[0])[1]

    def in_phase(expr: Expr, below: int) -> Expr:
        (shift, d), start = ((expr.args[0] - row).data + below, expr.args[1].data), top - phase
        return const((phase + shift) % d) if expr.op == "mod" else floordiv(start, d) + (phase + shift) // d

    divisions = _row_divisions(exprs, row, rows)
    copies = ({row: top + below} | {e: in_phase(e, below) for e in divisions} for below in range(rows))
    return top, [expr for copy in copies for expr in replace(exprs, copy)]


def is_in_phase(exprs: Sequence[Expr], row: Expr, rows: int) -> Expr:
    """Whether the rows start where a block does, as they do in all but a few written schedules."""
    start = row.args[0] - terms_of(row.args[0])[1]
    return all_of(apply("eq", apply("mod", start, e.args[1]), 0) for e in _row_divisions(exprs, row, rows))


def _row_divisions(exprs: Sequence[Expr], row: Expr, rows: int) -> list[Expr]:
    divisions = (e for e in postorder(exprs) if e.op in ("floordiv", "mod") and e.type is I64 and row in e.free)
    by_constants = (e for e in divisions if e.args[1].is_constant and (e.args[0] - row).is_constant)
    return [e for e in by_constants if e.args[1].data > 0 and not rows % e.args[1].data and not may_overflow(e.args[0])]


def jammed_arithmetic(definition: Definition, row: int, column: int) -> float:
    """The cost of one point in each of several rows, which compute what they share once."""
    return arithmetic(jammed([definition.value], definition.loops[row])[1], frozenset([definition.loops[column]]))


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


class Typical:
    """Puts typical values in the place of sizes, and of the parameters that bound loops.

    A parameter elsewhere in an index keeps its whole range: a box that it shifts could be of any size.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        # A twin has its parameter's range, so that bounds inferred with it overflow where the real ones would.
        self.twins = {p: symbol(p.data.label, p.type, p.range) for p in pipeline.typical if p.op == "symbol"}
        self.bounding = dict.fromkeys(pipeline.sizes, const(TYPICAL_SIZE)) | pipeline.estimates
        self.bounding |= {twin: pipeline.typical[parameter] for parameter, twin in self.twins.items()}
        self.all = self.bounding | pipeline.typical

    def __call__(self, exprs: Sequence[Expr]) -> list[Expr]:
        return replace(self.in_loops(exprs), self.bounding)

    def in_loops(self, exprs: Sequence[Expr]) -> list[Expr]:
        """With twins for the parameters in the bounds of loops, which later get typical values as the sizes do."""
        if not self.twins:
            return list(exprs)
        return rewrite(exprs, self._with_twins)

    def _with_twins(self, expr: Expr) -> Expr:
        """A parameter that bounds a loop also gets its twin beside that loop's counter, as in `x + i - radius`."""
        if expr.op == "index":
            return index(expr.data, *replace(expr.args, self.twins))
        if expr.op != "load":
            return expr
        bounding = set(postorder(expr.free))
        return replace([expr], {p: twin for p, twin in self.twins.items() if twin in bounding})[0]

    def values(self, exprs: Sequence[Expr]) -> list[Expr]:
        return replace(exprs, self.all)

    def box(self, stage: Stage, box: Box) -> Box:
        ends = (replace(bounds, self.bounding) for bounds in box)
        box = tuple(Interval(const(lo.range.lo), const(hi.range.hi)) for lo, hi in ends)
        return (
            box if stage.extents is None else tuple(map(Interval.intersection, box, whole(self.values(stage.extents))))
        )


_typical = WeakKeyDictionary[Pipeline, tuple[object, dict[Stage, list[Definition]]]]()


def typical_definitions(pipeline: Pipeline) -> dict[Definition, Definition]:
    """Each definition, as it is at typical sizes. Pass after pass asks this of a pipeline that has not changed."""
    contents, known = pipeline.contents, _typical.get(pipeline)
    if not known or known[0] != contents:
        known = _typical[pipeline] = contents, _at_typical_sizes(pipeline)
    return {
        each: likely
        for stage in pipeline.stages
        for each, likely in zip(stage.definitions, known[1][stage], strict=True)
    }


def _at_typical_sizes(pipeline: Pipeline) -> dict[Stage, list[Definition]]:
    typical, footprints, found = Typical(pipeline), Footprints(), defaultdict[Stage, list[Definition]](list)
    for step, _ in reversed(list(walk(pipeline.steps))):
        if not isinstance(step, Stage):
            footprints.add(typical(loads_in(control_of(step))))
            continue
        box = typical.box(step, footprints.box(step) or whole([ONE] * len(step.axes)))
        for definition in step.definitions:
            exprs = typical(restricted([*definition.exprs, *definition.loads], step.axes, box))
            found[step].append(definition.with_exprs(exprs[: len(definition.exprs)]))
            footprints.add(exprs[len(definition.exprs) :])
    return found
