"""A convolution, or a product with a matrix of weights, as one matrix product with a row for each pixel."""

import math
from collections.abc import Callable, Sequence

from lamina.analysis.algebra import apply, floordiv
from lamina.analysis.expr import ZERO, Expr, const, index, load
from lamina.analysis.stages import Stage
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.layers import Conv
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import shape_of
from lamina.passes.tensor.kernels.blocks import best_block, in_blocks, in_panels, panels, panels_in_chunk
from lamina.passes.tensor.kernels.elements import Elements
from lamina.passes.tensor.kernels.padding import padded_copy
from lamina.passes.tensor.kernels.vectors import at_channel, channel_stage, shared_out, threaded_axis, width_for
from lamina.scalars import Values

_BUFFERED_BLOCKS = 16
_FEW_CHANNELS = 8
Source = Callable[[Expr, Sequence[Expr], Expr], Expr]
"""Gives the operand's element for a row, a tap of the window and a channel."""


def write_product(elements: Elements, op: LayerOp, weights: Values) -> None:
    kernel, pixels, result = elements.kernel, op.type.shape[:-1], elements.group.last.type.element
    groups, (*window, inputs, _) = op.layer.groups if isinstance(op.layer, Conv) else 1, weights.shape
    rows, terms, columns = dims.product(pixels), math.prod(window) * inputs, weights.shape[-1] // groups
    block = best_block(kernel, kernel.likely(rows), terms, columns)
    packed = panels(weights.reshape(terms, groups, columns).swapaxes(0, 1), block.columns)
    # With few channels, a line of the window is one loop: its elements lie side by side.
    is_joined = isinstance(op.layer, Conv) and (groups, op.layer.dilations[-1]) == (1, 1) and inputs <= _FEW_CHANNELS
    loops = [*window[:-1], window[-1] * inputs] if is_joined else [*window, inputs]
    count, matrix = packed.shape[1], kernel.weights(packed.reshape(-1, *loops, block.parts, kernel.lanes))
    source, gathered = _source(elements, op, window)

    def summed(row: Expr, panel: Expr, part: Expr, lane: Expr) -> Expr:
        counters = [index(f"k{axis}", ZERO, const(n - 1)) if n > 1 else ZERO for axis, n in enumerate(loops)]
        *tap, k = counters
        if is_joined:
            tap, k = [*tap, floordiv(k, inputs)], apply("mod", k, inputs)
        term = source(row, tap, floordiv(panel, count) * inputs + k) * load(matrix, (panel, *counters, part, lane))
        return elements.summed(term, [counter for counter in counters if counter is not ZERO])

    def finished(row: Expr, filter: Expr, value: Expr) -> Expr:
        return elements.finished((*kernel.unravelled(row, pixels), filter), value)

    def whole(row: Expr, panel: Expr, part: Expr, lane: Expr) -> Expr:
        return finished(row, panel * block.columns + part * kernel.lanes + lane, summed(row, panel, part, lane))

    def unpadded(row: Expr, group: Expr, column: Expr) -> Expr:
        panel, part, lane = in_panels(block, kernel.lanes, column)
        return finished(row, group * columns + column, load(sums, (row, group * count + panel, part, lane)))

    chunk = panels_in_chunk(kernel, packed)
    axes = {"row": rows, "panel": groups * count, "part": block.parts, "lane": kernel.lanes}
    # Threads share out the larger operand, and each reads all of the other.
    shares_weights = kernel.likely(dims.product(shape_of(op.operands[0]))) <= weights.size
    by_rows = "row", kernel.likely(rows) // block.rows
    if columns % block.columns:
        sums = kernel.stage("sums", axes, summed)
        out = kernel.stage("out", {"row": rows, "group": groups, "column": columns}, unpadded, result)
        written = kernel.schedule(out).split("column", "chunk", "column", chunk * block.columns)
        shared_out(kernel, out, *(("chunk", 1) if shares_weights and count > chunk else by_rows))
        written.split("row", "tile", "row", _BUFFERED_BLOCKS * block.rows)
        written.reorder("column", "row", "tile", "chunk", "group", "task")
        if not kernel.target.scalar:
            written.vectorize("column", min(kernel.lanes, 1 << columns.bit_length() - 1))
        in_blocks(kernel, sums, block, matrix).compute_at(out, "tile")
        kernel.schedule(sums).bound("part", 0, block.parts).bound("lane", 0, kernel.lanes)
    else:
        sums = kernel.stage("out", axes, whole, result)
        shared_out(kernel, sums, *(("panel", 1) if shares_weights and groups * count > 1 else by_rows))
        kernel.schedule(sums).split_evenly("panel", "chunk", "panel", chunk)
        in_blocks(kernel, sums, block, matrix).reorder("panel", "row", "chunk", "task")
    if gathered:
        kernel.schedule(gathered).compute_at(sums, "row")


def _source(elements: Elements, op: LayerOp, window: Sequence[int]) -> tuple[Source, Stage | None]:
    """With the stage that holds a block's rows, if they must be computed first."""
    kernel, x, pixels = elements.kernel, op.operands[0], op.type.shape[:-1]
    layer = op.layer if isinstance(op.layer, Conv) else None
    is_padded = layer is not None and set(layer.padding) != {(0, 0)}

    def direct(row: Expr, tap: Sequence[Expr], channel: Expr) -> Expr:
        batch, *places = kernel.unravelled(row, pixels)
        return elements.at(x, (batch, *(elements.window_places(layer, places, tap) if layer else places), channel))

    if elements.is_stored(x) and not is_padded:
        return direct, None
    if not is_padded and math.prod(window) == 1 and (width := width_for(kernel, channels := shape_of(x)[-1])):
        zeros, axes = [ZERO] * len(window), {"row": dims.product(pixels)}
        stage = channel_stage(kernel, "rows", axes, channels, width, lambda row, c: direct(row, zeros, c))
        return (lambda row, _, channel: at_channel(stage, row, channel)), stage

    copy = padded_copy(elements, x, layer.padding if layer else [(0, 0)] * (len(pixels) - 1))
    shared_out(kernel, copy.stage, *threaded_axis(kernel, copy.axes))

    def copied(row: Expr, tap: Sequence[Expr], channel: Expr) -> Expr:
        batch, *places = kernel.unravelled(row, pixels)
        return copy.at(batch, *(copy.places(layer, places, tap) if layer else places), channel)

    return copied, None
