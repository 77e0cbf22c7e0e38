"""A 3x3 convolution by Winograd's algorithm, with 36 products for a tile of 4x4 results in the place of 144.

Each tile of the image is transformed, down its columns and then along its rows. Each of its elements then takes part in
a matrix product of its own, over the channels; and the results are transformed back.

Bytes and their weights are transformed into 16 bits, without rounding, so integer results are exact.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lamina.analysis.algebra import apply, floordiv
from lamina.analysis.expr import Expr, load
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.layers import Convolution
from lamina.dialects.tensor.ops import LayerOp
from lamina.passes.tensor.kernels.blocks import best_block, in_blocks, in_panels, panels, panels_in_chunk
from lamina.passes.tensor.kernels.elements import Elements
from lamina.passes.tensor.kernels.factors import Factors, factors_of
from lamina.passes.tensor.kernels.kernel import Kernel
from lamina.passes.tensor.kernels.terms import chosen
from lamina.passes.tensor.kernels.transforms import SIDES, TAPS, Transforms
from lamina.passes.tensor.kernels.vectors import at_channel, channel_stage, shared_out, threaded_axis, width_for
from lamina.scalars import Values

_CYCLES_PER_WORD = 0.375  # to transform an element of a tile, which is mostly to store and load it
_LEAST_TILES = 24  # in a band of the image: fewer would spend their time on fetching weights
_MOST_TILES = 48


def _tiles(kernel: Kernel, op: LayerOp, side: int) -> list[int]:
    """The likely number of images, and of tiles down and across each."""
    batch, height, width, _ = map(kernel.likely, op.type.shape)
    return [batch, math.ceil(height / side), math.ceil(width / side)]


def best_side(kernel: Kernel, op: LayerOp, layer: Convolution, weights: Values) -> int | None:
    """That of the tiles, if any beats the direct product."""
    *window, inputs, filters = weights.shape
    is_plain = window == [TAPS] * 2 and {*layer.strides, *layer.dilations, layer.groups} == {1}
    if not is_plain or inputs % kernel.lanes or filters % kernel.lanes:
        return None
    direct, spectral = (factors_of(kernel, op, weights, use) for use in ("product", "spectra"))

    def cycles(side: int | None) -> float:
        products, rows = ((side + 2) ** 2 if side else TAPS**2), math.prod(_tiles(kernel, op, side or 1))
        words = (factors := spectral if side else direct).words(inputs)
        transforms = rows * (words + filters) * _CYCLES_PER_WORD if side else 0
        return products * (best_block(factors, rows, words, filters, copy_cycles=0).cycles + transforms)

    sides = sorted([None, *SIDES], key=cycles)
    return next(s for s in sides if not s or spectral.can_transform(Transforms.for_side(s, is_whole=True).lost_bits))


def write_winograd(elements: Elements, op: LayerOp, layer: Convolution, weights: Values, side: int) -> None:
    kernel, x, (batch, height, width, filters) = elements.kernel, op.operands[0], op.type.shape
    span, inputs, factors = side + TAPS - 1, weights.shape[-2], factors_of(kernel, op, weights, "spectra")
    transforms, words = Transforms.for_side(side, is_whole=bool(factors.dot)), factors.words(inputs)
    down, across = dims.ceildiv(height, side), dims.ceildiv(width, side)
    tiles_down, tiles_across = kernel.extent(down), kernel.extent(across)
    top, left = (kernel.number(before) for before, _ in layer.padding)
    band = _Band.of(factors, _tiles(kernel, op, side), span, words, weights.shape[-1])
    block = best_block(factors, band.tiles, words, weights.shape[-1], copy_cycles=0)
    spectra = np.kron(transforms.kernel, transforms.kernel).astype(np.float32) @ weights.reshape(TAPS**2, -1)
    packed = panels(kernel, factors.in_words(spectra.reshape(span**2, inputs, -1)), block)
    matrices = kernel.weights(packed.reshape(*packed.shape[:3], block.parts, block.lanes))
    lanes_in = width_for(kernel, inputs, factors.count) or 1
    lanes_out = min(kernel.lanes * (1 + factors.is_integer), block.lanes)

    def down_columns(strip: Expr, i: Expr, column: Expr, c: Expr) -> Expr:
        n, first = floordiv(strip, tiles_down), apply("mod", strip, tiles_down) * side - top
        line = [elements.padded(x, (n, first + k, column - left, c), (1, 2), factors.fill(c)) for k in range(span)]
        return chosen(i, transforms.forward(line))

    def along_rows(i: Expr, j: Expr, tile: Expr, c: Expr) -> Expr:
        strip, first = floordiv(tile, tiles_across), apply("mod", tile, tiles_across) * side
        return chosen(j, transforms.forward([at_channel(columns, strip, i, first + k, c) for k in range(span)]))

    def multiplied(place: Expr, tile: Expr, panel: Expr, part: Expr, lane: Expr) -> Expr:
        def term(counters: Sequence[Expr]) -> Expr:
            point = floordiv(place, span), apply("mod", place, span), tile
            spectrum = [at_channel(transformed, *point, k) for k in factors.terms_in(counters[0], inputs)]
            return factors.product(spectrum, load(matrices, (place, panel, *counters, part, lane)))

        return factors.summed([words], term)

    def back_down(strip: Expr, i: Expr, j: Expr, tile: Expr, c: Expr) -> Expr:
        row, column = strip * tiles_across + tile, in_panels(block, c)
        line = [load(products, (j + k * span, row, *column)) for k in range(span)]
        return chosen(i, transforms.backward(line))

    def back_along(n: Expr, y: Expr, tile: Expr, j: Expr, c: Expr) -> Expr:
        strip, i = n * tiles_down + floordiv(y, side), apply("mod", y, side)
        return chosen(j, transforms.backward([at_channel(halves, strip, i, k, tile, c) for k in range(span)]))

    def finished(n: Expr, y: Expr, column: Expr, c: Expr, value: Expr) -> Expr:
        return elements.finished((n, y, column, c), factors.finished(transforms.unscaled(value), c))

    def whole_tiles(n: Expr, y: Expr, tile: Expr, j: Expr, c: Expr) -> Expr:
        return finished(n, y, tile * side + j, c, back_along(n, y, tile, j, c))

    def cut_tiles(n: Expr, y: Expr, column: Expr, c: Expr) -> Expr:
        return finished(n, y, column, c, at_channel(rows, n, y, floordiv(column, side), apply("mod", column, side), c))

    strips, tiles, result = batch * down, batch * down * across, elements.group.last.type.element
    axes = {"strip": strips, "i": span, "x": across * side + TAPS - 1}
    columns = channel_stage(kernel, "columns", axes, inputs, lanes_in, down_columns)
    transformed = channel_stage(
        kernel, "transformed", {"i": span, "j": span, "tile": tiles}, inputs, lanes_in, along_rows
    )
    axes = {"place": span**2, "row": tiles, "panel": packed.shape[1], "part": block.parts, "lane": block.lanes}
    products = kernel.stage("products", axes, multiplied)
    axes = {"strip": strips, "i": side, "j": span, "tile": across}
    halves = channel_stage(kernel, "halves", axes, filters, lanes_out, back_down)
    axes = {"n": batch, "y": height, "tile": across, "j": side}
    if width == across * side:
        out = rows = channel_stage(kernel, "out", axes, filters, lanes_out, whole_tiles, result)
    else:
        rows = channel_stage(kernel, "rows", axes, filters, lanes_out, back_along)
        out = channel_stage(kernel, "out", {"n": batch, "y": height, "x": width}, filters, lanes_out, cut_tiles, result)
        kernel.schedule(rows).compute_at(out, "y")

    schedule = kernel.schedule
    schedule(columns).reorder("i", "lane", "vector", "x").unroll("i")
    schedule(transformed).reorder("j", "lane", "vector", "tile").unroll("j")
    schedule(transformed).split("tile", "strip", "tile", kernel.likely(across)).reorder("tile", "i", "strip")
    schedule(columns).compute_at(transformed, "strip")
    schedule(products).split_evenly("panel", "chunk", "panel", panels_in_chunk(kernel, packed))
    in_blocks(kernel, products, block, matrices).reorder("panel", "row", "chunk")
    schedule(halves).reorder("i", "lane", "vector", "tile", "j").unroll("i")
    schedule(rows).reorder("j", "lane", "vector").unroll("j")
    schedule(out).split("y", "strip", "y", side)
    if out is rows:
        schedule(out).split_evenly(
            "tile", "tiles", "tile", max(kernel.target.cache_bytes[0] // 3 // (4 * side * span * weights.shape[-1]), 1)
        )
        schedule(out).reorder("tile", "y", "tiles")
        schedule(halves).compute_at(out, "tiles")
    else:
        schedule(halves).compute_at(out, "strip")
    if band.loop:
        schedule(out).split(band.loop, "band", band.loop, band.rounds)
        loops = {"band": band.bands} if band.loop == "n" else {"n": batch, "band": band.bands}
        shared_out(kernel, out, *threaded_axis(kernel, loops))
        for stage in (products, transformed):
            schedule(stage).compute_at(out, "band")
    else:
        shared_out(kernel, out, *threaded_axis(kernel, {"n": batch, "strip": down}))
        shared_out(kernel, products, "place", 1)
        shared_out(kernel, transformed, "strip", 1)


class _Band(NamedTuple):
    """The tiles that go through all the stages together: some images, some strips of one, or else all there are."""

    loop: str | None
    rounds: int
    bands: int
    tiles: int

    @staticmethod
    def of(factors: Factors, tiles: Sequence[int], span: int, inputs: int, filters: int) -> "_Band":
        (batch, down, across), cache = tiles, (kernel := factors.kernel).target.cache_bytes[1]
        if batch * down * across * (inputs + filters) <= inputs * filters or batch * down == 1:
            return _Band(None, 1, 1, batch * down * across)
        most = min(max(cache // 2 // (4 * span**2 * (inputs + filters)), _LEAST_TILES), _MOST_TILES)
        loop, extent, each = (
            ("n", batch, down * across) if down * across <= most and batch > 1 else ("strip", down, across)
        )

        def cycles(rounds: int) -> float:
            """For two threads, which cannot share a band."""
            products = best_block(factors, rounds * each, inputs, filters, copy_cycles=0).cycles
            spills = max(rounds * each / most - 1, 0) * rounds * each * (inputs + filters) / kernel.lanes
            return math.ceil(extent / rounds / 2) * (products + spills)

        rounds = min(range(1, min(extent, math.ceil(2 * most / each)) + 1), key=cycles)
        return _Band(loop, rounds, math.ceil(extent / rounds), rounds * each)
