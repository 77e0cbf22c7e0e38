"""A convolution that keeps each channel to itself, with the pointwise ones before and after it, a row at a time.

Such a chain is short of arithmetic for the memory that it goes through, so only a few rows of each stage are kept.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from lamina.analysis.expr import ZERO, Expr, load
from lamina.analysis.stages import Stage
from lamina.dialects.tensor.layers import Convolution
from lamina.dialects.tensor.ops import LayerOp
from lamina.passes.tensor.groups import Group, convolution_in
from lamina.passes.tensor.kernels.blocks import best_block, in_blocks, in_panels, panels, stay_cached
from lamina.passes.tensor.kernels.elements import Elements
from lamina.passes.tensor.kernels.factors import factors_of
from lamina.passes.tensor.kernels.kernel import Kept, Kernel
from lamina.passes.tensor.kernels.padding import padded_copy, pixel_axes
from lamina.passes.tensor.kernels.terms import over_window
from lamina.passes.tensor.kernels.vectors import (
    at_channel,
    channel_stage,
    in_any_lanes,
    shared_out,
    threaded_axis,
    width_for,
)
from lamina.scalars import Values

_NEIGHBOURS = (4, 7, 5, 3, 2)  # that may run together, and share their loads
# Of an image whose rows fill blocks, and are too many for those that two threads share to matter. Integers take so
# little time that it is worth more to spare the threads a meeting.
_LEAST_SIDE, _LEAST_INTEGER_SIDE = 24, 14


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
    _, layer, weights = found
    is_pointwise = weights.shape[:-2] == (1, 1) and (layer.strides, layer.groups, {*layer.padding}) == (
        (1, 1),
        1,
        {(0, 0)},
    )
    is_private = link.result.has_one_use() and second.anchor.operands[0] is link.result
    least = _LEAST_INTEGER_SIDE if link.type.element.is_integer else _LEAST_SIDE
    is_large = min(map(kernel.likely, link.type.shape[1:-1])) >= least
    fills_vectors = all(width_for(kernel, channels) for channels in weights.shape[-2:])
    return is_pointwise and is_private and is_large and stay_cached(kernel, weights.nbytes) and fills_vectors


def write_chain(kernel: Kernel, chain: Sequence[Group]) -> None:
    stages: list[Stage] = []
    for group in chain:
        found, elements = convolution_in(group), Elements(kernel, group)
        assert found
        if is_depthwise(kernel, group):
            stages += _depthwise(elements, "out" if group is chain[-1] else "filtered", *found)
        else:
            stages += _pointwise(elements, "out" if group is chain[-1] else "expanded", found[0], found[2])
    *others, out = stages
    axes = dict([*pixel_axes(chain[-1].last.type.shape[:-1]).items()][:2])
    (threaded, rounds), (_, rows) = threaded_axis(kernel, axes), axes
    shared_out(kernel, out, threaded, 1 if threaded == rows else rounds)
    for stage in others:
        written = kernel.schedule(stage).compute_at(out, rows)
        if stage.label not in ("filtered", "out.rows", "out.sums"):
            written.store_at(out, "task" if threaded == rows else "n")


def _depthwise(elements: Elements, label: str, op: LayerOp, layer: Convolution, weights: Values) -> list[Stage]:
    """A word holds a column of the window, which neighbouring pixels share."""
    kernel, (*pixels, channels), result = elements.kernel, op.type.shape, elements.group.last
    factors, (height, *others) = factors_of(kernel, op, weights, "depthwise"), weights.shape[:-2]
    copy = padded_copy(elements, op.operands[0], factors, layer.padding)
    words = factors.in_words(np.moveaxis(factors.weights.squeeze(-2), 0, -2))
    taps = kernel.weights(np.moveaxis(words, -2, 0))

    def value(*point: Expr) -> Expr:
        def term(tap: Sequence[Expr | int]) -> Expr:
            word, *rest = map(ZERO.like, tap)
            places = (copy.places(layer, point[1:-1], [row, *rest]) for row in factors.terms_in(word, height))
            return factors.product(
                [copy.at(point[0], *at, point[-1]) for at in places], load(taps, (word, *rest, point[-1]))
            )

        sum = over_window("sum", [factors.words(height), *others], term)
        return elements.finished(point, factors.finished(sum, point[-1]))

    axes, width = pixel_axes(pixels), width_for(kernel, channels, 2 if factors.dot else 1) or 1
    stage = channel_stage(kernel, label, axes, channels, width, value, result.type.element)
    kernel.kept[result.result] = Kept(functools.partial(at_channel, stage), width)
    if len(axes) > 2:
        together = next((n for n in _NEIGHBOURS if pixels[-1] % n == 0), _NEIGHBOURS[0])
        kernel.schedule(stage).split("x", "x", "jam", together).reorder("jam", "lane", "vector").unroll("jam")
    return [copy.stage, stage]


def _pointwise(elements: Elements, label: str, op: LayerOp, weights: Values) -> list[Stage]:
    kernel, (batch, height, width, _), result = elements.kernel, op.type.shape, elements.group.last
    factors, x, (inputs, filters) = factors_of(kernel, op, weights), op.operands[0], weights.shape[-2:]
    words = factors.in_words(factors.weights[0, 0])
    block = best_block(factors, kernel.likely(width), len(words), filters, 0 if filters % kernel.lanes else math.inf)
    matrix = kernel.weights(panels(kernel, words, block).reshape(-1, len(words), block.parts, block.lanes))
    copy = None
    if factors.is_converted or not elements.is_stored(x):
        copy = padded_copy(elements, x, factors, [(0, 0)] * 2, f"{label}.rows")

    def summed(n: Expr, y: Expr, row: Expr, panel: Expr, part: Expr, lane: Expr) -> Expr:
        def term(counters: Sequence[Expr]) -> Expr:
            points = ((n, y, row, k) for k in factors.terms_in(counters[0], inputs))
            values = [copy.at(*point) if copy else elements.at(x, point) for point in points]
            return factors.product(values, load(matrix, (panel, *counters, part, lane)))

        return factors.summed([len(words)], term)

    def whole(n: Expr, y: Expr, row: Expr, panel: Expr, part: Expr, lane: Expr) -> Expr:
        filter = panel * block.columns + part * block.lanes + lane
        return elements.finished((n, y, row, filter), factors.finished(summed(n, y, row, panel, part, lane), filter))

    def in_block(n: Expr, y: Expr, x: Expr, c: Expr) -> Expr:
        return load(sums, (n, y, x, *in_panels(block, c)))

    def in_rows(*point: Expr) -> Expr:
        return load(out, point)

    def unpadded(*point: Expr) -> Expr:
        return elements.finished(point, factors.finished(in_block(*point), point[-1]))

    pixels = {"n": batch, "y": height, "row": width}
    axes = pixels | {"panel": math.ceil(filters / block.columns), "part": block.parts, "lane": block.lanes}
    if filters % block.columns:
        sums = kernel.stage(f"{label}.sums", axes, summed)
        kernel.schedule(sums).bound("part", 0, block.parts).bound("lane", 0, block.lanes)
        stages = [sums, out := kernel.stage(label, pixels | {"c": filters}, unpadded, result.type.element)]
        in_any_lanes(kernel, out, "c", filters)
        kernel.kept[result.result] = Kept(in_rows, filters)
    else:
        stages = [sums := kernel.stage(label, axes, whole, result.type.element)]
        kernel.kept[result.result] = Kept(in_block, block.lanes)
    in_blocks(kernel, sums, block, matrix)
    return [copy.stage, *stages] if copy else stages
