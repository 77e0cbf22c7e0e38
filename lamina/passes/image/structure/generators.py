"""Applies the directives that name a generator's loops, which are parts of an expression and not of a loop nest."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

from lamina.analysis.algebra import apply, most_points, reduction, replace, select
from lamina.analysis.cost import constant_extent
from lamina.analysis.expr import Expr, index, postorder, reductions_in
from lamina.analysis.reductions import COMBINERS, neutral
from lamina.analysis.schedule.loop_directives import LOOP_DIRECTIVES, loop_directives
from lamina.analysis.schedule.loops import Kind, Loop, Nest, Split
from lamina.analysis.stages import Pipeline, Stage
from lamina.dialects.directives import Directive
from lamina.dialects.directives import Kind as Argument
from lamina.passes.image.outlining import Site, every_site
from lamina.passes.image.rewriting import DirectivePass
from lamina.passes.image.structure import pieces
from lamina.passes.image.structure.accumulators import lift
from lamina.passes.image.structure.generator_nests import GeneratorNest
from lamina.passes.image.unroll_reductions import written_out

_MAX_NODES = 10_000
_Form = Literal["nested", "rectangular", "groups"]  # see `pieces`


class ShapeGeneratorsPass(DirectivePass):
    """Splits, reorders and unrolls the loops of reductions.

    One that has to run outside a loop of its stage, or that holds another stage, becomes a loop of an update.
    """

    name = "image-shape-generators"
    consumes = (*LOOP_DIRECTIVES, "compute_at")

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in list(every_site(pipeline)):
            if isinstance(site.step, Stage) and (cause := _first_use(pipeline, site.step, site.number)):
                _shape(pipeline, site, site.step, cause)


def _first_use(pipeline: Pipeline, stage: Stage, number: int) -> Directive | None:
    """The first directive that names a generator's loop, other than to give it lanes, which the lowering sees to."""
    generators = set(Nest.plain(stage, number).generators())
    real = {loop.data.label for definition in stage.definitions for loop in definition.loops}
    placed = [each for each in pipeline.directives if each.host == stage.label and each.args[1] not in real]
    for directive in (*loop_directives(pipeline.directives, stage, number), *placed):
        if directive.name != "vectorize" and generators.intersection(directive.names(Argument.loop)):
            return directive._replace(stage=stage.label, definition=number)
        generators -= set(directive.names(Argument.new))
    return None


def _shape(pipeline: Pipeline, site: Site, stage: Stage, cause: Directive) -> None:
    both, written = (
        GeneratorNest(stage, site.number, pipeline.device),
        loop_directives(pipeline.directives, stage, site.number),
    )
    for directive in written:
        both.apply(directive)
    nest, pipeline.directives = both.nest, [each for each in pipeline.directives if each not in written]
    outside = _outside_loops(both, {str(each.args[1]) for each in pipeline.directives if each.host == stage.label})

    def for_each_reduction(function: Callable[..., Expr], *args: object) -> None:
        site.rewrite(lambda expr: function(expr, *args) if expr.op == "reduce" else expr)

    for_each_reduction(_renamed, both.names)
    for whole, split in nest.fates.items():
        if both.is_generator(whole) and isinstance(split, Split):
            names = (whole.name, split.outer.name, split.inner.name, split.factor)
            for_each_reduction(_split, cause._replace(args=names), _form(nest, split, bool(outside)))
    if both.is_reordered:
        for_each_reduction(_reordered, [loop.name for loop in nest.order], cause)
    inside = [loop for loop in nest.order if both.is_generator(loop) and loop not in outside]
    for_each_reduction(_unrolled, {loop.name: nest.causes[loop] for loop in inside if nest.kind(loop) is Kind.unrolled})
    own = [loop for loop in nest.order if not both.is_generator(loop)]
    pipeline.directives += both.spelled(cause, own, own)
    if outside:
        lift(pipeline, site, both, outside, cause)
    else:
        pipeline.directives += both.lanes


def _outside_loops(both: GeneratorNest, hosts: set[str]) -> list[Loop]:
    """The generators' loops that must be real ones. Lanes and unrolled copies only take more accumulators."""
    nest = both.nest

    def is_real(loop: Loop) -> bool:
        return loop.name in hosts or (
            not both.is_generator(loop) and nest.kind(loop) not in (Kind.unrolled, Kind.vectorized)
        )

    depth = max((place + 1 for place, loop in enumerate(nest.order) if is_real(loop)), default=0)
    return [loop for loop in nest.order[:depth] if both.is_generator(loop)]


