"""Bounds inference: the box of each array that its consumers read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lamina.analysis.algebra import apply, floordiv, maximum, minimum, replace
from lamina.analysis.expr import (
    ZERO,
    Array,
    Expr,
    Name,
    const,
    divisor_of,
    index,
    linear,
    may_overflow,
    postorder,
    remembering,
    terms_of,
    variable,
)
from lamina.analysis.stages import Definition, Stage, is_pure_load, last
from lamina.analysis.updates import pure_axes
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
_BOUNDING_STEPS = 64  # the cases of nested `min` and `max` multiply, so `greatest` settles for less after this many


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
        elif e.type is I64 and is_pure_load(e):
            found[e] = interval(_entry(e), fixed, given)
        else:
            found[e] = Interval(e, e) if is_fixed(e) else Interval(const(e.range.lo), const(e.range.hi))
    return found[expr]


def _entry(read: Expr) -> Expr:
    """What is loaded from a table of indices. Its loads stay unknown, and so do floats that differ from entry to entry,
    which may round otherwise.
    """

    def is_opaque(e: Expr) -> bool:
        return e.op in ("load", "reduce") or any(arg.type.is_float and (arg.free or arg.arrays) for arg in e.args)

    table = read.data.definitions[0]
    opaque = filter(is_opaque, postorder([table.value], lambda e: () if is_opaque(e) else e.args))
    unknown = {e: variable("unknown", e.type, e.range) for e in opaque}
    return replace([table.value], unknown | dict(zip(table.loops, read.args, strict=True)))[0]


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


@remembering
def greatest(expr: Expr, fixed: Fixed = NOTHING_FIXED) -> Expr:
    """An upper bound in terms of the fixed indices. Unlike `interval`, it lets what two terms share cancel."""
    steps = 0

    def bound(e: Expr) -> Expr:
        nonlocal steps
        steps += 1
        terms = terms_of(e)[0]
        moving = [term for term in terms if term not in fixed and (term.arrays or not term.free <= fixed)]
        if not moving or steps > _BOUNDING_STEPS or may_overflow(e):
            return interval(e, fixed).hi
        term = max(moving, key=lambda t: t.height)
        c, rest = terms[term], e - terms[term] * term
        if term.op == "index":
            return bound(rest + c * term.args[c > 0])
        if term.op in ("min", "max", "select"):
            needs_every_case = term.op in ("select", "max" if c > 0 else "min")
            return (maximum if needs_every_case else minimum)(*(bound(rest + c * case) for case in term.args[-2:]))
        if d := divisor_of(term):
            scaled = d * rest + c * term.args[0] - min(c, 0) * (d - 1)
            if not may_overflow(scaled) and not may_overflow(term.args[0]):
                return floordiv(bound(scaled), d)
        total = bound(rest) + interval(c * term, fixed).hi
        return const(e.range.hi) if may_overflow(total) else total

    return bound(expr)


def rises_with(expr: Expr, counter: Expr) -> bool:
    """Whether an end of an interval is sure never to fall as the counter rises."""

    def rises(e: Expr) -> bool:
        if e.op == "sum":
            return all(c > 0 for term, c in zip(e.args, e.data[0], strict=True) if counter in term.free)
        return e is counter or e.op in ("min", "max") or bool(divisor_of(e))

    moving = postorder([expr], lambda e: e.args if counter in e.free and e is not counter else ())
    return all(rises(e) for e in moving if counter in e.free)


def restricted(exprs: Sequence[Expr], axes: Sequence[Expr], box: Box) -> list[Expr]:
    """The expressions, with axes that cover only the box."""
    narrowed = {axis: index(Name(axis.data.label), *bounds) for axis, bounds in zip(axes, box, strict=True)}
    return replace(exprs, narrowed)


def boxed_definitions(stage: Stage, box: Box) -> list[Definition]:
    """The stage's definitions, for the points of the box alone."""
    first, *updates = stage.definitions
    partial = [axis for axis in pure_axes(stage) if updates and box[axis] != whole(stage.extents or ())[axis]]
    for number, update in enumerate(updates):
        for axis in partial:
            counter = update.indices[axis]
            update = update.over(update.loops.index(counter), *box[axis].intersection(Interval(*counter.args)))
        updates[number] = update
    return [first.with_exprs(restricted(first.exprs, stage.axes, box)), *updates]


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
        for update in boxed_definitions(stage, box)[1:] if updates else ():
            self.add(update.loads)

    def along(self, array: Array, axis: int, fixed: Fixed = NOTHING_FIXED) -> Interval:
        return union(interval(i, fixed) for i in dict.fromkeys(read.args[axis] for read in self.loads[array]))

    def along_pure_axes(self, stage: Stage, fixed: Fixed) -> dict[int, Interval]:
        """What is read along each axis on which a part of the stage can be computed alone."""
        return {axis: self.along(stage, axis, fixed) for axis in pure_axes(stage) if self.loads[stage]}

    def box(self, stage: Stage, fixed: Fixed = NOTHING_FIXED) -> Box | None:
        """The points at which the stage must be computed, or None if there are none."""
        if stage.is_whole:
            return whole(stage.extents or ())
        if not self.loads[stage]:
            return None
        box = tuple(self.along_pure_axes(stage, fixed).values())
        return box if stage.extents is None else tuple(map(Interval.intersection, box, whole(stage.extents)))


def is_modest(counter: Expr) -> bool:
    """Whether it can be cut into pieces, and bound a box, with no fear of overflow."""
    return all(end.range.magnitude < 2**40 for end in counter.args)
