"""What a stage's updates do: whether they accumulate, which of their loops are independent, and the range they keep."""

import dataclasses

from lamina.analysis.algebra import apply, most_points, replace
from lamina.analysis.expr import ONE, TRUE, Expr, const, load, terms_of
from lamina.analysis.ranges import FULL, Range, hull
from lamina.analysis.stages import Definition, Stage
from lamina.scalars import BOOL, I64, Element


def with_kept_range(stage: Stage) -> Stage:
    """The stage with a range that its integer updates never leave, as minima do not, if one is quickly found."""
    reads = {read for definition in stage.definitions for read in definition.loads if read.data is stage}
    if stage.element is not I64 or any(stage in index.arrays for read in reads for index in read.args):
        return stage
    if totals := _range_of_totals(stage):
        return _with_range(stage, reads, totals)
    # What the updates make of any positive values is the second guess.
    guesses = [stage.definitions[0].value.range, Range(0, 2**61)]
    for known in guesses:
        for _ in range(2):
            twin = _with_range(stage, reads, known)
            known = hull(each.value.range for each in twin.definitions)
            if known.within(twin.range) and twin.range != guesses[1]:
                return twin
    return stage


def _with_range(stage: Stage, reads: set[Expr], known: Range) -> Stage:
    twin = dataclasses.replace(stage, range=known)
    twins = {read: load(twin, read.args) for read in reads}
    twin.definitions = [each.with_exprs(replace(each.exprs, twins)) for each in stage.definitions]
    return twin


def _range_of_totals(stage: Stage) -> Range | None:
    """If its updates only add terms, and so few to each element that 32 bits hold them."""
    first, *updates = stage.definitions
    lo, hi = first.value.range[:2]
    for update in updates:
        if not (found := accumulation(stage, update)) or found[0] != "sum":
            return None
        free = independent_loops(stage, update)
        count = most_points(loop for axis, loop in enumerate(update.loops) if axis not in free)
        lo, hi = lo + min(found[1].range.lo * count, 0), hi + max(found[1].range.hi * count, 0)
    return Range(lo, hi) if Range(lo, hi).within(FULL[Element.i32]) else None


def accumulation(stage: Stage, update: Definition) -> tuple[str, Expr] | None:
    """The reduction and the term, if the update only combines each integer element with terms, in any order."""
    old, value = load(stage, update.indices), update.value
    if value.type is not I64 or any(stage in expr.arrays for expr in (*update.loops, *update.indices)):
        return None
    if value.op == "select" and value.args[2] is old and stage not in value.args[0].arrays:
        condition = value.args[0]
        found = accumulation(stage, Definition(update.loops, update.indices, value.args[1]))
        return found and (found[0], apply("select", condition, found[1], NEUTRAL[found[0]]))
    if value.op in ("min", "max") and old in value.args:
        kind, term = value.op, value.args[value.args[0] is old]
    elif (terms := terms_of(value)[0]).get(old) == 1:
        kind, term = "sum", sum((t * c for t, c in terms.items() if t is not old), const(terms_of(value)[1]))
    else:
        return None
    return None if stage in term.arrays else (kind, term)


NEUTRAL = {"sum": 0, "min": FULL[I64].hi, "max": FULL[I64].lo}


def conditional(kind: str, term: Expr) -> tuple[Expr, Expr]:
    """Where an accumulation's term counts for anything, and what it is there."""
    if kind == "sum" and term.op == "to_i64" and term.args[0].type is BOOL:
        return term.args[0], ONE
    return (
        (term.args[0], term.args[1]) if term.op == "select" and term.args[2] is const(NEUTRAL[kind]) else (TRUE, term)
    )


def independent_loops(stage: Stage, definition: Definition) -> list[int]:
    """The loops whose iterations touch different elements: each stands bare on one axis wherever the stage appears."""
    places = [definition.indices, *(read.args for read in definition.loads if read.data is stage)]
    return [
        number
        for number, loop in enumerate(definition.loops)
        if any(all(place[axis] is loop for place in places) for axis in range(len(definition.indices)))
    ]


def is_innermost_independent(stage: Stage, update: Definition) -> bool:
    """Whether one round of the outer loops reads only what earlier rounds wrote, besides each point's own element.

    So it is in `f[y, x] += min(f[y - 1, x - 1], f[y - 1, x + 1])`, for `x` within a `y`.
    """
    if not update.loops or (inner := update.loops[-1]) not in update.indices or stage in inner.arrays:
        return False

    def is_apart(read: Expr, written: Expr) -> bool:
        is_steady = all(inner not in index.free and stage not in index.arrays for index in (read, written))
        return is_steady and apply("ne", read, written) is TRUE

    axis, reads = update.indices.index(inner), (read.args for read in update.loads if read.data is stage)
    return all(place[axis] is inner or any(map(is_apart, place, update.indices)) for place in reads)


def pure_axes(stage: Stage) -> list[int]:
    """Those on which each update has a loop that stands bare wherever the stage appears, so that slices are apart."""
    axes = list(range(len(stage.axes)))
    for update in stage.definitions[1:]:
        reads = [read.args for read in update.loads if read.data is stage]
        bare = (axis for axis in axes if update.indices[axis] in update.loops)
        axes = [axis for axis in bare if all(place[axis] is update.indices[axis] for place in reads)]
    return axes


def is_rectangular(definition: Definition, loop: int) -> bool:
    """Whether the loop's bounds and the other loops' do not depend on each other, so that it can be moved past them."""
    own = definition.loops[loop]
    return not any(own in other.free or other in own.free for other in definition.loops if other is not own)
