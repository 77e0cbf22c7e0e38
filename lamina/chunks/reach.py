"""Bounds inference with numbers: the box of each array that one chunk reads.

Unlike `analysis.bounds`, it knows a call's sizes and parameters, so it follows floats, and mirrored borders too.
"""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from lamina.analysis import ranges
from lamina.analysis.expr import Array, Expr, loads_in, postorder
from lamina.analysis.ranges import Range, hull
from lamina.analysis.stages import Check, Stage, is_pure_load
from lamina.chunks.windows import Window, Windows, unwrapped
from lamina.scalars import I64, OPERATIONS, Values

Given = Mapping[Expr, Range]
Box = list[Range]

_NARROW = 1 << 10  # a stage with no more values than this is not looked into
_ULPS = 8  # by which fusing, reordering or approximating may move a float


class Reach:
    """`numbers` has the value of each size and scalar parameter, and `tables` the inputs that are in memory."""

    def __init__(self, numbers: Mapping[Expr, float], tables: Mapping[Array, Values]) -> None:
        self._numbers, self._tables = numbers, tables
        self._leaves: dict[Expr, list[Expr]] = {}
        self._found: dict[object, Range] = {}
        self._reads: dict[Stage | Check, list[Expr]] = {}
        self._unwrapped = functools.cache(unwrapped)

    def number(self, expr: Expr) -> int:
        return self.span(expr, {}).hi

    def boxes(self, steps: Sequence[Stage | Check], given: Given, wanted: Mapping[Array, Windows]) -> dict[Array, Box]:
        """What the last step and the checks need of each wanted array. It may pass the ends of a circular axis."""
        boxes = dict[Array, Box]()
        for step in reversed(steps):
            if isinstance(step, Check) or step is steps[-1] or (step in boxes and step.is_whole):
                counters = given
            elif step in boxes:
                counters = dict(zip(step.axes, boxes[step], strict=True))
            else:
                continue
            for read in (read for read in self.reads_of(step) if read.data in wanted):
                axes = enumerate(zip(read.args, boxes.get(read.data) or [None] * len(read.args), strict=True))
                windows = wanted[read.data]
                boxes[read.data] = [self._widened(old, i, counters, windows.get(axis)) for axis, (i, old) in axes]
        return boxes

    def _widened(self, old: Range | None, i: Expr, given: Given, window: Window | None) -> Range:
        """On a circular axis, the index counts in the period that is nearest to the others."""
        if not (window and window.is_circular):
            new = self.span(i, given)
        else:
            new, period = self.span(self._unwrapped(i, window.extent), given), max(self.number(window.extent), 1)
            shift = (old.lo + old.hi - new.lo - new.hi + period) // (2 * period) * period if old else 0
            new = Range(new.lo + shift, new.hi + shift)
        return hull([old, new]) if old else new

    def reads_of(self, step: Stage | Check) -> list[Expr]:
        if step not in self._reads:
            exprs = [step.condition] if isinstance(step, Check) else [e for d in step.definitions for e in d.exprs]
            self._reads[step] = [read for read in loads_in(exprs) if read.data is not step]
        return self._reads[step]

    def span(self, expr: Expr, given: Given) -> Range:
        """The chunks of a row or column ask the same of each index, so answers are kept."""
        if expr not in self._leaves:
            self._leaves[expr] = [e for e in postorder([expr]) if e.op in ("index", "symbol")]
        key = expr, *map(given.get, self._leaves[expr])
        if key not in self._found:
            self._found[key] = self._evaluated(expr, given)
        return self._found[key]

    def _evaluated(self, expr: Expr, given: Given) -> Range:
        found = dict(given)
        for e in postorder([expr], lambda e: () if e in given or e.op == "reduce" else e.args):
            if e not in found:
                found[e] = self._step(e, found, given)
        return found[expr]

    def _step(self, e: Expr, found: Given, given: Given) -> Range:
        if e.op == "symbol" and e in self._numbers:
            return Range(self._numbers[e], self._numbers[e])
        if e.op in ("const", "symbol", "reduce"):
            return e.range
        parts = [found[arg] for arg in e.args]
        match e.op:
            case "index":
                return Range(parts[0].lo, max(parts[0].lo, parts[1].hi))
            case "sum":
                ends = [sorted((c * part.lo, c * part.hi)) for part, c in zip(parts, e.data[0], strict=True)]
                return ranges.wrapping(*(sum(side) + e.data[1] for side in zip(*ends, strict=True)))
            case "load":
                return self._element(e, parts)
            case "select" if parts[0].lo == parts[0].hi:
                return parts[1 if parts[0].lo else 2]
            case "select":
                return self._folded(e, found, given) or hull(parts[1:])
            case "mod" if e.type is I64 and 0 < (d := parts[1].lo) == parts[1].hi:
                lo, hi = parts[0][:2]
                return Range(lo % d, hi % d) if lo // d == hi // d else Range(0, d - 1)
            case _:
                return _operation(e, parts) if e.op in OPERATIONS else e.range

    def _element(self, read: Expr, box: Box) -> Range:
        if (table := self._tables.get(read.data)) is not None:
            values = table[tuple(slice(max(span.lo, 0), span.hi + 1) for span in box)]
            is_plain = values.size and np.isfinite(values).all()
            return Range(values.min().item(), values.max().item()) if is_plain else read.range
        if is_pure_load(read) and (not box or read.type.is_float or read.range.hi - read.range.lo > _NARROW):
            return self.span(read.data.definitions[0].value, dict(zip(read.data.axes, box, strict=True)))
        return read.range

    def _folded(self, e: Expr, found: Given, given: Given) -> Range | None:
        """For `i if i is inside else a function of i % n`, which is a border: each side of the array is taken apart."""
        condition, i, far = e.args
        if e.type is not I64:
            return None
        phases = [m.args[0] for m in postorder([far]) if m.op == "mod" and m.type is I64]
        (lo, hi, _), shifts = found[i], {phase: (phase - i).data for phase in phases if (phase - i).is_constant}
        first, last = lo, hi
        for test in postorder([condition], lambda t: t.args if t.op == "and" else ()):
            if test.op == "and":
                continue
            if test.op not in ("lt", "le") or i not in test.args:
                return None
            limit = found[test.args[test.args[0] is i]]
            if limit.lo != limit.hi:
                return None
            if test.args[0] is i:
                last = min(last, limit.lo - (test.op == "lt"))
            else:
                first = max(first, limit.lo + (test.op == "lt"))
        spans = [Range(first, last)] if first <= last else []
        for a, b in ((lo, min(first - 1, hi)), (max(last + 1, lo), hi)):
            if a <= b:
                beyond = {phase: Range(a + shift, b + shift) for phase, shift in shifts.items()}
                spans.append(self._evaluated(far, {**given, **beyond}))
        return hull(spans)


def _operation(e: Expr, parts: Sequence[Range]) -> Range:
    is_exact = not any(arg.type.is_float for arg in e.args)
    if all(part.lo == part.hi and not part.nan for part in parts) and (is_exact or e.type.is_float):
        value = OPERATIONS[e.op](*(arg.type.dtype.type(part.lo) for arg, part in zip(e.args, parts, strict=True)))
        span = Range(value.item(), value.item()) if np.isfinite(value) else e.range
    elif e.op in ("sin", "cos") and parts[0].finite:
        middle, slack = OPERATIONS[e.op](np.float64(parts[0].lo)).item(), parts[0].hi - parts[0].lo
        span = Range(max(middle - slack, -1.0), min(middle + slack, 1.0))
    else:
        span = ranges.of_operation(e.op, e.type, e.args[-1].type, parts)
    if is_exact or not e.type.is_float or not span.finite or e.op in ("min", "max", "floor", "ceil", "round"):
        return span
    scale = max(each.magnitude for each in (span, *(parts if e.op in ("add", "sub") else ())))
    slack = _ULPS * float(np.finfo(e.type.dtype).eps) * scale
    return Range(span.lo - slack, span.hi + slack)
