"""Which orders of a definition's loops keep its result, and the words for why another does not."""

import itertools

from lamina.analysis.schedule.loops import Fusion, Loop, Nest
from lamina.analysis.stages import Definition, Stage
from lamina.analysis.updates import accumulation, independent_loops
from lamina.dialects.directives import Directive
from lamina.target import Device
from lamina.wording import each_of


def free_axes(nest: Nest) -> frozenset[int]:
    """The definition's loops whose rounds touch different elements."""
    return frozenset(independent_loops(nest.stage, nest.definition))


def takes_any_order(nest: Nest) -> bool:
    return accumulation(nest.stage, nest.definition) is not None


def why_not_atomic(stage: Stage, update: Definition, device: Device) -> str | None:
    if not (found := accumulation(stage, update)):
        return "it does not just add integers to its elements, or take their `min` or `max`"
    if found[0] != "sum" and stage.stored_as.dtype.itemsize > 4 and not device.has_wide_atomics:
        return f"its `{found[0]}` takes 64 bits, and the device's atomics have 32"
    return None


def carried_dependence(nest: Nest, axis: int) -> str:
    """Why the rounds of a loop that is not free cannot run at once."""
    definition, name, label = nest.definition, nest.roots[axis].name, nest.stage.label
    if any(index is definition.loops[axis] for index in definition.indices):
        return f"a round of `{name}` reads an element of `{label}` that another round writes"
    return f"different rounds of `{name}` may update the same element of `{label}`"


def check_order(nest: Nest, directive: Directive) -> None:
    """Refuses an order in which a bound is not yet known, or in which an update's rounds overtake each other."""
    running, loops = [part for loop in nest.order for part in _unfused(nest, loop)], nest.definition.loops
    for outer, inner in itertools.combinations(running, 2):
        for a, b in itertools.product(outer.axes, inner.axes):
            if a != b and loops[b] in loops[a].free:
                cause = f"the bounds of `{nest.roots[a].name}` depend on `{nest.roots[b].name}`"
                raise directive.error(cause, f"keep `{inner.name}` outside `{outer.name}`")
    if takes_any_order(nest):
        return
    free = free_axes(nest)
    tied = [axis for axis in range(len(loops)) if axis not in free]
    wanted = [piece for axis in tied for piece in nest.pieces(nest.roots[axis])]
    found = [part for part in running if not part.axes <= free]
    if found != wanted:
        first = next(loop for loop, other in itertools.zip_longest(found, wanted) if loop is not other)
        movable = [loop.name for loop in nest.order if loop.axes <= free and "." not in loop.name]
        help = f"keep {each_of([loop.name for loop in wanted])} in that order, outermost first"
        cause = f"`{nest.title}` cannot run in this order: {carried_dependence(nest, min(first.axes - free))}"
        raise directive.error(cause, help + f"; {each_of(movable)} can go anywhere" * bool(movable))


def _unfused(nest: Nest, loop: Loop) -> list[Loop]:
    """The pieces of the definition's own loops that a running loop steps through, outermost first.

    Those of a fusion that has been split go with its last piece, if its pieces are side by side and in order.
    """
    whole = nest.whole_of(loop)
    fusion, pieces = nest.sources.get(whole), nest.pieces(whole)
    if not isinstance(fusion, Fusion):
        return [loop]
    if len(pieces) > 1:
        start = nest.order.index(pieces[0]) if pieces[0] in nest.order else len(nest.order)
        if nest.order[start : start + len(pieces)] != pieces:
            return [loop]
        if loop is not pieces[-1]:
            return []
    return [*_unfused(nest, fusion.outer), *_unfused(nest, fusion.inner)]
