"""Rewrites stages to compute, and to read, only a window of each large array. Its place is given at run time."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from lamina.analysis.algebra import clamp, maximum, minimum, replace, rewrite
from lamina.analysis.expr import ZERO, Array, Expr, index, load, symbol
from lamina.analysis.ranges import Range
from lamina.analysis.stages import Check, Definition, Grid, Input, Stage, last, new_axes
from lamina.analysis.updates import pure_axes
from lamina.scalars import I64, MAX_EXTENT


class Window(NamedTuple):
    """`length` places from `start`, along an axis or a loop that has `extent` of them."""

    start: Expr
    length: Expr
    extent: Expr

    @staticmethod
    def along(extent: Expr) -> "Window":
        start, count = (symbol(label, I64, Range(0, MAX_EXTENT)) for label in ("start", "count"))
        return Window(start, count, extent)


Windows = Mapping[int, Window]
"""By axis."""


def windows_of(array: Grid, is_long: Callable[[Expr], bool]) -> Windows:
    extents = array.extents or ()
    axes = pure_axes(array) if isinstance(array, Stage) and extents else range(len(extents))
    return {axis: Window.along(extents[axis]) for axis in axes if is_long(extents[axis])}


def windowed(steps: Sequence[Stage | Check], windows: Mapping[Array, Windows]) -> dict[Stage | Check | Array, object]:
    """The local form of each step, and of each input that `windows` names."""
    local: dict[Stage | Check | Array, object] = {
        array: dataclasses.replace(array, extents=_extents(array, own))
        for array, own in windows.items()
        if isinstance(array, Input)
    }

    def redirect(e: Expr) -> Expr:
        if e.op != "load" or not isinstance(array := local.get(e.data), Grid):
            return e
        own = windows.get(e.data, {})
        return load(array, [_inside(i, own[axis]) if axis in own else i for axis, i in enumerate(e.args)])

    for step in steps:
        if isinstance(step, Check):
            local[step] = Check(rewrite([step.condition], redirect)[0], step.error)
        else:
            local[step] = stage = stage_within(step, windows.get(step, {}))
            stage.definitions = [each.with_exprs(rewrite(each.exprs, redirect)) for each in stage.definitions]
    return local


def stage_within(stage: Stage, windows: Windows) -> Stage:
    """A new stage, whose element 0 is this one's at the start of the windows."""
    new, (first, *updates) = dataclasses.replace(stage, extents=_extents(stage, windows)), stage.definitions
    fresh = new_axes([axis.data.label for axis in stage.axes], new.extents)
    axes = tuple(fresh[number] if number in windows else axis for number, axis in enumerate(stage.axes))
    (value,) = replace([first.value], {stage.axes[n]: axes[n] + window.start for n, window in windows.items()})

    def shifted(indices: Sequence[Expr]) -> tuple[Expr, ...]:
        return tuple(i - windows[axis].start if axis in windows else i for axis, i in enumerate(indices))

    new.definitions = [Definition(axes, axes, value)]
    for update in updates:
        for axis, (start, count, _) in windows.items():
            old = update.indices[axis]
            lo, hi = old.args
            loop = index(old.data.label, maximum(lo - start, 0), minimum(hi - start, count - 1))
            exprs = replace(update.exprs, {old: loop + start})
            exprs[update.loops.index(old)] = loop
            update = update.with_exprs(exprs)
        exprs = rewrite(update.exprs, lambda e: load(new, shifted(e.args)) if e.data is stage else e)
        update = update.with_exprs(exprs)
        new.definitions.append(Definition(update.loops, shifted(update.indices), update.value))
    return new


def _extents(array: Grid, windows: Windows) -> tuple[Expr, ...] | None:
    return array.extents and tuple(windows[n].length if n in windows else e for n, e in enumerate(array.extents))


def _inside(i: Expr, window: Window) -> Expr:
    """The window lies in the array, so a clamp to it does the work of a clamp to the array too."""
    for op, end in (("min", last(window.extent)), ("max", ZERO)):
        if i.op == op and end in i.args and (inner := i.args[i.args[0] is end]).range.magnitude < 2**62:
            i = inner
    return clamp(i - window.start, 0, last(window.length))
