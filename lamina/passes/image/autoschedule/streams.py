"""Overlaps a fused group's memory traffic with its arithmetic.

Only the first stages of a group read its inputs and only the last writes its result, so the processor's own prefetcher
idles while the others run. The busiest stages therefore ask for the next rows in passing.
"""

import itertools
from collections.abc import Sequence

from lamina.analysis.cost import arithmetic, is_warped, rounds
from lamina.analysis.expr import Expr, terms_of
from lamina.analysis.stages import Definition, Grid, Input, Stage
from lamina.passes.image.autoschedule.bands import moves_in_step
from lamina.passes.image.autoschedule.choices import Plan

_WARPED_ROWS = 4  # ahead of a warp's reads
_LEAST_COST = 10  # in instructions: a shorter loop has no time to spare


def choose_prefetches(plan: Plan) -> None:
    for _, _, definition in plan.definitions():
        if (choice := plan.choices[definition]).lanes and choice.lanes > 1 and len(choice.order) == 2:
            reads = (read for read in definition.loads if is_warped(read, definition.loops[choice.order[-1]]))
            inputs = dict.fromkeys(read.data for read in reads if isinstance(read.data, Input))
            choice.prefetches += [(array, _WARPED_ROWS) for array in inputs]
    for host, members in plan.groups().items():
        if not (stages := _in_step(host, members, plan)):
            continue
        costs = {stage: arithmetic([stage.definitions[0].value], frozenset(stage.axes)) for stage in stages}
        busy = [stage for stage in sorted(stages, key=lambda stage: -costs[stage]) if costs[stage] >= _LEAST_COST]
        streams: dict[Grid, Stage] = {host: host} if host.exported else {}
        streams |= {array: stage for stage in reversed(stages) for array in _streamed_by(stage.definitions[0], plan)}
        band = plan.choices[host.definitions[0]].rows_per_round
        for (array, user), carrier in zip(streams.items(), itertools.cycle(busy), strict=False):
            if carrier is not array:
                choice = plan.choices[carrier.definitions[0]]
                lead = max(_last_row(user, plan) - _last_row(carrier, plan), 0) + (array is not user)
                choice.prefetches.append((array, -(-(lead + band) // choice.rows_per_round)))


def _in_step(host: Stage, members: Sequence[Stage], plan: Plan) -> list[Stage]:
    """The whole group; or, where it slices a grid or a pyramid, those of its stages that have the host's own points."""
    choices = {stage: plan.choices[stage.definitions[0]] for stage in (*members, host)}
    if all(moves_in_step(stage.definitions[0], choice) for stage, choice in choices.items()):
        return list(choices)

    def points(stage: Stage) -> list[int]:
        return [rounds(plan.typical[stage.definitions[0]].loops[loop]) for loop in choices[stage].order]

    alike = [stage for stage in choices if len(points(stage)) == 2 and points(stage) == points(host)]
    return alike if any(choices[stage].has_records for stage in alike) else []


def _last_row(stage: Stage, plan: Plan) -> int:
    definition = stage.definitions[0]
    return plan.typical[definition].loops[plan.choices[definition].order[0]].range.hi


def _streamed_by(definition: Definition, plan: Plan) -> list[Grid]:
    """The inputs that it reads at about its own row and column."""
    y, x = (definition.loops[axis] for axis in plan.choices[definition].order)

    def follows(index: Expr, loop: Expr) -> bool:
        return (
            index.free == frozenset([loop])
            and not index.arrays
            and (index.op != "sum" or terms_of(index)[0].get(loop) == 1)
        )

    row = len(plan.choices[definition].batch)
    reads = (read for read in definition.loads if isinstance(read.data, Input) and len(read.args) > row + 1)
    return list(dict.fromkeys(r.data for r in reads if follows(r.args[row], y) and follows(r.args[row + 1], x)))
