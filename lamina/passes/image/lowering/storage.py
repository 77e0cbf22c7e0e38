"""The storage of a stage: its order, its folds, and a size that serves every round of the loops that it outlives."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

from lamina.analysis.algebra import apply, floordiv, maximum, minimum
from lamina.analysis.bounds import Box, Fixed, Interval, greatest
from lamina.analysis.expr import ZERO, Expr, const
from lamina.analysis.proofs import at_most
from lamina.analysis.schedule.levels import Schedule
from lamina.analysis.schedule.local_memory import tile_strides
from lamina.analysis.schedule.loops import Fusion, Kind
from lamina.analysis.stages import Stage
from lamina.analysis.typical import Typical
from lamina.passes.image.lowering.buffers import Layout, packed
from lamina.passes.image.lowering.windows import Window
from lamina.scalars import MAX_EXTENT
from lamina.target import CACHE_LINE_BYTES, STACK_BUFFER_BYTES

_FOLDS = [1 << bits for bits in range(9)]
_ALIGNED_LINES = 8
_MAX_POINTS = 1 << 40
_REGISTER_BYTES = 2048


def layout_of(
    schedule: Schedule, stage: Stage, box: Box, whole: Box, fixed: Fixed, window: Window | None = None
) -> Layout:
    """Holds `box`, a part of `whole`. Only its origin depends on counters that are not `fixed`."""
    placement = schedule.placements[stage]
    order = placement.storage_order or list(range(len(box)))
    folds = _folds(schedule, stage, box, order, window, fixed)
    extents = [
        folds[axis] if axis in folds else _most(bounds, limit, fixed)
        for axis, (bounds, limit) in enumerate(zip(box, whole, strict=True))
    ]
    origins, line = [bounds.lo for bounds in box], CACHE_LINE_BYTES // stage.stored_as.dtype.itemsize
    if (device := schedule.pipeline.device) and schedule.scope(placement.compute) in (Kind.block, Kind.thread):
        most = [extents[axis].range.hi for axis in order]
        if math.prod(most) * stage.stored_as.dtype.itemsize <= device.local_bytes:
            size, *strides = map(const, tile_strides(stage.stored_as, most, is_padded=not stage.is_whole))
            return Layout(stage.stored_as, origins, [strides[order.index(a)] for a in range(len(box))], size, folds)
    for axis in (axis for axis in _vector_axes(schedule, stage) if axis not in folds):
        if (
            _ALIGNED_LINES * line < extents[axis].range.hi < _MAX_POINTS
            and apply("mod", origins[axis], line) is not ZERO
        ):
            # A column then lies at the same place in a cache line in every stage.
            origins[axis], extents[axis] = floordiv(origins[axis], line) * line, extents[axis] + line - 1
    most_bytes = math.prod(extent.range.hi for extent in extents) * stage.stored_as.dtype.itemsize
    room = _REGISTER_BYTES if placement.memory == "register" else STACK_BUFFER_BYTES
    if most_bytes <= room and not stage.exported and (placement.compute or placement.memory):
        extents = [const(extent.range.hi) for extent in extents]
    elif placement.memory in ("stack", "register"):
        cause = f"`{stage.label}` may need more than {room:,} bytes, which is too much for `{placement.memory}`"
        raise placement.causes["store_in"].error(cause, "compute it in a smaller tile, or use `heap`")
    sized = [bounds if bounds.extent is n else Interval(ZERO, n - 1) for bounds, n in zip(box, extents, strict=True)]
    layout = packed(stage.stored_as, tuple(sized), order, 1 + _has_flat_rows(schedule, stage, order))
    return dataclasses.replace(layout, origins=origins, folds=folds)


def _most(bounds: Interval, limit: Interval, fixed: Fixed) -> Expr:
    if bounds.extent.free <= fixed:
        return bounds.extent
    return minimum(greatest(bounds.extent, fixed), limit.extent)


def _vector_axes(schedule: Schedule, stage: Stage) -> list[int]:
    nest = schedule.nests[stage][0]
    return [min(loop.axes) for loop in nest.order if nest.kind(loop) is Kind.vectorized]


def _has_flat_rows(schedule: Schedule, stage: Stage, order: Sequence[int]) -> bool:
    """Whether the innermost axis is one of channels, which no padding should part from the next pixel's."""
    nest = schedule.nests[stage][0]
    return len(order) > 1 and isinstance(nest.fates.get(nest.roots[order[-1]]), Fusion)