def _form(nest: Nest, split: Split, is_lifted: bool) -> _Form:
    """The cheapest way to split that allows the order and the unrolling of the pieces."""
    outer, inner = ([*map(nest.order.index, nest.pieces(piece))] for piece in (split.outer, split.inner))
    if max(outer) < min(inner) and not any(nest.kind(nest.order[place]) is Kind.unrolled for place in inner):
        return "nested"
    return "rectangular" if is_lifted or nest.kind(split.outer) is Kind.unrolled else "groups"


def _place_of(name: str, loops: Sequence[Expr]) -> int | None:
    return next((place for place, loop in enumerate(loops) if loop.data.label == name), None)


def _renamed(reduce: Expr, names: dict[str, str]) -> Expr:
    for place in range(2, len(reduce.args)):
        loop = reduce.args[place]
        if (name := names[loop.data.label]) != loop.data.label:
            term, condition, *loops = replace(reduce.args, {loop: index(name, *loop.args)})
            reduce = reduction(reduce.data, term, loops, condition)
    return reduce


def _split(reduce: Expr, split: Directive, form: _Form) -> Expr:
    kind, (term, _, *loops) = reduce.data, reduce.args
    if (place := _place_of(str(split.args[0]), loops)) is None:
        return reduce
    if kind.startswith("arg"):
        raise split.error(f"`{kind}` has one loop, so `{split.args[0]}` cannot be split", "unroll or reorder it whole")

    def over(new: Sequence[Expr], value: Expr, is_new: Expr | None = None) -> Expr:
        moved, *inner = replace([term, *loops[place + 1 :]], {loops[place]: value})
        moved = moved if is_new is None else select(is_new, moved, neutral(kind, term))
        return reduction(kind, moved, [*loops[:place], *new, *inner])

    if form == "groups" and kind == "sum":
        full, rest = pieces.whole_groups(loops[place], split)
        return over(full[:2], full.value) + (over([rest], rest) if most_points([rest]) else 0)
    found = (pieces.nested if form == "nested" else pieces.rectangular)(loops[place], split)
    return over(found[:2], found.value, None if kind in ("min", "max") else found.is_new)


def _reordered(reduce: Expr, order: Sequence[str], cause: Directive) -> Expr:
    term, condition, *loops = reduce.args
    if any(loop.data.label not in order for loop in loops):
        return reduce  # what whole groups left over
    wanted = sorted(loops, key=lambda loop: order.index(loop.data.label))
    nested = [inner.data.label for e in reductions_in([term]) if e.free & {*loops} for inner in e.args[2:]]
    if early := [name for name in nested if name in order[: order.index(wanted[-1].data.label)]]:
        why = f"`{early[0]}` belongs to a reduction inside the one over `{wanted[-1].data.label}`"
        raise cause.error(f"`{cause.stage}` cannot run in this order: {why}", "write one generator with both loops")
    if wanted != loops and reduce.data not in COMBINERS:
        why = "strict float arithmetic keeps the order of its terms"
        raise cause.error(f"`{cause.stage}` cannot run in this order: {why}", "keep its generator's loops in order")
    if any(later in loop.free for place, loop in enumerate(wanted) for later in wanted[place + 1 :]):
        raise cause.error(f"`{cause.stage}` cannot run in this order: a generator's bounds depend on an inner loop")
    return reduction(reduce.data, term, wanted, condition)


def _unrolled(reduce: Expr, causes: dict[str, Directive]) -> Expr:
    """A reduction that keeps its order, or whose copies may be empty, is written out whole or not at all."""
    kind, (term, _, *loops) = reduce.data, reduce.args
    marked = [loop for loop in loops if loop.data.label in causes]
    for loop in marked:
        name, size = loop.data.label, sum(not e.free.isdisjoint(loops) for e in postorder([term]))
        if constant_extent(loop) is None or most_points(marked) * size > _MAX_NODES:
            why = "that would be too much code" if constant_extent(loop) else "its number of rounds is not a constant"
            raise causes[name].error(f"`{name}` cannot all be unrolled: {why}", f"give a factor: `unroll({name}, 4)`")
    if marked == loops:
        return written_out(reduce)
    may_be_empty = any(end.free for loop in loops for end in loop.args)
    if not marked or not most_points(marked) or kind not in COMBINERS or (kind in ("min", "max") and may_be_empty):
        return reduce
    place = loops.index(loop := marked[-1])
    copies = [replace([term, *loops[place + 1 :]], {loop: loop.args[0] + n}) for n in range(most_points([loop]))]
    parts = [reduction(kind, copy, inner) if inner else copy for copy, *inner in copies]
    total = functools.reduce(lambda a, b: apply(COMBINERS[kind], a, b), parts)
    return _unrolled(reduction(kind, total, loops[:place]), causes) if place else total
