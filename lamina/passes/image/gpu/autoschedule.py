"""The pass that schedules, for a GPU, whatever the user and the rewrites have not."""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from lamina.analysis.expr import Array, loads_in, postorder
from lamina.analysis.reader import read_pipeline
from lamina.analysis.schedule.boxes import root_boxes
from lamina.analysis.schedule.levels import Schedule
from lamina.analysis.schedule.loop_directives import LOOP_DIRECTIVES
from lamina.analysis.schedule.loops import Kind, Nest
from lamina.analysis.schedule.replay import unchecked_levels
from lamina.analysis.stages import Pipeline, Stage, Step, walk
from lamina.analysis.typical import typical_definitions
from lamina.dialects.directives import set_directives
from lamina.passes.image.autoschedule.automatic import follow_producers
from lamina.passes.image.autoschedule.lanes import has_flat_rows, widths_of
from lamina.passes.image.directing import Directives
from lamina.passes.image.gpu.groups import Group
from lamina.passes.image.gpu.shapes import Shape, shape_of, short_axes
from lamina.passes.image.gpu.spelling import innermost_block, spell, spell_tile
from lamina.passes.image.outlining import every_site
from lamina.passes.image.rewriting import ReadingPass
from lamina.target import Device


class GpuAutoschedulePass(ReadingPass):
    """Adds directives that make each definition a kernel, or a tile in the local memory of its readers' kernel."""

    name = "image-gpu-autoschedule"

    def resume(self, module: ModuleOp, pipeline: Pipeline | None) -> Pipeline:
        pipeline = pipeline or read_pipeline(module)
        _Scheduler(pipeline, unchecked_levels(pipeline, pipeline.directives)).run()
        set_directives(module, pipeline.directives)
        return pipeline


class _Scheduler:
    def __init__(self, pipeline: Pipeline, written: Schedule) -> None:
        self.pipeline, self.written, self.boxes = pipeline, written, root_boxes(written)[0]
        self.device, self.typical = pipeline.device or Device(), typical_definitions(pipeline)
        self.widths = widths_of(pipeline)

    def run(self) -> None:
        """A user's line is all of a stage's schedule. A rewrite's leaves the stage's other definitions open."""
        directives, mentioned = self.pipeline.directives, self.pipeline.mentioned
        users = {label for each in directives if each.place for label in (each.stage, each.host)}
        shaped = {each[:2] for each in directives if each.name in LOOP_DIRECTIVES}
        stages = [stage for stage in self.pipeline.stages if stage in self.boxes and stage.label not in users]
        placed = follow_producers(self.written, [stage for stage in stages if stage.label not in mentioned])
        free = [stage for stage in stages if stage.label not in mentioned and stage not in placed]
        groups = self._groups(free)
        hosts = {member: group for group in groups.values() for member in group.members}
        for stage in stages:
            written, scope = Directives(stage, directives), self.written.scope(self.written.placements[stage].compute)
            directives += placed.get(stage, ())
            if group := hosts.get(stage):
                written.compute_at(group.host, innermost_block(Nest.plain(group.host, 0), group.choice.shape))
            elif stage in free:
                written.compute_root()
            if group or (scope is Kind.block and stage in placed):
                spell_tile(stage, short_axes(self.boxes[stage], range(len(stage.axes))), written)
            elif not scope:
                for number in (n for n in range(len(stage.definitions)) if (stage.label, n) not in shaped):
                    self._spell_kernel(Nest.plain(stage, number), None if number else groups.get(stage))

    def _spell_kernel(self, nest: Nest, group: Group | None) -> None:
        written = Directives(nest.stage, self.pipeline.directives, nest.number)
        spell(nest, group.choice.shape if group else self._shape(nest), written)
        for array in group.choice.staged if group else ():
            written.gpu_stage(array)

    def _shape(self, nest: Nest) -> Shape:
        typical, box = self.typical[nest.definition], self.boxes[nest.stage]
        has_channels = self.widths.isdisjoint(postorder(end for bounds in box[-1:] for end in bounds))
        is_flat = has_channels and has_flat_rows(typical) and not box[-1].extent.is_constant
        return shape_of(nest, box, typical, is_flat, self.device)

    def _groups(self, stages: Sequence[Stage]) -> dict[Stage, Group]:
        """From consumers to producers: a stage may join the one group that has all its readers."""
        holders, readers = dict(walk(self.pipeline.steps)), _readers(self.pipeline)
        groups, hosts = dict[Stage, Group](), dict[Step | None, Stage]()
        for stage in reversed(stages):
            shape = self._shape(Nest.plain(stage, 0))
            if not shape.grid or shape.is_flat:
                continue
            alone = Group(stage, shape, self.boxes, self.typical, self.device)
            host, *others = {hosts.get(reader) for reader in readers[stage]} or [None]
            can_join = host and not others and not stage.is_whole and holders[host] is holders[stage]
            if host and can_join and (larger := groups[host].joined_by(alone)):
                groups[host], hosts[stage] = larger, host
            else:
                groups[stage], hosts[stage] = alone, stage
        return groups


def _readers(pipeline: Pipeline) -> dict[Array, set[Step | None]]:
    """The stages whose first definitions read each array, and None if anything else does."""
    readers = defaultdict[Array, set[Step | None]](set)
    for site in every_site(pipeline):
        is_first = isinstance(site.step, Stage) and not site.number
        for read in loads_in(site.exprs):
            readers[read.data].add(site.step if is_first else None)
        for read in loads_in(site.step.bounds if isinstance(site.step, Stage) else ()):
            readers[read.data].add(None)
    return readers