def _folds(
    schedule: Schedule, stage: Stage, box: Box, order: Sequence[int], window: Window | None, fixed: Fixed
) -> Mapping[int, Expr]:
    def fits(axis: int, size: int) -> bool:
        held = window.held if window and window.axis == axis else [box[axis]]
        return all(at_most(span.hi, span.lo, size - 1) or greatest(span.extent).range.hi <= size for span in held)

    placement, folds = schedule.placements[stage], dict[int, Expr]()
    can_wrap = window and (window.axis != order[-1] or not _meets_vectors(schedule, stage))
    if window and can_wrap and (size := next((n for n in _FOLDS if fits(window.axis, n)), None)):
        folds[window.axis] = const(size)
    elif window and can_wrap:  # its height is a parameter, or a size
        height = maximum(1, *(greatest(span.extent, fixed) for span in window.held))
        if not at_most(box[window.axis].extent, height) and height.range.hi < _MAX_POINTS:
            folds[window.axis] = _power_of_two(minimum(height, maximum(greatest(box[window.axis].extent, fixed), 1)))
    for axis, (size, directive) in placement.folds.items():
        if not fits(axis, size):
            name = schedule.nests[stage][0].roots[axis].name
            if least := next((n for n in range(size, size + _FOLDS[-1]) if fits(axis, n)), None):
                cause = (
                    f"`{stage.label}` needs {least} values of `{name}` at a time, but its storage is folded to {size}"
                )
                raise directive.error(cause, f"fold to {least} or more, or remove `fold_storage`")
            cause = f"`{stage.label}` cannot be folded along `{name}`: no constant bounds what it needs at a time"
            raise directive.error(cause, f"compute it inside a serial loop that moves along `{name}`")
        folds[axis] = const(size)
    return folds


def _power_of_two(least: Expr) -> Expr:
    mask = least - 1
    for shift in (1, 2, 4, 8, 16, 32):
        mask = apply("or", mask, apply("shr", mask, shift))
    return mask + 1


def _meets_vectors(schedule: Schedule, stage: Stage) -> bool:
    """A vector that could wrap round a fold would have to be gathered."""
    level = schedule.placements[stage].compute
    stages = [stage, *([level.nest.stage, *schedule.computed_in(level.nest)] if level else [])]
    return any(Kind.vectorized in nest.kinds.values() for each in stages for nest in schedule.nests[each])


def check_bounded(schedule: Schedule, stage: Stage, box: Box, typical: Typical) -> None:
    """Refuses to store a stage that is read at indices which could be anything."""
    directive = next((d for d in schedule.pipeline.directives if d.stage == stage.label and d.place), None)
    if directive and stage.extents is None:
        extents = [greatest(extent).range.hi for extent in typical.values([bounds.extent for bounds in box])]
        # The difference of two ends that could be anything wraps round.
        extents = [
            MAX_EXTENT if any(e.range.magnitude > 2**61 for e in ends) else n
            for ends, n in zip(box, extents, strict=True)
        ]
        if max(extents, default=0) >= MAX_EXTENT or math.prod(extents) > _MAX_POINTS:
            name = schedule.nests[stage][0].roots[extents.index(max(extents))].name
            cause = f"`{stage.label}` cannot be stored: nothing bounds the `{name}` at which it is read"
            raise directive.error(cause, "clamp that index, or use `compute_inline()`")
