"""The innermost loop of a definition: vectors over its interior, and one scalar loop for whatever is left."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from lamina.analysis.algebra import (
    all_of,
    apply,
    ceildiv,
    floordiv,
    maximum,
    rebuilt,
    replace,
    rewrite,
    select,
)
from lamina.analysis.bounds import Interval
from lamina.analysis.cost import can_unroll, constant_extent, lanes_within
from lamina.analysis.expr import ONE, TRUE, ZERO, Expr, const, index, loads_in, postorder
from lamina.analysis.jamming import is_in_phase, jammed
from lamina.analysis.reductions import bounds_a_reduction
from lamina.analysis.stages import Stage
from lamina.dialects import facts
from lamina.passes.image.lowering.borders import Ruler, interior
from lamina.passes.image.lowering.channels import is_flat
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.passes.image.lowering.prefetches import Stream, prefetch_alongside, prefetch_gathers
from lamina.passes.image.lowering.shortcuts import write_with_shortcut
from lamina.scalars import I64

_MAX_PERIOD = 4
_ALIGNED_VECTORS = 16  # a row of fewer does not make up for the one more that aligning it takes
_FEWER_LANES = {32: 8, 64: 16, 128: 16, 256: 16}  # for a row that is shorter than its vector
_MAX_COPIED = 200  # expressions in a body that is written a second time for that, which costs compile time
_MAX_SCALAR_PERIOD = 8  # of a row whose lanes are inside each point, so that a period costs no shuffles


class Lanes(NamedTuple):
    """A short loop, of whole vectors, that runs inside each step of a row."""

    counter: Expr
    width: int


@dataclass(frozen=True)
class _Interior:
    """The fast loop. A step covers a whole period of x, so that `x // 2` and `x % 2` are simple in it."""

    step: Expr
    first: Expr
    count: Expr
    period: int
    channel: Expr | None  # the loop that runs with x as one flat loop
    marks: Mapping[str, int]
    exprs: list[Expr]  # the indices and the value, for each x of a period in turn
    inside: Lanes | None
    short: "_Interior | None" = None  # the same with fewer lanes, which runs where this one cannot


class Jam(NamedTuple):
    """An unrolled loop inside a row that may, at the end of an axis, have fewer than its usual rounds."""

    counter: Expr
    rounds: int
    ruler: Ruler


@dataclass
class Row:
    """The stores of one definition for each value of its innermost loop, with the short loops inside it unrolled."""

    code: LoopCode
    stage: Stage
    exprs: Sequence[Expr]  # the indices, then the value
    unrolled: Sequence[Expr]
    is_update: bool
    inside: Lanes | None = None
    streams: Sequence[Stream] = ()
    may_be_short: bool = False

    @property
    def stores(self) -> list[Sequence[Expr]]:
        return self._stores(self._unrolled(self.exprs, self.unrolled))

    def write_point(self) -> None:
        with self._opened(self.inside):
            self._write_stores(self._unrolled(self.exprs, self.unrolled))

    def write(
        self,
        x: Expr,
        lanes: int,
        ruler: Ruler | None = None,
        period: int = 1,
        channel: Expr | None = None,
        jams: Sequence[Jam] = (),
    ) -> None:
        """Without a ruler, borders are not partitioned. A `channel` is a loop that has been fused with x."""
        if channel and can_unroll(channel):
            dataclasses.replace(self, unrolled=[channel]).write(x, lanes, ruler)
            return
        fast = self._plan(x, lanes, ruler, period, channel or (self.unrolled[0] if len(self.unrolled) == 1 else None))
        if channel and not fast.channel:
            with self.code.loop(x):
                self.write(channel, lanes_within(lanes, channel), ruler and ruler.along(channel))
            return
        with ExitStack() as loops:
            count = select(self._write_jammed(fast, jams), 0, fast.count) if jams else fast.count
            for jam in jams:
                loops.enter_context(self.code.loop(jam.counter))
            self._write_interior(dataclasses.replace(fast, count=count))
            if fast.short:
                dataclasses.replace(self, streams=())._write_interior(fast.short)
            self._write_rest(fast, x, channel)

    def _opened(self, lanes: Lanes | None) -> AbstractContextManager[object]:
        return self.code.loop(lanes.counter, marks={facts.VECTORIZE: lanes.width}) if lanes else nullcontext()

    def _unrolled(self, exprs: Sequence[Expr], loops: Sequence[Expr]) -> list[Expr]:
        """Takes and gives the indices and the value of one store after another."""
        values = ([loop.args[0] + i for i in range(constant_extent(loop) or 0)] for loop in loops)
        points = [dict(zip(loops, point, strict=True)) for point in itertools.product(*values)]
        return [expr for store in self._stores(exprs) for point in points for expr in replace(store, point)]

    def _stores(self, exprs: Sequence[Expr]) -> list[Sequence[Expr]]:
        return [exprs[start : start + len(self.exprs)] for start in range(0, len(exprs), len(self.exprs))]

    def _write_stores(self, exprs: Sequence[Expr]) -> None:
        stores = self._stores(exprs)
        self.code.reduce_together([value for *_, value in stores if self.stage not in value.arrays])
        for *indices, value in stores:
            if self.is_update:
                self.code.written(self.stage)
            self.code.store(self.stage, indices, value)

    def _write_jammed(self, fast: _Interior, jams: Sequence[Jam]) -> Expr:
        """Writes the interior of a full block that is clear of the borders as one loop. Gives whether that runs."""
        exprs, runs = fast.exprs, list[Expr]()
        with ExitStack() as loops:
            for counter, rounds, ruler in jams:
                in_phase, (top, exprs) = is_in_phase(exprs, counter, rounds), jammed(exprs, counter, rounds)
                clear, exprs = interior(exprs, top, self.code.fixed, ruler)
                clear = Interval(clear.lo, select(in_phase, clear.hi, clear.lo - 1))
                loops.enter_context(self.code.loop(top, clear))
                runs.append(apply("le", *clear))
            self._write_interior(dataclasses.replace(fast, exprs=exprs))
        return all_of(runs)

    def _plan(self, x: Expr, lanes: int, ruler: Ruler | None, period: int, channel: Expr | None) -> _Interior:
        most = _MAX_SCALAR_PERIOD if self.inside else _MAX_PERIOD
        (lo, hi), period = x.args, max(period, _period(self.exprs, x, most) if ruler else 1)
        inside, phases = self.inside, list(map(const, range(period)))
        if ruler and period == 1 and not channel and _has_cells(self.exprs, x, lanes):
            inside = Lanes(index("lane", ZERO, const(lanes - 1)), lanes)
            period, phases, lanes = lanes, [inside.counter], 1
        step = x if period == 1 else index(x.data.label, ceildiv(lo, period), floordiv(hi + 1, period) - 1)
        exprs = [expr for phase in phases for expr in replace(self.exprs, {x: period * step + phase})]
        if inside and inside is not self.inside:
            exprs = rewrite(exprs, lambda expr: _by_whole_vectors(expr, inside))
        first, last = step.args
        if ruler:
            (first, last), exprs = interior(exprs, step, self.code.fixed, ruler.in_steps_of(period))
        exprs = rewrite(exprs, lambda expr: _from_zero(expr, step))
        if bounds_a_reduction(step, exprs):
            lanes = 1
        if not (channel and period == 1 and lanes > 1 and is_flat(self.stage, exprs, step, channel, self.code.buffers)):
            channel = None
        count, marks = maximum(last - first + 1, 0), {facts.VECTORIZE: lanes} if lanes > 1 else {}
        if lanes == 1 or self.is_update:
            return _Interior(step, first, floordiv(count, lanes) * lanes, period, channel, marks, exprs, inside)
        elements = count * (Interval(*channel.args).extent if channel else 1)
        is_short, marks[facts.OVERLAP] = apply("lt", elements, lanes), True
        fast = _Interior(step, first, select(is_short, 0, count), period, channel, marks, exprs, inside)
        if self.may_be_short and (few := _FEWER_LANES.get(lanes)) and len([*postorder(exprs)]) <= _MAX_COPIED:
            fits = select(all_of([is_short, apply("le", few, elements)]), count, 0)
            short = dataclasses.replace(fast, count=fits, marks=marks | {facts.VECTORIZE: few})
            fast = dataclasses.replace(fast, short=short)
        if elements.range.hi >= _ALIGNED_VECTORS * lanes and apply("mod", first, lanes) is not ZERO:
            marks[facts.ALIGN] = True
        return fast

    def _write_interior(self, fast: _Interior) -> None:
        counter, k, unrolled, exprs = fast.step, ONE, self.unrolled, fast.exprs
        if fast.channel:
            k = Interval(*fast.channel.args).extent
            counter, unrolled = index("i", k * counter.args[0], k * (counter.args[1] + 1) - 1), ()
            exprs = replace(exprs, {fast.step: ZERO, fast.channel: counter})
        if fast.count is not ZERO:
            with self.code.loop(counter, Interval(k * fast.first, k * (fast.first + fast.count) - 1), fast.marks):
                if fast.marks and self.streams:
                    points = [replace(store[:-1], dict.fromkeys(unrolled, ZERO)) for store in self._stores(exprs)]
                    first = replace(self._stores(exprs)[0], dict.fromkeys(unrolled, ZERO))
                    prefetch_alongside(
                        self.code, prefetch_gathers(self.code, self.streams, first), points, fast.marks[facts.VECTORIZE]
                    )
                elif fast.inside and self.streams:
                    first = replace(self._stores(exprs)[0][:-1], {fast.inside.counter: ZERO})
                    prefetch_alongside(self.code, self.streams, [first], fast.period)
                if fast.marks and not self.is_update:
                    write_with_shortcut(self.code, self._unrolled(exprs, unrolled), counter, self._write_stores)
                else:
                    with self._opened(fast.inside):
                        self._write_stores(self._unrolled(exprs, unrolled))

    def _write_rest(self, fast: _Interior, x: Expr, channel: Expr | None) -> None:
        """The points on both sides of the interior."""
        code, (lo, hi), skipped = (
            self.code,
            x.args,
            fast.period * (fast.count + (fast.short.count if fast.short else 0)),
        )
        if apply("lt", hi - skipped, lo) is not TRUE:
            with code.loop(rest := index(x.data.label, lo, hi - skipped)), ExitStack() as inner:
                at = select(apply("lt", rest, fast.period * fast.first), rest, rest + skipped)
                inner.enter_context(code.counting(x, code.value(at)))
                if channel:
                    inner.enter_context(code.loop(channel))
                self.write_point()


def _divisions(exprs: Sequence[Expr], x: Expr) -> list[Expr]:
    """Those of x, by positive constants, in indices."""
    *indices, value = exprs
    indices += [i for read in loads_in([value]) for i in read.args]
    parts = postorder(indices, lambda e: e.args if e.op == "sum" or not e.arrays else ())
    divisions = (e for e in parts if e.op in ("floordiv", "mod") and x in e.free and not e.arrays)
    return [e for e in divisions if e.args[1].is_constant and e.args[1].data > 0]


def _period(exprs: Sequence[Expr], x: Expr, most: int) -> int:
    """The least common multiple of the small constants by which indices divide x."""
    period = math.lcm(*(e.args[1].data for e in _divisions(exprs, x) if e.args[1].data <= most))
    return period if period <= most else 1


def _has_cells(exprs: Sequence[Expr], x: Expr, lanes: int) -> bool:
    """Whether indices divide x so that a vector which starts at a multiple of its length has one quotient, or few."""

    def is_aligned(division: Expr) -> bool:
        shift, (least, most) = division.args[0] - x, sorted((division.args[1].data, lanes))
        return shift.is_constant and least > _MAX_PERIOD and not shift.data % least and not most % least

    return any(map(is_aligned, _divisions(exprs, x))) and not bounds_a_reduction(x, exprs)


def _by_whole_vectors(expr: Expr, lanes: Lanes) -> Expr:
    """Divides by the number of lanes first, which drops the lane's own number."""
    if expr.op != "floordiv" or expr.type is not I64 or lanes.counter not in expr.free or not expr.args[1].is_constant:
        return expr
    vectors, rest = divmod(expr.args[1].data, lanes.width)
    return floordiv(floordiv(expr.args[0], lanes.width), vectors) if vectors > 0 and not rest else expr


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
