"""The innermost loop of a definition: vectors over its interior, and one scalar loop for whatever is left."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from lamina.analysis.algebra import apply, ceildiv, floordiv, maximum, rebuilt, replace, rewrite, select
from lamina.analysis.bounds import Interval
from lamina.analysis.cost import constant_extent
from lamina.analysis.expr import ZERO, Expr, index, loads_in, postorder, terms_of
from lamina.analysis.stages import Definition, Stage
from lamina.dialects import facts
from lamina.passes.image.lowering.borders import Position, interior
from lamina.passes.image.lowering.loop_code import LoopCode

_MAX_PERIOD = 4


@dataclass
class Row:
    """The stores of one definition for each value of its innermost loop, with the short loops inside it unrolled."""

    code: LoopCode
    stage: Stage
    definition: Definition
    unrolled: Sequence[Expr]
    is_update: bool

    def stores(self, exprs: Sequence[Expr], unrolled: Sequence[Expr]) -> list[list[Expr]]:
        """The indices and then the value of each store."""
        points = itertools.product(
            *([loop.args[0] + i for i in range(constant_extent(loop) or 0)] for loop in unrolled)
        )
        return [replace(exprs, dict(zip(unrolled, point, strict=True))) for point in points]

    def write_stores(self, stores: Sequence[Sequence[Expr]]) -> None:
        for *indices, value in stores:
            if self.is_update:
                self.code.written(self.stage)
            self.code.store(self.stage, indices, value)

    def write_point(self) -> None:
        self.write_stores(self.stores([*self.definition.indices, self.definition.value], self.unrolled))

    def write(self, x: Expr, lanes: int, position: Position) -> None:
        code, (lo, hi) = self.code, x.args
        exprs = [*self.definition.indices, self.definition.value]
        fixed, period = frozenset(code.counters), _period(exprs, x)

        # A step of the fast loop covers a whole period of x, so that `x // 2` and `x % 2` are simple in it.
        step = x if period == 1 else index(x.data.label, ceildiv(lo, period), floordiv(hi + 1, period) - 1)
        phases = [expr for phase in range(period) for expr in replace(exprs, {x: period * step + phase})]
        (first, last), phases = interior(phases, step, fixed, lambda value: position(value * period))
        phases = rewrite(phases, lambda expr: _from_zero(expr, step))
        if any(step in loop.free for e in postorder(phases) if e.op == "reduce" for loop in e.args[2:]):
            lanes = 1
        channels = self._channels(phases, step) if period == 1 and lanes > 1 else 1

        count = maximum(last - first + 1, 0)
        overlaps = lanes > 1 and not self.is_update
        if overlaps:
            count = select(apply("lt", count * channels, lanes), 0, count)
        else:
            count = floordiv(count, lanes) * lanes
        marks = {facts.VECTORIZE: lanes, **({facts.OVERLAP: True} if overlaps else {})} if lanes > 1 else {}

        if channels > 1:
            flat = index("i", channels * step.args[0], channels * (step.args[1] + 1) - 1)
            with code.loop(flat, Interval(channels * first, channels * (first + count) - 1), marks):
                self.write_stores([replace(phases, {step: ZERO, self.unrolled[-1]: flat})])
        elif count is not ZERO:
            with code.loop(step, Interval(first, first + count - 1), marks):
                for phase in range(period):
                    self.write_stores(self.stores(phases[phase * len(exprs) : (phase + 1) * len(exprs)], self.unrolled))

        rest = index(x.data.label, lo, hi - period * count)
        if apply("lt", rest.args[1], lo).data != 1:
            with (
                code.loop(rest),
                code.counting(x, code.value(select(apply("lt", rest, period * first), rest, rest + period * count))),
            ):
                self.write_point()

    def _channels(self, exprs: Sequence[Expr], x: Expr) -> int:
        """The number of channels, if the row can run as one flat loop because each does the same, or else 1."""
        if len(self.unrolled) != 1 or self.unrolled[0].args[0] is not ZERO:
            return 1
        c, (*indices, value) = self.unrolled[0], exprs
        channels = constant_extent(c) or 1

        def operands(expr: Expr) -> Sequence[Expr]:
            if expr.op != "load":
                return expr.args
            terms = terms_of(self.code.buffers[expr.data].layout.address(expr.args))[0]
            moves_flat = terms.get(x, 0) == channels * terms.get(c, 0)
            return [term for term in terms if not (moves_flat and term in (x, c))]

        reached = set(postorder([value], operands))
        store = terms_of(self.code.buffers[self.stage].layout.address(indices))[0]
        return (
            channels if x not in reached and c not in reached and (store.get(x), store.get(c)) == (channels, 1) else 1
        )


def _period(exprs: Sequence[Expr], x: Expr) -> int:
    """The least common multiple of the small constants by which indices divide x."""
    *indices, value = exprs
    indices += [i for read in loads_in([value]) for i in read.args]
    divisions = [e for e in postorder(indices) if e.op in ("floordiv", "mod") and x in e.free and not e.arrays]
    period = math.lcm(
        *(e.args[1].data for e in divisions if e.args[1].is_constant and 0 < e.args[1].data <= _MAX_PERIOD)
    )
    return period if period <= _MAX_PERIOD else 1


def _from_zero(expr: Expr, x: Expr) -> Expr:
    """A reduction whose loops start at zero where they moved with x, so that all lanes may run them together."""
    if expr.op != "reduce" or expr.data.startswith("arg"):
        return expr
    parts = list(expr.args)
    for position in range(2, len(parts)):
        loop = parts[position]
        if x in loop.args[0].free:
            moved = index(loop.data.label, ZERO, loop.args[1] - loop.args[0])
            parts = replace(parts, {loop: loop.args[0] + moved})
            parts[position] = moved
    return rebuilt(expr, parts)
