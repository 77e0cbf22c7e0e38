"""A convolution that keeps each channel to itself, with the pointwise ones before and after it, a row at a time.

Such a chain is short of arithmetic for the memory that it goes through, so only a few rows of each stage are kept.
"""

import functools
import math
from collections.abc import Sequence

from lamina.analysis.algebra import reduction
from lamina.analysis.expr import ZERO, Expr, const, index, load
from lamina.analysis.stages import Stage
from lamina.dialects.tensor.layers import Conv
from lamina.dialects.tensor.ops import LayerOp
from lamina.passes.tensor.groups import Group, convolution_in
from lamina.passes.tensor.kernels.blocks import best_block, in_blocks, in_panels, panels, stay_cached
from lamina.passes.tensor.kernels.elements import Elements, over_window
from lamina.passes.tensor.kernels.kernel import Kernel
from lamina.passes.tensor.kernels.padding import padded_copy, pixel_axes
from lamina.passes.tensor.kernels.vectors import at_channel, channel_stage, shared_out, threaded_axis, width_for
from lamina.scalars import F32, Values

_NEIGHBOURS = (4, 7, 5, 3, 2)  # that may run together, and share their loads
_LEAST_SIDE = 24  # of an image whose rows fill blocks, and are too many for those that two threads share to matter


def is_depthwise(kernel: Kernel, group: Group) -> bool:
    match convolution_in(group):
        case _, layer, weights:
            return (
                weights.shape[-2:] == (1, layer.groups) and layer.groups > 1 and bool(width_for(kernel, layer.groups))
            )
        case None:
            return False


def can_chain(kernel: Kernel, first: Group, second: Group) -> bool:
    """Whether they are a depthwise and a pointwise convolution, in either order, that had better run together."""
    (depthwise, pointwise), link = (first, second) if is_depthwise(kernel, first) else (second, first), first.last
    if not is_depthwise(kernel, depthwise) or not (found := convolution_in(pointwise)) or not second.anchor:
        return False
    op, layer, weights = found
    is_pointwise = weights.shape[:-2] == (1, 1) and layer == Conv((1, 1), (1, 1), ((0, 0), (0, 0)))
    is_private = link.result.has_one_use() and second.anchor.operands[0] is link.result and link.type.element is F32
    is_large = min(map(kernel.likely, link.type.shape[1:-1])) >= _LEAST_SIDE
    is_light = stay_cached(kernel, weights.nbytes) and op.operands[0].owner not in pointwise.members
    return is_pointwise and is_private and is_large and is_light and weights.shape[-1] % kernel.lanes == 0


def write_chain(kernel: Kernel, chain: Sequence[Group]) -> None:
    stages: list[Stage] = []
    for group in chain:
        found, elements = convolution_in(group), Elements(kernel, group)
        assert found
        if is_depthwise(kernel, group):
            stages += _depthwise(elements, "out" if group is chain[-1] else "filtered", *found)
        else:
            stages.append(_pointwise(elements, "out" if group is chain[-1] else "expanded", found[0], found[2]))
    *others, out = stages
    axes = dict([*pixel_axes(chain[-1].last.type.shape[:-1]).items()][:2])
    (threaded, rounds), (_, rows) = threaded_axis(kernel, axes), axes
    shared_out(kernel, out, threaded, 1 if threaded == rows else rounds)
    for stage in others:
        written = kernel.schedule(stage).compute_at(out, rows)
        if stage.label != "filtered":
            written.store_at(out, "task" if threaded == rows else "n")


def _depthwise(elements: Elements, label: str, op: LayerOp, layer: Conv, weights: Values) -> list[Stage]:
    kernel, (*pixels, channels), result = elements.kernel, op.type.shape, elements.group.last
    copy, taps = padded_copy(elements, op.operands[0], layer.padding), kernel.weights(weights.squeeze(-2))

    def value(*point: Expr) -> Expr:
        def term(tap: Sequence[Expr | int]) -> Expr:
            pixel = copy.at(point[0], *copy.places(layer, point[1:-1], tap), point[-1])
            return pixel * load(taps, (*map(ZERO.like, tap), point[-1]))

        return elements.finished(point, over_window("sum", weights.shape[:-2], term))

    axes, width = pixel_axes(pixels), width_for(kernel, channels) or 1
    stage = channel_stage(kernel, label, axes, channels, width, value, result.type.element)
    kernel.kept[result.result] = functools.partial(at_channel, stage)
    if len(axes) > 2:
        together = next((n for n in _NEIGHBOURS if pixels[-1] % n == 0), _NEIGHBOURS[0])
        kernel.schedule(stage).split("x", "x", "jam", together).reorder("jam", "lane", "vector").unroll("jam")
    return [copy.stage, stage]


def _pointwise(elements: Elements, label: str, op: LayerOp, weights: Values) -> Stage:
    kernel, (batch, height, width, _), result = elements.kernel, op.type.shape, elements.group.last
    inputs, filters = weights.shape[-2:]
    block = best_block(kernel, kernel.likely(width), inputs, filters, copy_cycles=math.inf)
    matrix = kernel.weights(panels(kernel, weights[0, 0], block).reshape(-1, inputs, block.parts, kernel.lanes))

    def value(n: Expr, y: Expr, x: Expr, panel: Expr, part: Expr, lane: Expr) -> Expr:
        k = index("k", ZERO, const(inputs - 1))
        term = elements.at(op.operands[0], (n, y, x, k)) * load(matrix, (panel, k, part, lane))
        filter = panel * block.columns + part * kernel.lanes + lane
        return elements.finished((n, y, x, filter), reduction("sum", term, [k]))

    def kept(n: Expr, y: Expr, x: Expr, c: Expr) -> Expr:
        return load(stage, (n, y, x, *in_panels(block, kernel.lanes, c)))

    axes = {"n": batch, "y": height, "row": width, "panel": filters // block.columns, "part": block.parts}
    stage = kernel.stage(label, axes | {"lane": kernel.lanes}, value, result.type.element)
    kernel.kept[result.result] = kept
    in_blocks(kernel, stage, block, matrix)
    return stage
