"""A convolution, or a product with a matrix of weights, as one matrix product with a row for each pixel."""

import math
from collections.abc import Callable, Sequence

from lamina.analysis.algebra import apply, floordiv, reduction
from lamina.analysis.expr import ZERO, Expr, const, index, load
from lamina.analysis.stages import Stage
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.layers import Conv
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import shape_of
from lamina.passes.tensor.kernels.blocks import best_block, in_blocks, panels
from lamina.passes.tensor.kernels.elements import Elements
from lamina.passes.tensor.kernels.padding import padded_copy
from lamina.passes.tensor.kernels.vectors import at_channel, channel_stage, shared_out, threaded_axis, width_for
from lamina.scalars import Values

_CHUNKS_IN_ROOM = 4  # the next one is being fetched, and the rows pass through too
Source = Callable[[Expr, Sequence[Expr], Expr], Expr]
"""Gives the operand's element for a row, a tap of the window and a channel."""


def write_product(elements: Elements, op: LayerOp, weights: Values) -> None:
    kernel, pixels, result = elements.kernel, op.type.shape[:-1], elements.group.last.type.element
    groups, (*window, inputs, _) = op.layer.groups if isinstance(op.layer, Conv) else 1, weights.shape
    rows, terms, columns = dims.product(pixels), math.prod(window) * inputs, weights.shape[-1] // groups
    block = best_block(kernel, kernel.likely(rows), terms, columns)
    packed = panels(weights.reshape(terms, groups, columns).swapaxes(0, 1), block.columns)
    count, matrix = packed.shape[1], kernel.weights(packed.reshape(-1, *window, inputs, block.parts, kernel.lanes))
    source, gathered = _source(elements, op, window)

    def summed(row: Expr, panel: Expr, part: Expr, lane: Expr) -> Expr:
        *tap, k = counters = [index(f"k{axis}", ZERO, const(n - 1)) for axis, n in enumerate([*window, inputs])]
        first = floordiv(panel, count) * inputs
        tap = [i if n > 1 else ZERO for i, n in zip(tap, window, strict=True)]
        term = source(row, tap, first + k) * load(matrix, (panel, *tap, k, part, lane))
        return reduction("ordered_sum" if kernel.is_strict else "sum", term, [c for c in counters if c in term.free])

    def finished(row: Expr, filter: Expr, value: Expr) -> Expr:
        return elements.finished((*kernel.unravelled(row, pixels), filter), value)

    def whole(row: Expr, panel: Expr, part: Expr, lane: Expr) -> Expr:
        return finished(row, panel * block.columns + part * kernel.lanes + lane, summed(row, panel, part, lane))

    axes = {"row": rows, "panel": groups * count, "part": block.parts, "lane": kernel.lanes}
    if columns % block.columns:
        sums = kernel.stage("sums", axes, summed)

        def unpadded(row: Expr, group: Expr, column: Expr) -> Expr:
            vector = floordiv(column, kernel.lanes)
            place = (group * count + floordiv(vector, block.parts), apply("mod", vector, block.parts))
            return finished(
                row, group * columns + column, load(sums, (row, *place, apply("mod", column, kernel.lanes)))
            )

        out = kernel.stage("out", {"row": rows, "group": groups, "column": columns}, unpadded, result)
        written = kernel.schedule(out).split("row", "row", "jam", block.rows)
        if columns >= kernel.lanes > 1:
            written.vectorize("column", kernel.lanes)
        shared_out(kernel, out, "row", kernel.likely(rows) // block.rows)
        in_blocks(kernel, sums, block).compute_at(out, "row")
    else:
        out = kernel.stage("out", axes, whole, result)
        # A chunk of the weights stays in the second cache for all rows, and a block of rows in the first for a chunk.
        room = kernel.target.cache_bytes[1] // 2
        chunk = count * groups if packed.nbytes <= room else max(room // _CHUNKS_IN_ROOM // packed[0, 0].nbytes, 1)
        if kernel.likely(dims.product(shape_of(op.operands[0]))) > weights.size or groups * count == 1:
            shared_out(kernel, out, "row", kernel.likely(rows) // block.rows)
        else:
            shared_out(kernel, out, "panel", 1)
        kernel.schedule(out).split_evenly("panel", "chunk", "panel", chunk)
        written = in_blocks(kernel, out, block).reorder("panel", "row", "chunk", "task")
        if packed.nbytes > room and kernel.likely(rows) > block.rows:
            written.read_ahead(matrix, "row")
    if gathered:
        kernel.schedule(gathered).compute_at(out, "row")


def _source(elements: Elements, op: LayerOp, window: Sequence[int]) -> tuple[Source, Stage | None]:
    """With the stage that holds a block's rows, if they must be computed first."""
    kernel, x, pixels = elements.kernel, op.operands[0], op.type.shape[:-1]
    layer = op.layer if isinstance(op.layer, Conv) else None
    is_padded = layer is not None and set(layer.padding) != {(0, 0)}

    def direct(row: Expr, tap: Sequence[Expr], channel: Expr) -> Expr:
        point = kernel.unravelled(row, pixels)
        return elements.at(
            x, (*((point[0], *elements.window_places(layer, point[1:], tap)) if layer else point), channel)
        )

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
