"""The innermost loop of a definition: vectors over its interior, and one scalar loop for whatever is left."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lamina.analysis.algebra import apply, ceildiv, floordiv, maximum, minimum, rebuilt, replace, rewrite, select
from lamina.analysis.bounds import Interval
from lamina.analysis.cost import JAMMED_ROWS, can_unroll, constant_extent, jammed, lanes_within
from lamina.analysis.expr import ONE, TRUE, ZERO, Expr, index, loads_in, postorder
from lamina.analysis.stages import Definition, Stage
from lamina.dialects import facts
from lamina.passes.image.lowering.borders import Ruler, interior
from lamina.passes.image.lowering.channels import is_flat
from lamina.passes.image.lowering.loop_code import LoopCode

_MAX_PERIOD = 4


@dataclass(frozen=True)
class _Interior:
    """The fast loop. A step covers a whole period of x, so that `x // 2` and `x % 2` are simple in it."""

    step: Expr
    first: Expr
    count: Expr
    period: int
    channels: Expr | None  # how many, if they run with x as one flat loop
    marks: Mapping[str, int]
    exprs: list[Expr]  # the indices and the value, for each x of a period in turn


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

    @property
    def exprs(self) -> list[Expr]:
        return [*self.definition.indices, self.definition.value]

    def write_point(self) -> None:
        with self.code.loop(self.unrolled[0]) if self.counts_channels else contextlib.nullcontext():
            self.write_stores(self.stores(self.exprs, () if self.counts_channels else self.unrolled))

    @property
    def counts_channels(self) -> bool:
        """Whether the one inner loop is over channels that are too many, or of unknown number, to unroll."""
        return not all(map(can_unroll, self.unrolled))

    def write(self, x: Expr, lanes: int, ruler: Ruler) -> None:
        fast = self._plan(x, lanes, ruler)
        if self.counts_channels and not fast.channels:
            (c,) = self.unrolled
            along_channels = Ruler(ruler.typical, ruler.typical([c])[0].range)
            with self.code.loop(x):
                dataclasses.replace(self, unrolled=()).write(c, lanes_within(lanes, c), along_channels)
        else:
            self._write_interior(fast, fast.exprs)
            self._write_rest(fast, x)

    def write_jammed(self, y: Expr, x: Expr, lanes: int, down: Ruler, across: Ruler) -> None:
        """Opens the loop over rows too. The interior of each full block of rows, clear of the borders, is one loop."""
        code, fast, (lo, hi) = self.code, self._plan(x, lanes, across), y.args
        top, exprs = jammed(fast.exprs, y)
        clear, exprs = interior(exprs, top, frozenset(code.counters), down)
        with code.loop(block := index("block", ZERO, floordiv(hi - lo, JAMMED_ROWS))):
            start = lo + JAMMED_ROWS * block
            if_clear = clear.intersection(Interval(start, start))
            with code.loop(top, if_clear):
                self._write_interior(fast, exprs)
            with code.loop(y, Interval(start, minimum(start + JAMMED_ROWS - 1, hi))):
                left = select(apply("le", *if_clear), 0, fast.count)
                self._write_interior(dataclasses.replace(fast, count=left), fast.exprs)
                self._write_rest(fast, x)

    def _plan(self, x: Expr, lanes: int, ruler: Ruler) -> _Interior:
        (lo, hi), period = x.args, _period(self.exprs, x)
        step = x if period == 1 else index(x.data.label, ceildiv(lo, period), floordiv(hi + 1, period) - 1)
        exprs = [expr for phase in range(period) for expr in replace(self.exprs, {x: period * step + phase})]
        (first, last), exprs = interior(exprs, step, frozenset(self.code.counters), ruler.in_steps_of(period))
        exprs = rewrite(exprs, lambda expr: _from_zero(expr, step))
        if any(step in loop.free for e in postorder(exprs) if e.op == "reduce" for loop in e.args[2:]):
            lanes = 1
        channels = None
        if period == 1 and lanes > 1 and len(self.unrolled) == 1:
            c = self.unrolled[0]
            channels = Interval(*c.args).extent if is_flat(self.stage, exprs, step, c, self.code.buffers) else None
        count, marks = maximum(last - first + 1, 0), {facts.VECTORIZE: lanes} if lanes > 1 else {}
        if lanes > 1 and not self.is_update:
            count, marks[facts.OVERLAP] = select(apply("lt", count * (channels or 1), lanes), 0, count), True
        else:
            count = floordiv(count, lanes) * lanes
        return _Interior(step, first, count, period, channels, marks, exprs)

    def _write_interior(self, fast: _Interior, exprs: Sequence[Expr]) -> None:
        counter, k, unrolled, size = fast.step, fast.channels or ONE, self.unrolled, len(self.exprs)
        if fast.channels:
            counter, unrolled = index("i", k * counter.args[0], k * (counter.args[1] + 1) - 1), ()
            exprs = replace(exprs, {fast.step: ZERO, self.unrolled[0]: counter})
        if fast.count is not ZERO:
            with self.code.loop(counter, Interval(k * fast.first, k * (fast.first + fast.count) - 1), fast.marks):
                for start in range(0, len(exprs), size):
                    self.write_stores(self.stores(exprs[start : start + size], unrolled))

    def _write_rest(self, fast: _Interior, x: Expr) -> None:
        """The points on both sides of the interior."""
        code, (lo, hi), skipped = self.code, x.args, fast.period * fast.count
        if apply("lt", hi - skipped, lo) is not TRUE:
            with code.loop(rest := index(x.data.label, lo, hi - skipped)):
                at = select(apply("lt", rest, fast.period * fast.first), rest, rest + skipped)
                with code.counting(x, code.value(at)):
                    self.write_point()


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
