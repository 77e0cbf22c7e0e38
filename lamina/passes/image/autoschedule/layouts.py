"""Chooses the order of each stage's axes in memory."""

from lamina.analysis.cost import can_unroll
from lamina.analysis.expr import Array, postorder, terms_of
from lamina.analysis.stages import Definition, treats_channels_alike
from lamina.passes.image.autoschedule.choices import Plan


def choose_storage_orders(plan: Plan) -> None:
    """Loop order, with the channels as planes unless the stage treats them all alike and need not take them apart."""
    planar: set[Array] = set()
    for stage in (stage for stage in plan.stages if not stage.is_whole):
        choice, typical = plan.choices[stage.definitions[0]], plan.typical[stage.definitions[0]]
        if choice.lanes:
            *outer, inner = (*choice.batch, *choice.order)
            is_last = choice.unroll == [len(stage.axes) - 1]
            is_alike = is_last and treats_channels_alike(typical, inner) and not _parts_channels(typical, inner, planar)
            if is_alike or choice.has_records:
                plan.storage_orders[stage] = [*outer, inner, *choice.unroll]
            else:
                plan.storage_orders[stage] = [*outer, *choice.unroll, inner]
                planar.add(stage)


def _parts_channels(typical: Definition, column: int, planar: set[Array]) -> bool:
    """Whether its few channels end up in separate vectors anyway: it reads planes, or skips or repeats columns."""
    x = typical.loops[column]
    indices = [(read, i) for read in typical.loads for i in read.args if x in i.free and not i.arrays]
    # The far side of a mirrored border divides too, but is partitioned away.
    parts = postorder([i for _, i in indices], lambda e: () if e is x else e.args[1:2] if e.op == "select" else e.args)
    is_resampled = any(x in e.free and (e.op == "floordiv" or abs(terms_of(e)[0].get(x, 0)) > 1) for e in parts)
    return can_unroll(typical.loops[-1]) and (is_resampled or any(read.data in planar for read, _ in indices))
