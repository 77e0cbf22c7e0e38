"""`compute_inline`, and what else it takes for a stage to be computed where `compute_at` says."""

from dataclasses import replace

from lamina.analysis.expr import Array
from lamina.analysis.stages import Pipeline, Stage, walk
from lamina.dialects import labels
from lamina.dialects.directives import FORMS, Directive
from lamina.errors import Error
from lamina.passes.image.inline import expanded
from lamina.passes.image.outlining import every_site
from lamina.passes.image.rewriting import DirectivePass
from lamina.passes.image.structure.stage_copies import redirect
from lamina.wording import one_of

_LEVELS = ("compute_inline", "compute_root", "compute_at")


class ForceInlinePass(DirectivePass):
    """Inlines the stages that the schedule says to, and keeps checks from reading those that it places in a loop.

    It runs after the rewrites, which therefore do the same whether or not a schedule lists what they inline anyway.
    """

    name = "image-force-inline"
    consumes = tuple(name for name in FORMS if name != "estimate")

    def rewrite(self, pipeline: Pipeline) -> None:
        stages = {stage.label: stage for stage in pipeline.stages}
        if unknown := [each for each in pipeline.directives if each.stage and each.stage not in stages]:
            raise _no_such_stage(pipeline, unknown[0])
        levels = {directive.stage: directive for directive in pipeline.directives if directive.name in _LEVELS}
        inlined: set[Array] = set()
        for directive in (each for each in levels.values() if each.name == "compute_inline"):
            _check_inlinable(pipeline, stages[directive.stage], directive)
            inlined.add(stages[directive.stage])
        pipeline.directives = [directive for directive in pipeline.directives if directive.name != "compute_inline"]
        for site in (site for site in every_site(pipeline) if site.step not in inlined):
            site.transform(lambda exprs: expanded(exprs, inlined))
        placed = {stages[label]: each for label, each in levels.items() if each.host in stages}
        _detach_checks(pipeline, placed)


def _no_such_stage(pipeline: Pipeline, directive: Directive) -> Error:
    label = directive.stage
    if any(array.label == label for stage in pipeline.stages for array in stage.reads):
        return directive.error(f"`{label}` is not computed, so it has no schedule", f"schedule a copy: `{label}.in()`")
    return directive.error(f"no rewrite made a stage `{label}`", one_of(label, (s.label for s in pipeline.stages)))


def _check_inlinable(pipeline: Pipeline, stage: Stage, directive: Directive) -> None:
    if stage.is_whole:
        why = "it has updates" if len(stage.definitions) > 1 else "it is a result, which is stored whole"
        help = "use `compute_root()`" + " or `compute_at`" * (not stage.exported)
        raise directive.error(f"`{stage.label}` cannot be inlined: {why}", help)
    for other in pipeline.directives:
        if other.host == stage.label or (other.stage == stage.label and other.name not in _LEVELS):
            cause = f"`{stage.label}` is inlined, so it has no loops and no storage for `{other.name}`"
            raise other.error(cause, f"remove this directive, or `{stage.label}.compute_inline()`")


def _detach_checks(pipeline: Pipeline, placed: dict[Stage, Directive]) -> None:
    """Run-time checks get their own copy of a placed stage, since they would stop it from being placed anywhere."""
    checks = [stage for stage in pipeline.stages if labels.is_check(stage.label)]
    taken, mentioned, inside = {stage.label for stage in pipeline.stages}, pipeline.mentioned, set[Array]()
    for stage in pipeline.stages:  # `inside` are those that are placed, and those that will follow them
        is_placed = stage in placed and not labels.is_check(placed[stage].host or "")
        if is_placed or (stage.label not in mentioned and not stage.exported and stage.reads & inside):
            inside |= {stage} - set(checks)
    for stage, steps in reversed(list(walk(pipeline.steps))):
        if isinstance(stage, Stage) and stage in inside and (readers := [c for c in checks if stage in c.reads]):
            copy = replace(stage, label=labels.distinct(f"{stage.label}.checked", taken))
            steps.insert(steps.index(stage), copy)
            checks.append(copy)
            for reader in (copy, *readers):
                redirect(reader, stage, copy)
