"""A convolution, or a product with a matrix of weights, as a matrix product with a row for each pixel."""

import math
from collections.abc import Sequence

from lamina.analysis.algebra import apply, floordiv
from lamina.analysis.expr import ZERO, Expr, load
from lamina.analysis.stages import Stage
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.layers import Convolution
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import shape_of
from lamina.passes.tensor.kernels.blocks import (
    best_block,
    in_blocks,
    in_panels,
    panels,
    panels_in_chunk,
    stay_cached,
)
from lamina.passes.tensor.kernels.elements import Elements
from lamina.passes.tensor.kernels.factors import factors_of
from lamina.passes.tensor.kernels.kernel import Point
from lamina.passes.tensor.kernels.padding import PaddedCopy, padded_copy
from lamina.passes.tensor.kernels.vectors import (
    FEWEST_LANES,
    at_channel,
    channel_stage,
    in_any_lanes,
    shared_out,
    threaded_axis,
    vectors_to_fill,
    width_for,
)
from lamina.scalars import Values

_BUFFERED_BLOCKS = 16
_FEW_WORDS = 8
_DIVISION_CYCLES = {True: 6, False: 30}  # to find a pixel from its number, by whether the image's extents are fixed


class Product:
    """The rows are all the pixels; or those of each `line` of the image, where finding them would take too long."""

    def __init__(self, elements: Elements, op: LayerOp, weights: Values) -> None:
        self.elements, self.kernel, self.factors = elements, elements.kernel, factors_of(elements.kernel, op, weights)
        self.image, self.pixels = op.operands[0], op.type.shape[:-1]
        self.layer = op.layer if isinstance(op.layer, Convolution) else None
        self.groups, (*self.window, self.inputs, filters) = self.layer.groups if self.layer else 1, weights.shape
        # With few channels, a line of the window is one loop, since its elements lie side by side.
        is_plain = self.layer is not None and (self.groups, self.layer.dilations[-1]) == (1, 1)
        self.is_joined = is_plain and self.factors.words(self.inputs) <= _FEW_WORDS
        *taps, self.run = [*self.window[:-1], self.window[-1] * self.inputs] if self.is_joined else weights.shape[:-1]
        self.weights = self.factors.in_words(self.factors.weights.reshape(*taps, self.run, filters))
        self.loops, self.terms, self.columns = (
            self.weights.shape[:-1],
            self.weights[..., 0].size,
            filters // self.groups,
        )
        self.has_lines = self._is_faster_by_lines()
        self.rows = self.pixels[-1] if self.has_lines else dims.product(self.pixels)
        self.axes = {"line": dims.product(self.pixels[:-1]) if self.has_lines else 1, "row": self.rows}
        self.block = best_block(self.factors, self.kernel.likely(self.rows), self.terms, self.columns)
        self.packed = panels(self.kernel, self.weights.reshape(self.terms, self.groups, -1).swapaxes(0, 1), self.block)
        self.panels = self.packed.shape[1]  # in each group
        self.matrix = self.kernel.weights(self.packed.reshape(-1, *self.loops, self.block.parts, self.block.lanes))
        self.gathered: Stage | None = None
        self.copy: PaddedCopy | None = None

    def _is_faster_by_lines(self) -> bool:
        if not self.layer or (self.pixels == shape_of(self.image)[:-1] and math.prod(self.window) == 1):
            return False
        everything, width = map(self.kernel.likely, (dims.product(self.pixels), self.pixels[-1]))
        whole, line = (best_block(self.factors, n, self.terms, self.columns).cycles for n in (everything, width))
        finding = everything * _DIVISION_CYCLES[all(isinstance(extent, int) for extent in self.pixels[1:])]
        if self.kernel.target.multiplies_by_lanes:  # its panels are narrow, and each finds the pixels again
            block = best_block(self.factors, width, self.terms, self.columns)
            line, finding = whole * (width + -width % block.rows) / everything, finding * self.columns / block.columns
        return stay_cached(self.kernel, self.weights.nbytes) and line * everything / width < whole + finding

    def write(self) -> None:
        kernel, block, chunk = self.kernel, self.block, panels_in_chunk(self.kernel, self.packed)
        self._prepare_operand()
        # Threads share out the weights or the pixels, whichever are more, and each reads all of the others.
        pixels = kernel.likely(dims.product(shape_of(self.image)) + dims.product(self.pixels) * self.columns)
        shares_weights = pixels <= self.factors.weights.size and not self.has_lines
        by_rows = (
            ("line", kernel.likely(self.axes["line"]))
            if self.has_lines
            else ("row", kernel.likely(self.rows) // block.rows)
        )
        axes = self.axes | {"panel": self.groups * self.panels, "part": block.parts, "lane": block.lanes}
        element = self.elements.group.last.type.element
        if self.columns % block.columns:
            sums = kernel.stage("sums", axes, self._summed)
            axes = self.axes | {"group": self.groups, "column": self.columns}
            out = kernel.stage("out", axes, lambda *point: self._unpadded(sums, *point), element)
            written = kernel.schedule(out).split("column", "chunk", "column", chunk * block.columns)
            shared_out(kernel, out, *(("chunk", 1) if shares_weights and self.panels > chunk else by_rows))
            written.split("row", "tile", "row", _BUFFERED_BLOCKS * block.rows)
            written.reorder("column", "row", "tile", "line", "chunk", "group", "task")
            if self.columns < FEWEST_LANES:
                kernel.schedule(out).unroll("column")
                in_any_lanes(kernel, out, "row", min(kernel.likely(self.rows), _BUFFERED_BLOCKS * block.rows))
            else:
                in_any_lanes(kernel, out, "column", self.columns)
            in_blocks(kernel, sums, block, self.matrix).compute_at(out, "tile")
            kernel.schedule(sums).bound("part", 0, block.parts).bound("lane", 0, block.lanes)
        else:
            sums = kernel.stage("out", axes, self._whole, element)
            shared_out(kernel, sums, *(("panel", 1) if shares_weights and axes["panel"] != 1 else by_rows))
            kernel.schedule(sums).split_evenly("panel", "chunk", "panel", chunk)
            in_blocks(kernel, sums, block, self.matrix).reorder("panel", "row", "line", "chunk", "task")
        if self.gathered:
            kernel.schedule(self.gathered).compute_at(sums, "row")

    def _prepare_operand(self) -> None:
        """One that must be computed or padded gets a stage: for a block of rows if windows are apart, or else whole."""
        kernel, channels = self.kernel, shape_of(self.image)[-1]
        padding = self.layer.padding if self.layer else [(0, 0)] * (len(self.pixels) - 1)
        is_padded = any(amounts != (0, 0) for amounts in padding)
        if self.elements.is_stored(self.image) and not is_padded and not self.factors.is_converted:
            return
        width = width_for(kernel, channels, vectors_to_fill(self.factors.element))
        if not is_padded and math.prod(self.window) == 1 and width:

            def value(line: Expr, row: Expr, channel: Expr) -> Expr:
                return self.factors.converted(self._operand(line, row, [ZERO] * len(self.window), channel))

            self.gathered = channel_stage(kernel, "rows", self.axes, channels, width, value, self.factors.element)
        else:
            self.copy = padded_copy(self.elements, self.image, self.factors, padding)
            shared_out(kernel, self.copy.stage, *threaded_axis(kernel, self.copy.axes))

    def _pixel(self, line: Expr, row: Expr) -> Point:
        if self.has_lines:
            return *self.kernel.unravelled(line, self.pixels[:-1]), row
        return self.kernel.unravelled(row, self.pixels)

    def _operand(self, line: Expr, row: Expr, tap: Sequence[Expr], channel: Expr) -> Expr:
        if self.gathered:
            return at_channel(self.gathered, line, row, channel)
        batch, *places = self._pixel(line, row)
        if self.layer:
            places = (self.copy.places if self.copy else self.elements.window_places)(self.layer, places, tap)
        point = (batch, *places, channel)
        return self.copy.at(*point) if self.copy else self.elements.at(self.image, point)

    def _summed(self, line: Expr, row: Expr, panel: Expr, part: Expr, lane: Expr) -> Expr:
        def operand(tap: Sequence[Expr], k: Expr) -> Expr:
            if self.is_joined:
                tap, k = [*tap, floordiv(k, self.inputs)], apply("mod", k, self.inputs)
            return self._operand(line, row, tap, floordiv(panel, self.panels) * self.inputs + k)

        def term(counters: Sequence[Expr]) -> Expr:
            values = [operand(counters[:-1], k) for k in self.factors.terms_in(counters[-1], self.run)]
            return self.factors.product(values, load(self.matrix, (panel, *counters, part, lane)))

        return self.factors.summed(self.loops, term)

    def _finished(self, line: Expr, row: Expr, filter: Expr, sum: Expr) -> Expr:
        return self.elements.finished((*self._pixel(line, row), filter), self.factors.finished(sum, filter))

    def _whole(self, line: Expr, row: Expr, panel: Expr, part: Expr, lane: Expr) -> Expr:
        filter = panel * self.block.columns + part * self.block.lanes + lane
        return self._finished(line, row, filter, self._summed(line, row, panel, part, lane))

    def _unpadded(self, sums: Stage, line: Expr, row: Expr, group: Expr, column: Expr) -> Expr:
        panel, part, lane = in_panels(self.block, column)
        value = load(sums, (line, row, group * self.panels + panel, part, lane))
        return self._finished(line, row, group * self.columns + column, value)
