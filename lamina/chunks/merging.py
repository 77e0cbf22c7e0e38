"""Makes, of a reduction or an accumulating update, the stage that one chunk of its loops contributes."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from lamina.analysis.algebra import apply, maximum, reduction, replace, rewrite
from lamina.analysis.bounds import Interval
from lamina.analysis.expr import Expr, const, index, load
from lamina.analysis.ranges import FULL
from lamina.analysis.reductions import COMBINERS
from lamina.analysis.stages import Definition, Stage, new_axes, new_stage
from lamina.analysis.updates import NEUTRAL, accumulation, pure_axes
from lamina.chunks.windows import Window


class Partial(NamedTuple):
    """The whole is the reduction `kind` of the stage, over every place of the windows on its loops."""

    stage: Stage
    kind: str
    windows: list[Window]


def of_reduction(label: str, reduce: Expr, loops: Sequence[Expr], free: Mapping[Expr, Interval]) -> Partial:
    """It has an axis for each counter that is free in the reduction."""
    extents = [maximum(bounds.extent, 0) for bounds in free.values()]
    axes = new_axes([counter.data.label for counter in free], extents)
    moved = {counter: axis + bounds.lo for axis, (counter, bounds) in zip(axes, free.items(), strict=True)}
    (term, condition, *counters), windows = _cut(replace(reduce.args, moved), replace(loops, moved), 2)
    value = reduction(reduce.data, term, counters, condition)
    return Partial(new_stage(label, axes, value, extents), reduce.data, windows)


def of_update(stage: Stage, update: Definition, spans: Callable[[Expr], bool], strict: bool) -> Partial | None:
    """None unless it accumulates, in any order, over a loop that spans the chunks."""
    partial = new_stage(stage.label, stage.axes, const(0, stage.element.reads_as), stage.extents)
    own = {update.indices[axis] for axis in pure_axes(_with_only(stage, update))}
    loops = [loop for loop in update.loops if loop not in own and spans(loop)]
    if not loops or not (kind := _kind(stage, update, strict)):
        return None
    neutral = {"sum": 0, "min": float("inf"), "max": -float("inf")} if stage.element.is_float else NEUTRAL
    partial.definitions[0].value = const(neutral[kind], partial.element)
    partial.range = FULL[partial.element]
    exprs, windows = _cut(update.exprs, loops, 0)
    exprs = rewrite(exprs, lambda e: load(partial, e.args) if e.data is stage else e)
    partial.definitions.append(update.with_exprs(exprs))
    return Partial(partial, kind, windows)


def combining(stage: Stage, kind: str, merged: Callable[[Sequence[Expr]], Expr]) -> Definition:
    """The update that takes the place of an accumulating one."""
    axes = zip(stage.axes, stage.extents or (), strict=True)
    loops = tuple(index(axis.data.label, const(0), extent - 1) for axis, extent in axes)
    return Definition(loops, loops, apply(COMBINERS[kind], load(stage, loops), merged(loops)))


def _with_only(stage: Stage, update: Definition) -> Stage:
    """For `pure_axes`. An accumulation reads the stage only where it writes."""
    return Stage(stage.label, stage.element, stage.range, stage.extents, [stage.definitions[0], update])


def _cut(exprs: Sequence[Expr], loops: Sequence[Expr], first_loop: int) -> tuple[list[Expr], list[Window]]:
    """The loops are listed among the expressions, from `first_loop` on."""
    windows = [Window.along(maximum(Interval(*loop.args).extent, 0)) for loop in loops]
    counters = [index(loop.data.label, const(0), w.length - 1) for loop, w in zip(loops, windows, strict=True)]
    places = zip(loops, counters, windows, strict=True)
    cut = replace(exprs, {loop: counter + window.start + loop.args[0] for loop, counter, window in places})
    for loop, counter in zip(loops, counters, strict=True):
        cut[exprs.index(loop, first_loop)] = counter
    return cut, windows


def _kind(stage: Stage, update: Definition, strict: bool) -> str | None:
    if not stage.element.is_float:
        return found[0] if (found := accumulation(stage, update)) else None
    if strict or any(stage in e.arrays for e in (*update.loops, *update.indices)):
        return None
    old, value, kinds = load(stage, update.indices), update.value, set[str | None]()
    while value is not old:
        holders = [arg for arg in value.args if stage in arg.arrays]
        if value.op == "select" and value.args[2] is old and stage not in value.args[0].arrays:
            value = value.args[1]
        elif len(holders) == 1 and (
            value.op in ("add", "min", "max") or (value.op == "sub" and holders[0] is value.args[0])
        ):
            kinds.add("sum" if value.op in ("add", "sub") else value.op)
            value = holders[0]
        else:
            return None
    return kinds.pop() if len(kinds) == 1 else None
