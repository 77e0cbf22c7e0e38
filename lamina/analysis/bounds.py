"""Bounds inference: the box of each array that its consumers read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lamina.analysis.algebra import apply, floordiv, maximum, minimum, replace
from lamina.analysis.expr import ZERO, Array, Expr, Name, const, index, linear, loads_in, may_overflow, postorder
from lamina.analysis.stages import Stage, last
from lamina.scalars import I64


class Interval(NamedTuple):
    """The integers `lo..hi`, both ends included."""

    lo: Expr
    hi: Expr

    @property
    def extent(self) -> Expr:
        return self.hi - self.lo + 1

    def intersection(self, other: "Interval") -> "Interval":
        return Interval(maximum(self.lo, other.lo), minimum(self.hi, other.hi))


Box = tuple[Interval, ...]
Fixed = frozenset[Expr]
NOTHING_FIXED: Fixed = frozenset()


def union(intervals: Iterable[Interval]) -> Interval:
    los, his = zip(*dict.fromkeys(intervals), strict=True)
    return Interval(minimum(*los), maximum(*his))


def whole(extents: Sequence[Expr]) -> Box:
    return tuple(Interval(ZERO, last(extent)) for extent in extents)


def interval(expr: Expr, fixed: Fixed = NOTHING_FIXED, given: Mapping[Expr, Interval] = {}) -> Interval:
    """Bounds on an integer over all the values of its loads and of every index that is not fixed.

    An index runs between its own bounds unless it is `given` others.
    """

    def is_fixed(e: Expr) -> bool:
        return e in fixed or (e.free <= fixed and not e.arrays and e.op != "reduce")

    def operands(e: Expr) -> Sequence[Expr]:
        if is_fixed(e) or e in given or (may_overflow(e) and e.op in ("sum", "mul", "abs")):
            return ()
        if e.op in ("sum", "index", "min", "max", "select", "abs"):
            return e.args[1:] if e.op == "select" else e.args
        scaled = e.op in ("floordiv", "mod", "mul")
        return e.args if scaled and any(is_fixed(a) and a.range.lo >= 0 for a in e.args[e.op != "mul" :]) else ()

    found: dict[Expr, Interval] = {}
    for e in postorder([expr], operands):
        if parts := [found[arg] for arg in operands(e)]:
            found[e] = _combined(e, parts)
        elif e in given:
            found[e] = given[e]
        elif e.op == "load" and (clamped := _clamped_entries(e.data)):
            inner = {read: _by_range(read) for read in loads_in([clamped]) if read.type is I64}  # one table deep
            found[e] = interval(clamped, given=inner)
        else:
            found[e] = Interval(e, e) if is_fixed(e) else _by_range(e)
    return found[expr]


def _by_range(expr: Expr) -> Interval:
    return Interval(const(expr.range.lo), const(expr.range.hi))


def _clamped_entries(array: Array) -> Expr | None:
    """The value of a table of clamped indices, which bounds what is loaded from it."""
    if not isinstance(array, Stage) or array.is_whole or not array.element.is_integer:
        return None
    return value if (value := array.definitions[0].value).op in ("min", "max") and len(array.axes) == 1 else None


def _combined(expr: Expr, parts: Sequence[Interval]) -> Interval:
    match expr.op:
        case "sum":
            scaled = list(zip(parts, expr.data[0], strict=True))
            lows = [(part.lo if c > 0 else part.hi, c) for part, c in scaled]
            highs = [(part.hi if c > 0 else part.lo, c) for part, c in scaled]
            return Interval(linear(lows, expr.data[1]), linear(highs, expr.data[1]))
        case "index":
            return Interval(parts[0].lo, parts[1].hi)
        case "select":
            return union(parts)
        case "abs":
            return Interval(ZERO, maximum(-parts[0].lo, parts[0].hi))
        case "mod":
            return Interval(ZERO, minimum(last(parts[1].hi), expr.range.hi))
        case "floordiv":
            return Interval(*map(floordiv, *parts))
        case _:
            return Interval(*(apply(expr.op, a, b) for a, b in zip(*parts, strict=True)))


def rises_with(expr: Expr, counter: Expr) -> bool:
    """Whether an end of an interval is sure never to fall as the counter rises."""

    def rises(e: Expr) -> bool:
        if e.op == "sum":
            return all(c > 0 for term, c in zip(e.args, e.data[0], strict=True) if counter in term.free)
        return (
            e is counter
            or e.op in ("min", "max")
            or (e.op == "floordiv" and e.args[1].is_constant and e.args[1].data > 0)
        )

    moving = postorder([expr], lambda e: e.args if counter in e.free and e is not counter else ())
    return all(rises(e) for e in moving if counter in e.free)


def restricted(exprs: Sequence[Expr], axes: Sequence[Expr], box: Box) -> list[Expr]:
    """The expressions, with axes that cover only the box."""
    narrowed = {axis: index(Name(axis.data.label), *bounds) for axis, bounds in zip(axes, box, strict=True)}
    return replace(exprs, narrowed)


class Footprints:
    """Collects loads, consumers first, and gives the box that those of each array cover."""

    def __init__(self) -> None:
        self.loads: dict[Array, dict[Expr, None]] = defaultdict(dict)

    def add(self, loads: Iterable[Expr]) -> None:
        for read in loads:
            if read.op == "load":
                self.loads[read.data][read] = None

    def add_stage(self, stage: Stage, box: Box) -> None:
        first, *updates = stage.definitions
        self.add(restricted(first.loads, stage.axes, box))
        for update in updates:
            self.add(update.loads)

    def box(self, stage: Stage, fixed: Fixed = NOTHING_FIXED) -> Box | None:
        """The points at which the stage must be computed, or None if there are none."""
        if stage.is_whole:
            return whole(stage.extents or ())
        if not (loads := self.loads[stage]):
            return None
        axes = (dict.fromkeys(read.args[axis] for read in loads) for axis in range(len(stage.axes)))
        box = tuple(union(interval(i, fixed) for i in indices) for indices in axes)
        return box if stage.extents is None else tuple(map(Interval.intersection, box, whole(stage.extents)))


def is_modest(counter: Expr) -> bool:
    """Whether it can be cut into pieces, and bound a box, with no fear of overflow."""
    return all(end.range.magnitude < 2**40 for end in counter.args)
