"""The pass that schedules whatever the user has not."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from lamina.analysis.reader import read_pipeline
from lamina.analysis.schedule.boxes import root_boxes
from lamina.analysis.schedule.levels import Schedule
from lamina.analysis.schedule.replay import replay, unchecked_levels
from lamina.analysis.stages import Pipeline, Stage
from lamina.analysis.typical import typical_definitions
from lamina.dialects import facts
from lamina.dialects.directives import Directive, set_directives
from lamina.passes.image.autoschedule.bands import choose_bands
from lamina.passes.image.autoschedule.batches import choose_batches
from lamina.passes.image.autoschedule.blocks import choose_register_blocks
from lamina.passes.image.autoschedule.choices import Plan
from lamina.passes.image.autoschedule.fusion import fuse_rows
from lamina.passes.image.autoschedule.jams import choose_jams
from lamina.passes.image.autoschedule.lanes import choose_lanes
from lamina.passes.image.autoschedule.layouts import choose_storage_orders
from lamina.passes.image.autoschedule.spelling import spelled
from lamina.passes.image.autoschedule.streams import choose_prefetches
from lamina.passes.image.autoschedule.threads import choose_parallel_loops
from lamina.passes.image.autoschedule.tiles import choose_tiles
from lamina.passes.image.rewriting import ReadingPass


class AutoschedulePass(ReadingPass):
    """Adds directives for each stored stage that the module's schedule does not mention."""

    name = "image-autoschedule"

    def resume(self, module: ModuleOp, pipeline: Pipeline | None) -> Pipeline:
        pipeline = pipeline or read_pipeline(module)
        written, mentioned = unchecked_levels(pipeline, pipeline.directives), pipeline.mentioned
        boxes, _ = root_boxes(written)
        stages = [stage for stage in pipeline.stages if stage.label not in mentioned and stage in boxes]
        placed = follow_producers(written, stages)
        plan = Plan(pipeline, facts.target(module), typical_definitions(pipeline), boxes, stages)
        choose_lanes(plan)
        choose_register_blocks(plan)
        choose_batches(plan)
        choose_jams(plan)
        choose_storage_orders(plan)
        choose_parallel_loops(plan, staying={*placed, *plan.panels})
        fuse_rows(plan, staying={*placed, *plan.panels})
        choose_bands(plan)
        choose_prefetches(plan)
        choose_tiles(plan)
        pipeline.directives += spelled(plan, placed)
        set_directives(module, pipeline.directives)
        return pipeline


def follow_producers(written: Schedule, stages: Sequence[Stage]) -> dict[Stage, list[Directive]]:
    """A stage between one that the user has put in a loop and that loop's owner has to be in the loop too."""
    placed, places = dict[Stage, list[Directive]](), {stage: place for place, stage in enumerate(written.placements)}
    for stage in (stage for stage in stages if not stage.exported):
        sources = sorted((array for array in stage.reads if isinstance(array, Stage)), key=places.__getitem__)
        placements = (written.placements[source] for source in sources)
        inside = [each for each in placements if each.compute and places[each.compute.nest.stage] > places[stage]]
        if deepest := max(inside, key=lambda each: len(list(written.around(each.compute))), default=None):
            written.placements[stage] = deepest
            causes = (deepest.causes.get(name) for name in ("store_root", "store_at", "compute_at"))
            placed[stage] = [cause._replace(stage=stage.label, definition=0) for cause in causes if cause]
    if placed:  # any error is shown at the user's directive
        replay(written.pipeline, [*written.pipeline.directives, *(each for some in placed.values() for each in some)])
    return {stage: [each._replace(place=None) for each in directives] for stage, directives in placed.items()}
