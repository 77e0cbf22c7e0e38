"""Chooses the order of each stage's axes in memory."""

from lamina.analysis.stages import treats_channels_alike
from lamina.passes.image.autoschedule.choices import Plan


def choose_storage_orders(plan: Plan) -> None:
    """Loop order, with the channels as planes unless the stage treats them all alike."""
    for stage in (stage for stage in plan.stages if not stage.is_whole):
        choice, typical = plan.choices[stage.definitions[0]], plan.typical[stage.definitions[0]]
        if choice.lanes:
            *outer, inner = choice.order
            is_last = choice.unroll == [len(stage.axes) - 1]
            is_interleaved = is_last and (choice.has_records or treats_channels_alike(typical, inner))
            plan.storage_orders[stage] = [
                *outer,
                *([inner, *choice.unroll] if is_interleaved else [*choice.unroll, inner]),
            ]
