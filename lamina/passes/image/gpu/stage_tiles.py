"""`gpu_stage`: has a block copy what it reads of an array to its local memory."""

from collections import Counter
from collections.abc import Sequence

from lamina.analysis.algebra import replace
from lamina.analysis.borders import Extended, bordered_reads
from lamina.analysis.bounds import Box, whole
from lamina.analysis.expr import load
from lamina.analysis.schedule.boxes import root_boxes
from lamina.analysis.schedule.levels import Level, Schedule
from lamina.analysis.schedule.loops import Kind
from lamina.analysis.schedule.replay import replay
from lamina.analysis.stages import Grid, Pipeline, Stage, walk
from lamina.dialects import labels
from lamina.dialects.directives import Directive
from lamina.dialects.image import Border
from lamina.passes.image.directing import Directives
from lamina.passes.image.gpu.shapes import short_axes
from lamina.passes.image.gpu.spelling import spell_tile
from lamina.passes.image.rewriting import DirectivePass
from lamina.wording import one_of


class StageTilesPass(DirectivePass):
    """`g.gpu_stage(f)` makes a stage `f.local_copy` in each block of `g`, which the block then reads instead.

    The copy has the border of `f` applied, so its readers need no clamps. The directive stays, since a printed
    schedule has it in the place of the copy's own.
    """

    name = "image-stage-tiles"
    consumes = ("gpu_stage",)

    def rewrite(self, pipeline: Pipeline) -> None:
        wanted = {each[:-1]: each for each in pipeline.directives if each.name == "gpu_stage"}
        schedule = replay(pipeline, pipeline.directives)
        boxes, stages = root_boxes(schedule)[0], {stage.label: stage for stage in pipeline.stages}
        for directive in (each for each in wanted.values() if stages.get(each.stage) in boxes):
            level = _block_level(schedule, stages[directive.stage], directive)
            readers = [(stage, n) for stage in schedule.inside[level] for n in range(len(stage.definitions))]
            readers.append((level.nest.stage, level.nest.number))
            source = _source(readers, directive)
            box = boxes[source] if isinstance(source, Stage) else whole(source.extents or ())
            tile = _copied(pipeline, source, box, readers)
            written = Directives(tile, pipeline.directives).compute_at(level.nest.stage, level.loop.name)
            spell_tile(tile, short_axes(box, range(len(box))), written)


def _block_level(schedule: Schedule, stage: Stage, directive: Directive) -> Level:
    if not schedule.pipeline.device:
        raise directive.error("`gpu_stage` is for OpenCL devices", "on a CPU, place a copy from `in` with `compute_at`")
    nests = schedule.nests[stage]
    if directive.definition >= len(nests) or not (blocks := nests[directive.definition].loops_of(Kind.block)):
        raise directive.error(f"`{stage.label}` has no blocks to copy a tile for", "use `gpu_tile` or `gpu_blocks`")
    return Level(nests[directive.definition], blocks[-1])


def _source(readers: Sequence[tuple[Stage, int]], directive: Directive) -> Grid:
    reads = (read.data for stage, number in readers for read in stage.definitions[number].loads if read.args)
    outside = {array.label: array for array in reads if all(array is not stage for stage, _ in readers)}
    if not isinstance(source := outside.get(label := str(directive.args[0])), Grid):
        cause = f"the blocks of `{directive.stage}` read no array `{label}` from global memory"
        raise directive.error(cause, one_of(label, outside))
    return source


def _copied(pipeline: Pipeline, source: Grid, box: Box, readers: Sequence[tuple[Stage, int]]) -> Stage:
    """Inserts the copy before the first reader. It takes the border that most reads have."""
    readers = [(stage, n) for stage, n in readers if any(r.data is source for r in stage.definitions[n].loads)]
    bordered = [bordered_reads(stage.definitions[number]) for stage, number in readers]
    borders = Counter(
        each for found in bordered for each, reads in found.items() if each.array is source for _ in reads
    )
    extended = max(borders, key=borders.__getitem__, default=Extended(source, Border.clamp, None))
    tile = extended.copy(
        labels.distinct(f"{source.label}.{labels.LOCAL_COPY}", {stage.label for stage in pipeline.stages}), len(box)
    )
    for (stage, number), found in zip(readers, bordered, strict=True):
        definition = stage.definitions[number]
        copies = {read: load(tile, read.args) for read in definition.loads if read.data is source}
        copies |= {read: load(tile, position) for read, position in found.get(extended, {}).items()}
        stage.definitions[number] = definition.with_exprs(replace(definition.exprs, copies))
    holder = next(steps for step, steps in walk(pipeline.steps) if step is readers[0][0])
    holder.insert(holder.index(readers[0][0]), tile)
    return tile
