"""Rewrites stages to compute, and to read, only a window of each large array. Its place is given at run time."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from lamina.analysis.algebra import apply, clamp, maximum, minimum, replace, rewrite, select
from lamina.analysis.borders import folded_back, inside
from lamina.analysis.expr import ZERO, Array, Expr, index, load, symbol, terms_of
from lamina.analysis.ranges import Range
from lamina.analysis.stages import Check, Definition, Grid, Input, Stage, last, new_axes
from lamina.analysis.updates import pure_axes
from lamina.dialects.image import Border
from lamina.scalars import I64, MAX_EXTENT

_MODEST = 2**62  # a shift cannot make a lesser index overflow


class Window(NamedTuple):
    """`length` places from `start`, along an axis or a loop that has `extent` of them.

    A circular one may pass either end, and goes on from the other. No size is negative, so its start is two.
    """

    ahead: Expr
    length: Expr
    behind: Expr
    extent: Expr

    @staticmethod
    def along(extent: Expr, is_circular: bool = False) -> "Window":
        ahead, length, behind = (symbol(label, I64, Range(0, MAX_EXTENT)) for label in ("ahead", "length", "behind"))
        return Window(ahead, length, behind if is_circular else ZERO, extent)

    @property
    def start(self) -> Expr:
        return self.ahead - self.behind

    @property
    def is_circular(self) -> bool:
        return self.behind is not ZERO

    @property
    def sizes(self) -> tuple[Expr, ...]:
        return self[: 2 + self.is_circular]

    def numbers(self, span: slice) -> tuple[int, ...]:
        """The values of its sizes, where it lies on the span."""
        return (max(span.start, 0), span.stop - span.start, max(-span.start, 0))[: len(self.sizes)]


Windows = Mapping[int, Window]
"""By axis."""


def windows_of(array: Grid, is_long: Callable[[Expr], bool], circular: Container[int] = ()) -> Windows:
    extents = array.extents or ()
    axes = pure_axes(array) if isinstance(array, Stage) and extents else range(len(extents))
    return {axis: Window.along(extents[axis], axis in circular) for axis in axes if is_long(extents[axis])}


def as_remainder(i: Expr, extent: Expr) -> Expr:
    """`position % extent`, if that is what the index comes to. Unlike a border's form, it survives being shifted."""
    inner = _unclamped(i, extent, math.inf)
    position = inner.args[1] if inner.op == "select" else None
    if position and inner is folded_back(position, extent, Border.wrap):
        return apply("mod", position, extent)
    return inner if inner.op == "mod" and inner.args[1] is extent else i


def unwrapped(i: Expr, extent: Expr) -> Expr:
    """The position of which the index is such a remainder, or else the index itself."""
    if i.op != "mod" or i.args[1] is not extent:
        return i
    # A constant divisor has turned `x - 1` into `x + extent - 1`.
    position = i.args[0]
    is_turned = extent.is_constant and 2 * terms_of(position)[1] > extent.data and position.range.magnitude < _MODEST
    return position - extent if is_turned else position


def wrapped_axes(reads: Iterable[Expr]) -> dict[Array, set[int]]:
    found = defaultdict[Array, set[int]](set)
    for read in reads:
        places = ((as_remainder(i, n), n) for i, n in zip(read.args, read.data.extents or (), strict=False))
        found[read.data] |= {axis for axis, (i, extent) in enumerate(places) if unwrapped(i, extent) is not i}
    return found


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
        own, extents = windows.get(e.data, {}), e.data.extents
        if extents is None:
            return load(array, e.args)
        places = enumerate(zip(e.args, extents, strict=True))
        return load(array, [_inside(i, own[axis]) if axis in own else _as_border(i, n) for axis, (i, n) in places])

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
        for axis, window in windows.items():
            old, start = update.indices[axis], window.start
            lo, hi = old.args
            loop = index(old.data.label, maximum(lo - start, 0), minimum(hi - start, window.length - 1))
            exprs = replace(update.exprs, {old: loop + start})
            exprs[update.loops.index(old)] = loop
            update = update.with_exprs(exprs)
        exprs = rewrite(update.exprs, lambda e: load(new, shifted(e.args)) if e.data is stage else e)
        update = update.with_exprs(exprs)
        new.definitions.append(Definition(update.loops, shifted(update.indices), update.value))
    return new


def _extents(array: Grid, windows: Windows) -> tuple[Expr, ...] | None:
    return array.extents and tuple(windows[n].length if n in windows else e for n, e in enumerate(array.extents))


def _as_border(i: Expr, extent: Expr) -> Expr:
    """The other way from `as_remainder`, since only a border is partitioned away."""
    return (
        i
        if (position := unwrapped(i, extent)) is i
        else clamp(folded_back(position, extent, Border.wrap), 0, last(extent))
    )


def _inside(i: Expr, window: Window) -> Expr:
    """A window that is not circular lies in the array, so a clamp to it is a clamp to the array too."""
    if window.is_circular:
        near, far = unwrapped(i, window.extent) - window.start, apply("mod", i - window.start, window.extent)
        return clamp(select(inside([near], [window.length]), near, far), 0, last(window.length))
    return clamp(_unclamped(i, window.extent, _MODEST) - window.start, 0, last(window.length))


def _unclamped(i: Expr, extent: Expr, most: float) -> Expr:
    for op, end in (("min", last(extent)), ("max", ZERO)):
        if i.op == op and end in i.args and (inner := i.args[i.args[0] is end]).range.magnitude < most:
            i = inner
    return i
