"""The pass that schedules, for a GPU, whatever the user and the rewrites have not."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.analysis.bounds import Box
from lamina.analysis.cost import typical_definitions
from lamina.analysis.expr import Array, postorder
from lamina.analysis.reader import read_pipeline
from lamina.analysis.schedule.boxes import root_boxes
from lamina.analysis.schedule.levels import Schedule
from lamina.analysis.schedule.loop_directives import LOOP_DIRECTIVES
from lamina.analysis.schedule.loops import Kind, Nest
from lamina.analysis.schedule.replay import unchecked_levels
from lamina.analysis.stages import Pipeline, Stage, control_of, walk
from lamina.dialects.directives import set_directives
from lamina.passes.image.autoschedule.automatic import follow_producers
from lamina.passes.image.autoschedule.lanes import has_flat_rows, widths_of
from lamina.passes.image.directing import Directives
from lamina.passes.image.gpu.groups import Group
from lamina.passes.image.gpu.shapes import Shape, shape_of, short_axes, spell, spell_tile
from lamina.target import Device


class GpuAutoschedulePass(ModulePass):
    """Adds directives that make each definition a kernel, or a tile in the local memory of its readers' kernel."""

    name = "image-gpu-autoschedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pipeline = read_pipeline(op)
        written = unchecked_levels(pipeline, pipeline.directives)
        _Scheduler(pipeline, written, root_boxes(written)[0]).run()
        set_directives(op, pipeline.directives)


class _Scheduler:
    def __init__(self, pipeline: Pipeline, written: Schedule, boxes: Mapping[Stage, Box]) -> None:
        self.pipeline, self.written, self.boxes = pipeline, written, boxes
        self.device, self.typical = pipeline.device or Device(), typical_definitions(pipeline)
        self.widths, self.shape, self.alone = widths_of(pipeline), cache(self._shape), cache(self._alone)
        # A user's line is all of a stage's schedule. A rewrite's leaves its other definitions open.
        users = {label for each in pipeline.directives if each.place for label in (each.stage, each.host)}
        self.stages = [stage for stage in pipeline.stages if stage in boxes and stage.label not in users]
        self.shaped = {each[:2] for each in pipeline.directives if each.name in LOOP_DIRECTIVES}
        self.mentioned = pipeline.mentioned

    def run(self) -> None:
        placed = follow_producers(self.written, [stage for stage in self.stages if stage.label not in self.mentioned])
        groups = self._groups(
            [stage for stage in self.stages if stage.label not in self.mentioned and stage not in placed]
        )
        hosts = {member: group.host for group in groups.values() for member in group.members}
        blocks = {
            host: spell(self._nest(host), group.choice.shape, Directives(host, [])) for host, group in groups.items()
        }
        for stage in self.stages:
            written, scope = self._directives(stage), self.written.scope(self.written.placements[stage].compute)
            self.pipeline.directives += placed.get(stage, ())
            if host := hosts.get(stage):
                written.compute_at(host, blocks[host])
            elif stage.label not in self.mentioned and stage not in placed:
                written.compute_root()
            if host or (scope is Kind.block and stage in placed):
                spell_tile(stage, short_axes(self.boxes[stage], range(len(stage.axes))), written)
            for number in range(len(stage.definitions) if not host and not scope else 0):
                if (stage.label, number) not in self.shaped:
                    self._spell_kernel(stage, number, None if number else groups.get(stage))

    def _spell_kernel(self, stage: Stage, number: int, group: Group | None) -> None:
        written = self._directives(stage, number)
        spell(self._nest(stage, number), group.choice.shape if group else self.shape(stage, number), written)
        for array in group.choice.staged if group else ():
            written.gpu_stage(array)

    def _directives(self, stage: Stage, number: int = 0) -> Directives:
        return Directives(stage, self.pipeline.directives, number)

    def _nest(self, stage: Stage, number: int = 0) -> Nest:
        return Nest.plain(stage, number)

    def _shape(self, stage: Stage, number: int) -> Shape:
        typical, box = self.typical[stage.definitions[number]], self.boxes[stage]
        has_channels = self.widths.isdisjoint(postorder(end for bounds in box[-1:] for end in bounds))
        is_flat = has_channels and has_flat_rows(typical) and not box[-1].extent.is_constant
        return shape_of(self._nest(stage, number), box, typical, is_flat, self.device)

    def _alone(self, stage: Stage) -> Group | None:
        shape = self.shape(stage, 0)
        return Group(stage, shape, self.boxes, self.typical, self.device) if shape.grid and not shape.is_flat else None

    def _groups(self, stages: Sequence[Stage]) -> dict[Stage, Group]:
        """From consumers to producers: a stage may join the one group that has all its readers."""
        holders, readers = dict(walk(self.pipeline.steps)), defaultdict[Array, set[Stage | None]](set)
        for step in holders:
            first = step.definitions[0].exprs if isinstance(step, Stage) else []
            others = (
                [*step.bounds, *(e for each in step.definitions[1:] for e in each.exprs)]
                if isinstance(step, Stage)
                else control_of(step)
            )
            for exprs, reader in ((first, step), (others, None)):
                for array in set[Array]().union(*(expr.arrays for expr in exprs)):
                    readers[array].add(reader if isinstance(reader, Stage) else None)
        groups, hosts = dict[Stage, Group](), dict[Stage | None, Stage]()
        for stage in reversed(stages):
            if not (alone := self.alone(stage)):
                continue
            host, *others = {hosts.get(reader) for reader in readers[stage]} or [None]
            can_join = host and not others and not stage.is_whole and holders[host] is holders[stage]
            if host and can_join and (larger := groups[host].joined_by(alone)):
                groups[host], hosts[stage] = larger, host
            else:
                groups[stage], hosts[stage] = alone, stage
        return groups
