"""Chooses the loop of each definition that is split among threads."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.analysis.reader import read_pipeline
from lamina.analysis.schedule import schedule_of, set_schedule
from lamina.analysis.stages import independent_loops, is_rectangular


class ParallelizePass(ModulePass):
    """Takes the outermost loop with independent rounds. How many tasks it makes depends on each call's sizes."""

    name = "image-parallelize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for stage in read_pipeline(op).stages:
            for definition in stage.definitions:
                schedule, independent = schedule_of(definition), independent_loops(stage, definition)
                movable = (i for i in schedule.order if i in independent and (i == 0 or is_rectangular(definition, i)))
                schedule.parallel = next(movable, None)
                set_schedule(definition, schedule)
