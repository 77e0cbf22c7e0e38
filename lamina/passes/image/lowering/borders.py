"""Border partitioning: the part of a loop in which every clamp and every test of its counter goes the usual way."""

from collections.abc import Sequence
from dataclasses import dataclass

from lamina.analysis.algebra import floordiv, rewrite
from lamina.analysis.bounds import Fixed, Interval, interval
from lamina.analysis.expr import FALSE, TRUE, Expr, may_overflow, postorder, terms_of
from lamina.analysis.ranges import Range
from lamina.analysis.typical import Typical
from lamina.scalars import I64

_EDGE = 0.3  # a test that changes further in than this is no border


@dataclass(frozen=True)
class Ruler:
    """Says where values fall along a loop at typical sizes, when it covers `span`."""

    typical: Typical
    span: Range

    def position(self, value: Expr, loop: Expr) -> float | None:
        """From 0 at the start to 1 at the end, or None if that varies.

        If a parameter sets the loop's length, the span is only a guess, and an input's far edge counts as its end.
        """
        known, length = self.typical.values([value])[0].range, self.span.hi - self.span.lo + 1
        if 8 * (known.hi - known.lo) >= length:
            return None
        place = (known.lo - self.span.lo) / length
        is_guess = place <= _EDGE and not self.typical.twins.keys().isdisjoint(postorder([loop]))
        return 1 if is_guess and self.typical.grows_with_sizes(value) else place

    def along(self, loop: Expr) -> "Ruler":
        return Ruler(self.typical, self.typical([loop])[0].range)

    def in_steps_of(self, period: int) -> "Ruler":
        return Ruler(self.typical, Range(self.span.lo // period, self.span.hi // period))

    def is_placed_by_caller(self, test: Expr) -> bool:
        """A test against a parameter, as for a region of interest, may change anywhere."""
        return any(e in self.typical.placing for e in postorder([test], lambda e: () if e.op == "index" else e.args))


def interior(exprs: Sequence[Expr], x: Expr, fixed: Fixed, ruler: Ruler) -> tuple[Interval, list[Expr]]:
    """A part of the loop over `x`, which may be empty, and the expressions as they are there."""
    bounds = Interval(*x.args)

    def crossing(a: Expr, b: Expr) -> tuple[bool, Interval] | None:
        """Whether `a - b` rises with x, and the last x before it passes from at most zero to above, or back."""
        gap = a - b
        slope = terms_of(gap)[0].get(x, 0)
        rest = gap - slope * x
        if not slope or x in rest.free or rest.arrays or any(map(may_overflow, (a, b, gap, rest))):
            return None
        return slope > 0, interval(floordiv(-rest, slope) if slope > 0 else floordiv(rest - 1, -slope), fixed)

    def assume_side(found: tuple[bool, Interval] | None, margin: int = 0) -> bool | None:
        """Whether `a <= b` in the interior, which shrinks to make that so."""
        nonlocal bounds
        place = found and ruler.position(found[1].lo, x)
        if not found or place is None or _EDGE < place < 1 - _EDGE:
            return None
        rising, last = found
        after = place <= _EDGE
        side = Interval(last.hi + 1 + margin, bounds.hi) if after else Interval(bounds.lo, last.lo - margin)
        bounds = bounds.intersection(side)
        return rising != after

    def rule(expr: Expr) -> Expr:
        if expr.op not in ("min", "max", "lt", "le", "eq", "ne") or x not in expr.free or expr.args[0].type is not I64:
            return expr
        a, b = expr.args
        if expr.op in ("min", "max"):
            # Where the two are equal either serves, so that point counts toward the moving side.
            a, b = (a, b) if x in a.free else (b, a)
            usual = assume_side(crossing(a, b) if expr.op == "min" else crossing(b, a))
            return expr if usual is None else a if usual else b
        if ruler.is_placed_by_caller(expr):
            return expr
        if expr.op in ("eq", "ne"):
            return expr if assume_side(crossing(a, b), margin=1) is None else FALSE if expr.op == "eq" else TRUE
        usual = assume_side(crossing(a + 1 if expr.op == "lt" and not may_overflow(a) else a, b))
        return expr if usual is None else TRUE if usual else FALSE

    simplified = rewrite(exprs, rule)
    return bounds, simplified
