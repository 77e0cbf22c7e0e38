"""Chooses the loop of each definition that is split among threads."""

from collections.abc import Container

from lamina.analysis.stages import Stage, independent_loops, is_rectangular
from lamina.passes.image.autoschedule.choices import Plan


def choose_parallel_loops(plan: Plan, staying: Container[Stage]) -> None:
    """Takes the outermost loop with independent rounds. How many tasks it makes depends on each call's sizes."""
    for stage in (stage for stage in plan.stages if stage not in staying):
        for definition in stage.definitions:
            choice, independent = plan.choices[definition], independent_loops(stage, definition)
            movable = (i for i in choice.order if i in independent and (i == 0 or is_rectangular(definition, i)))
            choice.parallel = next((i for i in movable if stage not in definition.loops[i].arrays), None)
