"""Applies a list of directives to a pipeline's plain loops."""

from collections.abc import Sequence

from lamina.analysis.schedule.grids import check_grids
from lamina.analysis.schedule.levels import Schedule
from lamina.analysis.schedule.loop_directives import LOOP_DIRECTIVES, finish
from lamina.analysis.schedule.storage_directives import STORAGE_DIRECTIVES, check_levels
from lamina.analysis.stages import Pipeline, Stage
from lamina.dialects.directives import Directive


def replay(pipeline: Pipeline, directives: Sequence[Directive]) -> Schedule:
    """The schedule that they describe, or an error at the first one that would change a result."""
    schedule = unchecked_levels(pipeline, directives)
    check_levels(schedule)
    check_grids(schedule)
    return schedule


def unchecked_levels(pipeline: Pipeline, directives: Sequence[Directive]) -> Schedule:
    """The same, before it is known whether each stage is computed where its readers can see it.

    Directives that earlier passes act on, and those for stages that nothing needs, are passed over.
    """
    schedule, stages = Schedule.plain(pipeline), {stage.label: stage for stage in pipeline.stages}
    applied = [(stages[directive.stage], directive) for directive in directives if directive.stage in stages]
    for stage, directive in applied:
        check_definition(stage, directive)
        if action := LOOP_DIRECTIVES.get(directive.name):
            action(schedule.nests[stage][directive.definition], directive, *directive.args)
    for nest in (nest for nests in schedule.nests.values() for nest in nests):
        finish(nest)
    for stage, directive in applied:
        if action := STORAGE_DIRECTIVES.get(directive.name):
            action(schedule, stage, directive, *directive.args)
            schedule.placements[stage].causes[directive.name] = directive
    return schedule


def check_definition(stage: Stage, directive: Directive) -> None:
    if directive.definition >= len(stage.definitions):
        updates = len(stage.definitions) - 1
        help = f"its last is `update({updates - 1})`" if updates else "it has a definition only"
        raise directive.error(f"`{stage.label}` has no `update({directive.definition - 1})`", help)
