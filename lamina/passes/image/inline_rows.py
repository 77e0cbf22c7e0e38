"""Trades the line buffers of a short stencil for registers."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from lamina.analysis.cost import LONG_LOOP, STORING, arithmetic, long_loops, rounds
from lamina.analysis.expr import Array, arrays_in
from lamina.analysis.jamming import JAMMED_ROWS, jammed_arithmetic
from lamina.analysis.stages import Definition, Pipeline, Stage
from lamina.analysis.typical import typical_definitions
from lamina.passes.image.inline import expanded
from lamina.passes.image.outlining import sites
from lamina.passes.image.rewriting import PipelinePass

_MAX_COST = 40  # of one point: a larger body would not fit the registers several times over
_LEAST_POINTS = 1 << 19  # fewer are not worth the code
_LEAST_GAIN = 0.85  # rows that run together are more streams for the prefetcher, so a draw goes to line buffers


class InlineRowsPass(PipelinePass):
    """Inlines an output's only producers where the rows that the autoscheduler runs together will share them.

    The same for a large stage of records, each about a vector long, whose columns run together.
    """

    name = "image-inline-rows"

    def rewrite(self, pipeline: Pipeline) -> None:
        typical, readers = typical_definitions(pipeline), Counter[Array]()
        for site in sites(pipeline):
            readers.update(arrays_in(site.exprs))
        records = [stage for stage in pipeline.stages if _has_records(stage, typical[stage.definitions[0]])]
        for stage in reversed(records):
            _share_columns(stage, [p for p in _partial_stages(stage) if readers[p] == 1], typical)
        for stage in (stage for stage in pipeline.stages if stage.exported and len(stage.definitions) == 1):
            if stage in records:
                continue
            definition, producers = stage.definitions[0], _partial_stages(stage)
            long = long_loops(typical[definition])
            if len(long) != 2 or not producers or any(readers[p] > 1 or _partial_stages(p) for p in producers):
                continue
            merged = definition.with_exprs(expanded(definition.exprs, set(producers)))
            apart = sum(arithmetic([s.definitions[0].value], frozenset(s.axes)) + STORING for s in (stage, *producers))
            together = jammed_arithmetic(merged, *long) / JAMMED_ROWS + STORING
            if together <= min(_LEAST_GAIN * apart, _MAX_COST):
                stage.definitions[0] = merged


def _has_records(stage: Stage, typical: Definition) -> bool:
    counts = [rounds(loop) for loop in typical.loops]
    is_large = len(counts) > 2 and math.prod(counts) >= _LEAST_POINTS and counts[-2] > LONG_LOOP
    return is_large and counts[-1] in (8, 16) and len(stage.definitions) == 1 and stage.element.is_float


def _share_columns(stage: Stage, producers: Sequence[Stage], typical: Mapping[Definition, Definition]) -> None:
    def points(each: Stage) -> int:
        return math.prod(map(rounds, typical[each.definitions[0]].loops))

    def cost(each: Stage) -> float:
        return points(each) * (arithmetic([each.definitions[0].value], frozenset(each.axes[-1:])) + STORING)

    definition, depth = stage.definitions[0], len(stage.axes)
    merged = definition.with_exprs(expanded(definition.exprs, set(producers)))
    together = jammed_arithmetic(merged, depth - 2, depth - 1) / JAMMED_ROWS + STORING
    if together <= min(_LEAST_GAIN * sum(map(cost, (stage, *producers))) / points(stage), _MAX_COST):
        stage.definitions[0] = merged


def _partial_stages(stage: Stage) -> list[Stage]:
    """The stages that it reads and that could be fused into it."""
    arrays = sorted(stage.definitions[0].value.arrays, key=lambda array: array.label)
    return [array for array in arrays if isinstance(array, Stage) and not array.is_whole and len(array.axes) > 1]
