"""Chooses the loop of each definition that is split among threads."""

from collections.abc import Container

from lamina.analysis.cost import LONG_LOOP, rounds
from lamina.analysis.stages import Stage
from lamina.analysis.updates import independent_loops, is_rectangular
from lamina.passes.image.autoschedule.choices import Plan


def choose_parallel_loops(plan: Plan, staying: Container[Stage]) -> None:
    """Takes the outermost loop with independent rounds. How many tasks it makes depends on each call's sizes."""
    for stage in (stage for stage in plan.stages if stage not in staying):
        for definition in stage.definitions:
            choice, independent = plan.choices[definition], independent_loops(stage, definition)
            loops, counts = definition.loops, [rounds(loop) for loop in plan.typical[definition].loops]
            movable = [
                i for i in (*choice.batch[:1], *choice.order) if i in independent and stage not in loops[i].arrays
            ]
            movable = [i for i in movable if i == 0 or is_rectangular(definition, i)]
            # Of three sizes, the first may be a batch of one, even where the last is taken for the channels.
            may_be_few = choice.batch or any(counts[i] > LONG_LOOP for i in choice.unroll)
            choice.parallel = movable[: 2 if may_be_few and all(is_rectangular(definition, i) for i in movable) else 1]
