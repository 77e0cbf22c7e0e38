"""Computes in one loop the stages that load the same things."""

from collections import defaultdict
from collections.abc import Sequence

from lamina.analysis.algebra import apply, rewrite, select
from lamina.analysis.bounds import Box, Footprints
from lamina.analysis.cost import SHORT_LOOP, arithmetic, long_loops
from lamina.analysis.expr import Array, Expr, const, load, loads_in, reductions_in
from lamina.analysis.stages import Pipeline, Stage, Step, control_of, new_axes, new_stage, walk
from lamina.analysis.typical import typical_definitions
from lamina.passes.image.outlining import every_site
from lamina.passes.image.rewriting import PipelinePass

_LEAST_SHARED = 0.3  # of a stage's loads
_MAX_COST = 80  # in instructions: a larger body would not fit the registers


class JoinSiblingsPass(PipelinePass):
    """f[y, x], g[y, x] -> joined[y, x, 0], joined[y, x, 1], as for the two gradients of an image.

    The stages must be needed over the same box and for the same results, so that the one stage fuses where they would.
    """

    name = "image-join-siblings"

    def rewrite(self, pipeline: Pipeline) -> None:
        typical, kept = typical_definitions(pipeline), pipeline.mentioned | pipeline.held
        kinds: dict[object, list[Stage]] = defaultdict(list)
        for stage, (box, results, steps) in _uses(pipeline).items():
            definition = stage.definitions[0]
            is_image = len(long_loops(typical[definition])) == len(stage.axes) == 2
            if is_image and stage.label not in kept and not reductions_in([definition.value]):
                kinds[box, results, id(steps), stage.extents, stage.stored_as].append(stage)
        holders = dict(walk(pipeline.steps))
        for alike in (alike[::-1] for alike in kinds.values() if len(alike) > 1):
            while alike:
                steps, group = holders[alike[0]], [alike.pop(0)]
                while len(group) < SHORT_LOOP and (found := _sibling(group, alike[: 2 * SHORT_LOOP], steps)):
                    group = sorted([*group, found], key=steps.index)
                    alike.remove(found)
                if len(group) > 1:
                    _join(pipeline, group, steps)


def _uses(pipeline: Pipeline) -> dict[Stage, tuple[Box, frozenset[Step], list[Step]]]:
    """For each stage computed in part, consumers first: its box, the whole steps that need it, and its place."""
    footprints, results = Footprints(), defaultdict[Array, frozenset[Step]](frozenset)
    found: dict[Stage, tuple[Box, frozenset[Step], list[Step]]] = {}
    for step, steps in reversed(list(walk(pipeline.steps))):
        if not isinstance(step, Stage):
            footprints.add(reads := loads_in(control_of(step)))
            results.update((read.data, results[read.data] | {step}) for read in reads)
        elif (box := footprints.box(step)) is not None:
            footprints.add_stage(step, box)
            own = frozenset([step]) if step.is_whole else results[step]
            results.update((array, results[array] | own) for array in step.reads)
            found |= {} if step.is_whole else {step: (box, own, steps)}
    return found


def _sibling(group: Sequence[Stage], candidates: Sequence[Stage], steps: list[Step]) -> Stage | None:
    """They all move down to the last of them, so nothing up to there may read any."""
    for candidate in candidates:
        places = sorted(map(steps.index, (*group, candidate)))
        between = steps[places[0] : places[-1] + 1]
        if all(isinstance(step, Stage) and step.reads.isdisjoint([*group, candidate]) for step in between):
            *values, own = (stage.at(candidate.axes) for stage in (*group, candidate))
            reads = {read for read in loads_in([own]) if not read.free.isdisjoint(candidate.axes)}
            is_shared = len(reads.intersection(loads_in(values))) > _LEAST_SHARED * len(reads)
            if is_shared and arithmetic([*values, own], frozenset(candidate.axes)) <= _MAX_COST:
                return candidate
    return None


def _join(pipeline: Pipeline, group: Sequence[Stage], steps: list[Step]) -> None:
    first = group[0]
    extents = first.extents and (*first.extents, const(len(group)))
    *axes, part = new_axes([*first.axis_names, "part"], extents)
    *others, value = (stage.at(axes) for stage in group)
    for number, other in reversed(list(enumerate(others))):
        value = select(apply("eq", part, number), other, value)
    joined = new_stage(f"{first.label}.joined", [*axes, part], value, extents, first.element)
    steps.insert(steps.index(group[-1]), joined)

    def redirected(expr: Expr) -> Expr:
        is_part = expr.op == "load" and expr.data in group
        return load(joined, [*expr.args, const(group.index(expr.data))]) if is_part else expr

    for site in every_site(pipeline):
        if not isinstance(site.step, Stage) or not site.step.reads.isdisjoint(group):
            site.transform(lambda exprs: rewrite(exprs, redirected))
