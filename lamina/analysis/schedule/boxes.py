"""All that a call needs of each stage, wherever the schedule computes it."""

from collections.abc import Sequence

from lamina.analysis.algebra import replace
from lamina.analysis.bounds import Box, Fixed, Footprints, whole
from lamina.analysis.doubts import positive_stand_ins
from lamina.analysis.expr import loads_in
from lamina.analysis.proofs import at_most
from lamina.analysis.schedule.levels import Schedule
from lamina.analysis.stages import Repeat, Stage, Step, control_of


def root_boxes(schedule: Schedule) -> tuple[dict[Stage, Box], Footprints]:
    """A stage that nothing needs has none."""
    boxes, footprints = dict[Stage, Box](), Footprints()

    def infer(steps: Sequence[Step], rounds: Fixed) -> None:
        for step in reversed(steps):
            if not isinstance(step, Stage):
                footprints.add(loads_in(control_of(step)))
                if isinstance(step, Repeat):
                    infer(step.steps, rounds | {step.round})
            elif (box := footprints.box(step, rounds)) is not None:
                boxes[step] = _bounded(schedule, step, box)
                footprints.add_stage(step, boxes[step])

    infer(schedule.pipeline.steps, frozenset())
    return boxes, footprints


def _bounded(schedule: Schedule, stage: Stage, needed: Box) -> Box:
    """With the intervals that `bound` gives, which must hold what is needed at every size."""
    box = list(needed)
    for axis, (given, directive) in schedule.placements[stage].bounds.items():
        name, (lo, hi) = schedule.nests[stage][0].roots[axis].name, needed[axis]
        given = whole([given.extent])[0] if given.lo.range.hi == given.lo.range.lo == 0 else given
        if not (at_most(given.lo, lo) and at_most(hi, given.hi)):
            lo, hi = replace([lo, hi], positive_stand_ins(schedule.pipeline.sizes))  # as a user would think of them
            cause = f"`{stage.label}` is needed for `{name}` from {lo} to {hi}, which this bound may not cover"
            raise directive.error(cause, "widen it, or remove `bound`")
        box[axis] = given if stage.extents is None else given.intersection(whole(stage.extents)[axis])
    return tuple(box)
