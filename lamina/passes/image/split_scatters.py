"""Prepares scatters, such as histograms, for threads and vectors."""

import math
from collections.abc import Sequence
from itertools import dropwhile

from lamina.analysis.algebra import apply, ceildiv, clamp, floordiv, maximum, minimum, reduction, replace, select
from lamina.analysis.bounds import interval, is_modest
from lamina.analysis.cost import SHORT_LOOP, arithmetic, rounds
from lamina.analysis.expr import ONE, ZERO, Expr, const, index, load, postorder
from lamina.analysis.ranges import FULL
from lamina.analysis.reductions import COMBINERS
from lamina.analysis.stages import Definition, Pipeline, Stage, new_axes, new_stage
from lamina.analysis.typical import Typical, typical_definitions
from lamina.analysis.updates import NEUTRAL, accumulation, conditional, independent_loops
from lamina.integers import power_of_two_below
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass
from lamina.scalars import I64

_WORTH_VECTORS = 6  # in instructions: a costlier operand is computed a row at a time, ahead of the scatter
_MAX_TASKS = 16
_ROUNDS_PER_TASK = 1 << 15
_ROUNDS_PER_ELEMENT = 16  # a private array must be used this much, to pay for clearing and merging it
_CACHED_ELEMENTS = 16384  # in all the copies; few of them are busy at any one time
_MAX_COPIES = 4


class SplitScattersPass(PipelinePass):
    """Moves a scatter's costly operands into stages, and gives integer accumulations private arrays.

    Each task has its own, in a few copies that neighbouring points take in turn so that no store waits for the last.
    """

    name = "image-split-scatters"

    def rewrite(self, pipeline: Pipeline) -> None:
        typical, definitions = Typical(pipeline), typical_definitions(pipeline)
        for site in sites(pipeline):
            stage, update = site.step, site.definition
            if not isinstance(stage, Stage) or not update or not site.number:
                continue
            counts = [rounds(loop) for loop in definitions[update].loops]
            has_lanes = any(counts[i] > SHORT_LOOP for i in independent_loops(stage, update))
            if math.prod(counts) < _ROUNDS_PER_TASK or (has_lanes and not _is_batch(stage, update)):
                continue
            elements = math.prod(extent.range.hi for extent in typical.values(stage.extents or ()))
            outer = next(i for i, count in enumerate(counts) if count == max(counts) or count > SHORT_LOOP)
            is_splittable = not has_lanes and all(end.free <= site.rounds for end in update.loops[outer].args)
            is_small = 2 * _ROUNDS_PER_ELEMENT * elements <= math.prod(counts)
            if is_splittable and is_modest(update.loops[outer]) and is_small and (found := accumulation(stage, update)):
                stage.definitions[site.number] = _privatized(site, stage, update, outer, *found)
            else:
                stage.definitions[site.number] = _with_stored_operands(site, stage, update)


def _is_batch(stage: Stage, update: Definition) -> bool:
    """Whether its independent loops only choose among whole scatters, as in a histogram for each row."""
    independent = {update.loops[i] for i in independent_loops(stage, update)}
    rest = list(dropwhile(independent.__contains__, update.indices))
    return independent.isdisjoint(rest) and any(i.arrays and update.loops[-1] in i.free - independent for i in rest)


def _with_stored_operands(site: Site, stage: Stage, update: Definition) -> Definition:
    if found := accumulation(stage, update):
        kind, term = found
        update = Definition(update.loops, update.indices, apply(COMBINERS[kind], load(stage, update.indices), term))
    return update.with_exprs(_stored(site, update.exprs))


def _stored(site: Site, exprs: Sequence[Expr]) -> list[Expr]:
    """With loads in the place of the costly parts that do not read the site's own stage."""
    operands = postorder(exprs, lambda e: e.args if site.step in e.arrays else ())
    return replace(exprs, {expr: site.outline(expr, "operand") for expr in operands if _is_costly(site, expr)})


def _is_costly(site: Site, expr: Expr) -> bool:
    varying = frozenset(site.loops[-1:])
    return bool(expr.arrays) and site.can_outline(expr) and arithmetic([expr], varying) >= _WORTH_VECTORS


def _flattened(indices: Sequence[Expr], extents: Sequence[Expr]) -> Expr:
    return sum((i * math.prod(extents[axis + 1 :], start=ONE) for axis, i in enumerate(indices)), ZERO)


def _privatized(site: Site, stage: Stage, update: Definition, outer: int, kind: str, term: Expr) -> Definition:
    """Adds the private arrays' stage, and gives the update that merges them."""
    extents, places = stage.extents or (), update.indices
    elements = math.prod(extents, start=ONE)
    axes = new_axes(stage.axis_names, extents)
    slots, merged_from = extents, axes
    if elements.is_constant and _is_costly(site, _flattened(places, extents) + term):
        # One number says where a point counts, and one that a condition leaves out counts in a spare slot.
        condition, term = conditional(kind, term)
        places = (select(condition, _flattened(places, extents), elements),)
        slots, merged_from = (elements + 1,), (_flattened(axes, extents),)
    *places, term = _stored(site, [*places, term])

    copies = power_of_two_below(min(_CACHED_ELEMENTS // max(elements.range.hi, 1), _MAX_COPIES))
    work = math.prod((maximum(interval(loop, site.rounds).extent, 0) for loop in update.loops), start=ONE)
    tasks = clamp(floordiv(work, maximum(elements * (_ROUNDS_PER_ELEMENT * copies), _ROUNDS_PER_TASK)), 1, _MAX_TASKS)
    shape = (tasks, const(copies), *slots)
    labels = ["task", "copy", *(["slot"] if slots is not extents else (axis.data.label for axis in axes))]
    private = new_stage(f"{stage.label}.private", new_axes(labels, shape), const(NEUTRAL[kind]), shape)
    private.range = FULL[I64]
    site.insert(private)

    task, (lo, hi) = index("task", ZERO, tasks - 1), update.loops[outer].args
    share = ceildiv(maximum(hi - lo + 1, 0), tasks)
    indices = (task, apply("mod", update.loops[-1], copies), *places)
    scatter = Definition((task, *update.loops), indices, apply(COMBINERS[kind], load(private, indices), term))
    private.definitions.append(scatter.over(outer + 1, lo + task * share, minimum(lo + task * share + share - 1, hi)))

    task, copy = new_axes(labels[:2], shape[:2])
    merged = reduction(kind, load(private, (task, copy, *merged_from)), [task, copy])
    return Definition(axes, axes, apply(COMBINERS[kind], load(stage, axes), merged))
