"""The directives that reshape one definition's loops. Each checks that the result stays the same, then rewrites."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from lamina.analysis.cost import constant_extent
from lamina.analysis.expr import postorder, reductions_in
from lamina.analysis.reductions import COMBINERS
from lamina.analysis.schedule.dependences import (
    carried_dependence,
    check_order,
    free_axes,
    takes_any_order,
    why_not_atomic,
)
from lamina.analysis.schedule.loops import Fusion, Kind, Loop, Nest, Sizing
from lamina.analysis.stages import Stage
from lamina.analysis.updates import is_innermost_independent
from lamina.dialects.directives import Directive
from lamina.wording import each_of, quoted

MAX_LANES = 256
MAX_LOOPS = 32


def loop_named(nest: Nest, name: str, directive: Directive) -> Loop:
    if loop := nest.find(name):
        return loop
    made = [loop for loop in nest.fates if loop.name == name]
    cause = (
        f"the loop `{name}` of `{nest.title}` has been split or fused"
        if made
        else f"`{nest.title}` has no loop `{name}`"
    )
    names = [*(loop.name for loop in nest.order if "." not in loop.name), *nest.generators()]
    raise directive.error(cause, f"its loops are {each_of(names)}" if names else "it is a single value")


def _check_new_names(nest: Nest, names: Sequence[str], replaced: Sequence[Loop], directive: Directive) -> None:
    taken = [loop.name for loop in nest.order if loop not in replaced]
    for name in names:
        if name in taken:
            raise directive.error(f"`{nest.title}` would have two loops named `{name}`", "choose a new name")
        taken.append(name)
    if len(taken) > MAX_LOOPS:
        raise directive.error(f"a definition has at most {MAX_LOOPS} loops")
    for loop in replaced:
        if nest.kind(loop) in (Kind.vectorized, Kind.unrolled):
            cause = f"`{loop.name}` is already {nest.kind(loop).value}, so it cannot be split or fused"
            raise directive.error(cause, f"put `{directive.name}` first")
        if any(nest.stage in nest.definition.loops[axis].arrays for axis in loop.axes):
            cause = f"the bounds of `{loop.name}` read `{nest.stage.label}`, which the loop changes"
            raise directive.error(cause, "leave this loop as it is")


def _split(nest: Nest, directive: Directive, old: str, outer: str, inner: str, factor: int, sizing: Sizing) -> None:
    whole = loop_named(nest, old, directive)
    _check_new_names(nest, [outer, inner], [whole], directive)
    nest.split(whole, outer, inner, factor, sizing)


def split(nest: Nest, directive: Directive, old: str, outer: str, inner: str, factor: int) -> None:
    _split(nest, directive, old, outer, inner, factor, Sizing.fixed)


def split_evenly(nest: Nest, directive: Directive, old: str, outer: str, inner: str, factor: int) -> None:
    _split(nest, directive, old, outer, inner, factor, Sizing.even)


def distribute(nest: Nest, directive: Directive, old: str, outer: str, inner: str, n: int | None = None) -> None:
    _check_independent(nest, whole := loop_named(nest, old, directive), Kind.parallel, directive)
    if n:
        nest.tasks_per_thread[whole] = n
    _split(nest, directive, old, outer, inner, 1, Sizing.tasks)
    _mark(nest, directive, outer, Kind.parallel)


def tile(nest: Nest, directive: Directive, *args: Any) -> tuple[Sequence[str], Sequence[str]]:
    """Takes the old loops, then any names for the outer ones, the inner ones and the factors. Gives both sets."""
    count = sum(isinstance(arg, int) for arg in args)
    olds, outers, inners = args[:count], args[-3 * count : -2 * count], args[-2 * count : -count]
    for old, outer, inner, factor in zip(olds, outers, inners, args[-count:], strict=True):
        split(nest, directive, old, outer, inner, factor)
    reorder(nest, directive, *inners, *outers)
    return outers, inners


def fuse(nest: Nest, directive: Directive, inner_name: str, outer_name: str, name: str) -> None:
    inner, outer = _distinct_loops(nest, [inner_name, outer_name], directive)
    _check_new_names(nest, [name], [inner, outer], directive)
    loops = nest.definition.loops
    for a, b in itertools.product(inner.axes, outer.axes):
        if a != b and (loops[a] in loops[b].free or loops[b] in loops[a].free):
            cause = f"`{inner_name}` and `{outer_name}` cannot be fused: the bounds of one depend on the other"
            raise directive.error(cause, "fuse loops that cover a rectangle")
    if nest.kind(inner) is not nest.kind(outer):
        raise directive.error("a parallel loop fuses only with another", f"fuse first, then write `parallel({name})`")
    nest.fuse(inner, outer, name)
    check_order(nest, directive)


def _distinct_loops(nest: Nest, names: Sequence[str], directive: Directive) -> list[Loop]:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise directive.error(f"`{directive.name}` lists `{repeated[0]}` twice")
    return [loop_named(nest, name, directive) for name in names]


def reorder(nest: Nest, directive: Directive, *names: str) -> None:
    loops = _distinct_loops(nest, names, directive)
    for place, loop in zip(sorted(map(nest.order.index, loops)), reversed(loops), strict=True):
        nest.order[place] = loop
    check_order(nest, directive)


def _check_independent(nest: Nest, loop: Loop, kind: Kind, directive: Directive) -> None:
    free = free_axes(nest)
    if is_innermost_independent(nest.stage, nest.definition) and not takes_any_order(nest):
        free |= {len(nest.roots) - 1}  # it stays inside the others, as the loops that are not free keep their order
    if (tied := sorted(loop.axes - free)) and not (nest.is_atomic and kind in (Kind.block, Kind.thread)):
        legal = [other.name for other in nest.order if other.axes <= free and "." not in other.name]
        ways = [f"choose {quoted(legal)}"] * bool(legal) + ["give an accumulation private copies with `rfactor`"]
        ways += ["write `atomic()` first"] * (kind in (Kind.block, Kind.thread) and takes_any_order(nest))
        cause = f"`{loop.name}` cannot be {kind.value}: {carried_dependence(nest, tied[0])}"
        raise directive.error(cause, ", or ".join(ways))


def _check_uniform(nest: Nest, loop: Loop, directive: Directive) -> None:
    counters = nest.definition.loops
    for axis, other in itertools.product(sorted(loop.axes), range(len(counters))):
        if other != axis and counters[axis] in counters[other].free:
            cause = f"`{loop.name}` cannot be vectorized: `{nest.roots[other].name}` has other bounds in each lane"
            raise directive.error(cause, "make it `parallel`, or vectorize another loop")


def _mark(nest: Nest, directive: Directive, name: str, kind: Kind, factor: int | None = None) -> None:
    """Gives a kind to the loop; or, with a factor, splits it and gives the kind to one piece."""
    loop = loop_named(nest, name, directive)
    if kind is not Kind.unrolled:
        _check_independent(nest, loop, kind, directive)
    if kind is Kind.vectorized:
        _check_uniform(nest, loop, directive)
    if factor is not None:
        inner = f"{name}.{kind.name}" + "'" * sum(other.name.startswith(f"{name}.{kind.name}") for other in nest.order)
        split(nest, directive, name, name, inner, factor)
        loop = loop_named(nest, name if kind is Kind.parallel else inner, directive)
    if nest.kind(loop) not in (Kind.serial, kind):
        cause = f"`{name}` is already {nest.kind(loop).value}, and cannot be {kind.value} too"
        raise directive.error(cause, "split it, and give each piece one of the two")
    nest.kinds[loop], nest.causes[loop] = kind, directive


def parallel(nest: Nest, directive: Directive, name: str, rounds_per_task: int | None = None) -> None:
    _mark(nest, directive, name, Kind.parallel, rounds_per_task)


def unroll(nest: Nest, directive: Directive, name: str, factor: int | None = None) -> None:
    _mark(nest, directive, name, Kind.unrolled, factor)


def vectorize(nest: Nest, directive: Directive, name: str, lanes: int | None = None) -> None:
    label = None if nest.find(name) else nest.generators().get(name)
    if Kind.vectorized in nest.kinds.values() or (nest.generator_lanes and not label):
        raise directive.error(f"`{nest.title}` already has a vectorized loop", "keep one, and `unroll` the other")
    if lanes is not None and lanes > MAX_LANES:
        raise directive.error(f"a vector has at most {MAX_LANES} lanes, found {lanes}")
    if label is None:
        _mark(nest, directive, name, Kind.vectorized, lanes)
    elif name not in (legal := vectorizable_generators(nest)):
        cause = (
            f"`{name}` cannot be vectorized: lanes take the terms of the innermost loop of a reduction, in any order"
        )
        why = "`argmin`, `argmax` and strict float sums keep their order"
        raise directive.error(cause, f"choose {quoted(legal)}" if legal else why)
    elif not 0 < (lanes := lanes or _constant_rounds(nest, label) or 0) <= MAX_LANES:
        raise directive.error(f"a generator's loop needs a number of lanes: `vectorize({name}, 8)`")
    else:
        nest.generator_lanes[label] = lanes


def _constant_rounds(nest: Nest, label: str) -> int | None:
    loops = (expr for expr in postorder(nest.definition.exprs) if expr.op == "index" and expr.data.label == label)
    return constant_extent(next(loop for loop in loops if loop not in nest.definition.loops))


def vectorizable_generators(nest: Nest) -> list[str]:
    innermost = {
        reduce.args[-1].data.label
        for reduce in reductions_in(nest.definition.exprs)
        if reduce.data in COMBINERS
        if not any(reduce.args[-1] in e.free for e in reductions_in(reduce.args[:1]))
    }
    return [name for name, label in nest.generators().items() if label in innermost]


def gpu_blocks(nest: Nest, directive: Directive, *names: str) -> None:
    """On a CPU, blocks are tasks."""
    for loop in _distinct_loops(nest, names, directive):
        _mark(nest, directive, loop.name, Kind.block if nest.device else Kind.parallel)


def gpu_threads(nest: Nest, directive: Directive, *names: str) -> None:
    """On a CPU, threads take turns."""
    blocks = nest.loops_of(Kind.block if nest.device else Kind.parallel)
    for loop in _distinct_loops(nest, names, directive):
        if nest.device:
            _mark(nest, directive, loop.name, Kind.thread)
        else:
            _check_independent(nest, loop, Kind.parallel, directive)
        check_inside(nest, loop, blocks, directive)


def check_inside(nest: Nest, thread: Loop, blocks: Sequence[Loop], directive: Directive) -> None:
    if blocks and nest.order.index(thread) <= nest.order.index(blocks[-1]):
        cause = f"threads run inside blocks, but `{thread.name}` is not inside `{blocks[-1].name}`"
        raise directive.error(cause, "`reorder` the loops first")


def atomic(nest: Nest, directive: Directive) -> None:
    if not nest.device:
        raise directive.error(
            "`atomic` is for OpenCL devices", "on a CPU, give the update private copies with `rfactor`"
        )
    if why := why_not_atomic(nest.stage, nest.definition, nest.device):
        raise directive.error(f"`{nest.title}` cannot be atomic: {why}", "give it private copies with `rfactor`")
    nest.is_atomic = True


def gpu_tile(nest: Nest, directive: Directive, *args: Any) -> None:
    blocks, threads = tile(nest, directive, *args)
    gpu_blocks(nest, directive, *blocks)
    gpu_threads(nest, directive, *threads)


def finish(nest: Nest) -> None:
    """Lets each task take several rounds of a parallel loop, as `distribute` does."""
    for loop in [loop for loop in nest.order if nest.kind(loop) is Kind.parallel and not _counts_tasks(nest, loop)]:
        nest.split(loop, f"{loop.name}.task", loop.name, 1, Sizing.tasks)


def _counts_tasks(nest: Nest, loop: Loop) -> bool:
    source = nest.sources.get(loop)
    if isinstance(source, Fusion):
        return _counts_tasks(nest, source.outer) and _counts_tasks(nest, source.inner)
    return source is not None and source.sizing is Sizing.tasks and loop is source.outer


_ALL = (split, split_evenly, distribute, tile, fuse, reorder, parallel, unroll, vectorize)
LOOP_DIRECTIVES: dict[str, Callable[..., object]] = {
    function.__name__: function for function in (*_ALL, gpu_blocks, gpu_threads, gpu_tile, atomic)
}


def loop_directives(directives: Sequence[Directive], stage: Stage, number: int) -> list[Directive]:
    """Those for one definition."""
    return [each for each in directives if each[:2] == (stage.label, number) and each.name in LOOP_DIRECTIVES]
