"""Finds the leading axes that only count images, as in `[N, H, W]`, so that each is scheduled as it would be alone."""

from collections import defaultdict

from lamina.analysis.cost import rounds
from lamina.analysis.expr import Array
from lamina.analysis.stages import Stage
from lamina.passes.image.autoschedule.choices import Plan

_LONG = 256  # a shorter loop is one over planes, which already goes inside the rows


def choose_batches(plan: Plan) -> None:
    """An axis along which some stage reads a neighbour is no batch: the windows slide along it instead."""
    apart: dict[Array, set[int]] = defaultdict(set)  # the axes on which a stage needs only its own point of any other
    for stage in plan.stages:
        definition = stage.definitions[0]
        reads = [read for read in definition.loads if isinstance(read.data, Stage) and not read.data.is_whole]
        apart[stage] = {
            axis
            for axis, loop in enumerate(definition.loops)
            if all(i is loop and a in apart[r.data] for r in reads for a, i in enumerate(r.args) if loop in i.free)
        }
        choice, counts = plan.choices[definition], [rounds(loop) for loop in plan.typical[definition].loops]
        is_plain = choice.lanes and not choice.tile and all(counts[axis] > _LONG for axis in choice.order)
        while is_plain and len(choice.order) > 2 and choice.order[0] in apart[stage]:
            choice.batch.append(choice.order.pop(0))
