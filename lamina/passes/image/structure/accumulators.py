"""Turns a reduction's outer loops into an update, of a stage that holds an accumulator for each point."""

from collections.abc import Sequence

from lamina.analysis.algebra import apply, maximum, most_points, reduction, replace
from lamina.analysis.bounds import Box, whole
from lamina.analysis.expr import Expr, load, reductions_in
from lamina.analysis.ranges import FULL
from lamina.analysis.reductions import COMBINERS, PLAIN_SUM_TERMS, neutral
from lamina.analysis.schedule.boxes import root_boxes
from lamina.analysis.schedule.levels import Schedule
from lamina.analysis.schedule.loops import Kind, Loop
from lamina.analysis.stages import Definition, Pipeline, Stage, new_axes, new_stage, safe_load
from lamina.dialects.directives import Directive
from lamina.passes.image.block_sums import SHORT_SUM
from lamina.passes.image.outlining import Site
from lamina.passes.image.structure.generator_nests import GeneratorNest
from lamina.scalars import F64


def lift(pipeline: Pipeline, site: Site, both: GeneratorNest, outside: Sequence[Loop], cause: Directive) -> None:
    """f[x] = g(sum(t for k)) -> f.sum[x] = 0; f.sum[x] += t for k; f[x] = g(f.sum[x])"""
    stage, order = site.step, both.nest.order
    assert isinstance(stage, Stage)
    reduce = _reduction(site, [loop.name for loop in outside], cause)
    if reduce.data not in COMBINERS:  # it keeps its order, so no inner loop may have an accumulator of its own
        outside = [loop for loop in order if loop.name in (each.data.label for each in reduce.args[2:])]
    box = whole(stage.extents) if stage.extents is not None else root_boxes(Schedule.plain(pipeline))[0][stage]
    if any(end.range.magnitude > 2**40 for bounds in box for end in bounds):
        raise cause.error(
            f"`{stage.label}` is read at indices that have no bounds", "clamp them, or declare its extents"
        )
    totals = _accumulators(stage, reduce, len(outside), box, cause)
    site.insert(totals)
    at = [axis - bounds.lo for axis, bounds in zip(stage.axes, box, strict=True)]
    site.transform(lambda exprs: replace(exprs, {reduce: apply(f"to_{reduce.type.name}", safe_load(totals, at))}))
    _schedule(pipeline, stage, totals, both, outside, cause)


def _reduction(site: Site, names: Sequence[str], cause: Directive) -> Expr:
    assert site.definition
    reductions = reductions_in(site.definition.exprs)
    found = [expr for expr in reductions if any(loop.data.label in names for loop in expr.args[2:])]
    if site.number:
        why, help = "it is inside an update", "make it one of the update's `for` clauses"
    elif len(found) > 1 or not found[0].free <= {*site.loops, *site.rounds}:
        why, help = "that would take several reductions with it", "give each reduction a stage of its own"
    elif found[0].data.startswith("arg"):
        why, help = f"`{found[0].data}` has no single accumulator", "keep the loop innermost"
    else:
        return found[0]
    raise cause.error(f"`{names[0]}` cannot run outside other loops of `{site.label}`, or hold a stage: {why}", help)


def _accumulators(stage: Stage, reduce: Expr, depth: int, box: Box, cause: Directive) -> Stage:
    """A long `f32` sum accumulates in `f64`, to stay as accurate as it would be in blocks."""
    kind, extents = reduce.data.removeprefix("ordered_"), stage.extents or [maximum(b.extent, 0) for b in box]
    names = stage.axis_names
    axes = new_axes(names, extents)
    moves = {old: new + bounds.lo for old, new, bounds in zip(stage.axes, axes, box, strict=True)}
    term, _, *loops = replace(reduce.args, moves)
    term = reduction(kind, term, loops[depth:]) if loops[depth:] else term
    first, terms = neutral(kind, term), most_points(loops[:depth])
    if reduce.data == "sum" and term.type is F64 and terms > PLAIN_SUM_TERMS:
        why = f"an `f64` sum of more than {PLAIN_SUM_TERMS} terms would lose accuracy"
        raise cause.error(f"`{stage.label}` cannot run in this order: {why}", "write the sum as an update, with `+=`")
    if reduce.data == "sum" and term.type.is_float and terms > SHORT_SUM:
        first, term = apply("to_f64", first), apply("to_f64", term)
    totals = new_stage(f"{stage.label}.{kind}", new_axes(names, extents), first, extents)
    totals.range = FULL[totals.element]
    totals.definitions.append(
        Definition((*axes, *loops[:depth]), axes, apply(COMBINERS[kind], load(totals, axes), term))
    )
    return totals


def _schedule(
    pipeline: Pipeline, stage: Stage, totals: Stage, both: GeneratorNest, outside: Sequence[Loop], cause: Directive
) -> None:
    """The accumulators are computed just outside the first of those loops, and take over what was placed further in."""
    nest = both.nest
    start = next(n for n, loop in enumerate(nest.order) if loop in outside or nest.kind(loop) is Kind.vectorized)
    inner, own = nest.order[start:], [loop for loop in nest.order if not both.is_generator(loop)]

    def moved(directive: Directive) -> Directive:
        if directive.host == stage.label and directive.args[1] in [loop.name for loop in inner]:
            return directive._replace(args=(totals.label, directive.args[1]))
        is_prefetch = (directive.stage, directive.name) == (stage.label, "prefetch")
        if is_prefetch and any(array.label == directive.args[0] for array in totals.reads):
            return directive._replace(stage=totals.label, definition=1)
        return directive

    first, update = (cause._replace(stage=totals.label, definition=number) for number in (0, 1))
    levels = [each for each in pipeline.directives if each.stage == stage.label and each.name.startswith("compute_")]
    level = first._replace(name="compute_at", args=(stage.label, nest.order[start - 1].name)) if start else None
    pipeline.directives = [
        *map(moved, pipeline.directives),
        level or (levels[-1]._replace(stage=totals.label) if levels else first._replace(name="compute_root", args=())),
        *both.spelled(first, own, inner),
        *both.spelled(update, [loop for loop in nest.order if loop in own or loop in outside], inner),
        *(directive._replace(stage=totals.label, definition=1) for directive in both.lanes),
    ]
