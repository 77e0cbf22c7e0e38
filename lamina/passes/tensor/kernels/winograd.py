"""A 3x3 convolution by Winograd's algorithm, with 36 products for a tile of 4x4 results in the place of 144.

Each tile of the image is transformed, down its columns and then along its rows. Each of its elements then takes part in
a matrix product of its own, over the channels; and the results are transformed back.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from lamina.analysis.algebra import apply, floordiv, reduction
from lamina.analysis.expr import ZERO, Expr, const, index, load
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.layers import Conv, Convolution
from lamina.dialects.tensor.ops import LayerOp
from lamina.passes.tensor.kernels.blocks import best_block, in_blocks, in_panels, panels, panels_in_chunk
from lamina.passes.tensor.kernels.elements import Elements, chosen, total
from lamina.passes.tensor.kernels.kernel import Kernel
from lamina.passes.tensor.kernels.vectors import at_channel, channel_stage, shared_out, threaded_axis
from lamina.scalars import Values

_TAPS = 3
_POINTS = {
    2: (1,),
    4: (0.625, 1.5),  # which leave 8 dB less rounding noise than 1 and 2
}  # for each side of a tile: those, with their negatives, 0 and infinity, that it is fitted at
_CYCLES_PER_VECTOR = 3  # to transform an element of a tile, and to store and load it
_LEAST_TILES = 24  # in a band of the image: fewer would spend their time on fetching weights
_MOST_TILES = 48


class Transforms(NamedTuple):
    """`back @ ((kernel @ g) * (image @ d))` correlates a line `d` with three taps `g`."""

    image: Values
    kernel: Values
    back: Values

    @staticmethod
    def for_side(side: int) -> "Transforms":
        points = np.array([0, *(sign * p for p in _POINTS[side] for sign in (1, -1))], float)
        vanishing = [np.append(polynomial.polyfromroots(np.delete(points, k)), 0) for k in range(len(points))]
        scales = [*(math.prod(p - np.delete(points, k)) for k, p in enumerate(points)), 1.0]

        def powers(count: int) -> Values:
            return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

        image = np.array([*vanishing, polynomial.polyfromroots(points)])
        return Transforms(image, powers(_TAPS) / np.array(scales)[:, None], powers(side).T)


def _forward(matrix: Values, line: Sequence[Expr]) -> list[Expr]:
    """The rows for two opposite points share the sums of their even and of their odd terms."""
    results = [_weighted(matrix[0], line)]
    for row in matrix[1:-1:2]:
        even, odd = (_weighted(row[start::2], line[start::2]) for start in (0, 1))
        results += even + odd, even - odd
    return [*results, _weighted(matrix[-1], line)]


def _backward(matrix: Values, line: Sequence[Expr]) -> list[Expr]:
    pairs = [*zip(line[1:-1:2], line[2:-1:2], strict=True)]
    folded = [line[0], *(a + b for a, b in pairs), line[-1]], [line[0], *(a - b for a, b in pairs), line[-1]]
    return [_weighted([row[0], *row[1:-1:2], row[-1]], folded[power % 2]) for power, row in enumerate(matrix)]


def _weighted(weights: Sequence[float] | Values, values: Sequence[Expr]) -> Expr:
    terms = sorted(((float(w), v) for w, v in zip(weights, values, strict=True) if w), key=lambda term: term[0] != 1)
    return total([value if weight == 1 else value * weight for weight, value in terms])


def _tiles(kernel: Kernel, op: LayerOp, side: int) -> list[int]:
    """The likely number of images, and of tiles down and across each."""
    batch, height, width, _ = map(kernel.likely, op.type.shape)
    return [batch, math.ceil(height / side), math.ceil(width / side)]


def best_side(kernel: Kernel, op: LayerOp, layer: Convolution, weights: Values) -> int | None:
    """That of the tiles, if any beats the direct product."""
    *window, inputs, filters = weights.shape
    is_plain = window == [_TAPS] * 2 and {*layer.strides, *layer.dilations, layer.groups} == {1}
    if not isinstance(layer, Conv) or layer.bf16:
        return None
    if kernel.is_strict or not is_plain or inputs % kernel.lanes or filters % kernel.lanes:
        return None

    def cycles(side: int | None) -> float:
        products, rows = ((side + 2) ** 2 if side else _TAPS**2), math.prod(_tiles(kernel, op, side or 1))
        transforms = rows * (inputs + filters) / kernel.lanes * _CYCLES_PER_VECTOR if side else 0
        return products * (best_block(kernel, rows, inputs, filters, copy_cycles=0).cycles + transforms)

    return min([None, *_POINTS], key=cycles) if np.isfinite(weights).all() else None


def write_winograd(elements: Elements, op: LayerOp, layer: Convolution, weights: Values, side: int) -> None:
    kernel, x, (batch, height, width, filters) = elements.kernel, op.operands[0], op.type.shape
    lanes, span, inputs, transforms = kernel.lanes, side + _TAPS - 1, weights.shape[-2], Transforms.for_side(side)
    down, across = dims.ceildiv(height, side), dims.ceildiv(width, side)
    tiles_down, tiles_across = kernel.extent(down), kernel.extent(across)
    top, left = (kernel.number(before) for before, _ in layer.padding)
    band = _Band.of(kernel, _tiles(kernel, op, side), span, *weights.shape[-2:])
    block = best_block(kernel, band.tiles, inputs, weights.shape[-1], copy_cycles=0)
    spectra = np.kron(transforms.kernel, transforms.kernel).astype(np.float32) @ weights.reshape(_TAPS**2, -1)
    packed = panels(kernel, spectra.reshape(span**2, inputs, -1), block)
    matrices = kernel.weights(packed.reshape(*packed.shape[:3], block.parts, block.lanes))

    def down_columns(strip: Expr, i: Expr, column: Expr, c: Expr) -> Expr:
        n, first = floordiv(strip, tiles_down), apply("mod", strip, tiles_down) * side - top
        line = [elements.padded(x, (n, first + k, column - left, c), (1, 2)) for k in range(span)]
        return chosen(i, _forward(transforms.image, line))

    def along_rows(i: Expr, j: Expr, tile: Expr, c: Expr) -> Expr:
        strip, first = floordiv(tile, tiles_across), apply("mod", tile, tiles_across) * side
        return chosen(j, _forward(transforms.image, [at_channel(columns, strip, i, first + k, c) for k in range(span)]))

    def multiplied(place: Expr, tile: Expr, panel: Expr, part: Expr, lane: Expr) -> Expr:
        k = index("k", ZERO, const(inputs - 1))
        spectrum = at_channel(transformed, floordiv(place, span), apply("mod", place, span), tile, k)
        return reduction("sum", spectrum * load(matrices, (place, panel, k, part, lane)), [k])

    def back_down(strip: Expr, i: Expr, j: Expr, tile: Expr, c: Expr) -> Expr:
        row, column = strip * tiles_across + tile, in_panels(block, c)
        line = [load(products, (j + k * span, row, *column)) for k in range(span)]
        return chosen(i, _backward(transforms.back, line))

    def back_along(n: Expr, y: Expr, tile: Expr, j: Expr, c: Expr) -> Expr:
        strip, i = n * tiles_down + floordiv(y, side), apply("mod", y, side)
        return chosen(j, _backward(transforms.back, [at_channel(halves, strip, i, k, tile, c) for k in range(span)]))

    def whole_tiles(n: Expr, y: Expr, tile: Expr, j: Expr, c: Expr) -> Expr:
        return elements.finished((n, y, tile * side + j, c), back_along(n, y, tile, j, c))

    def cut_tiles(n: Expr, y: Expr, column: Expr, c: Expr) -> Expr:
        value = at_channel(rows, n, y, floordiv(column, side), apply("mod", column, side), c)
        return elements.finished((n, y, column, c), value)

    strips, tiles, result = batch * down, batch * down * across, elements.group.last.type.element
    axes = {"strip": strips, "i": span, "x": across * side + _TAPS - 1}
    columns = channel_stage(kernel, "columns", axes, inputs, lanes, down_columns)
    transformed = channel_stage(kernel, "transformed", {"i": span, "j": span, "tile": tiles}, inputs, lanes, along_rows)
    axes = {"place": span**2, "row": tiles, "panel": packed.shape[1], "part": block.parts, "lane": block.lanes}
    products = kernel.stage("products", axes, multiplied)
    axes = {"strip": strips, "i": side, "j": span, "tile": across}
    halves = channel_stage(kernel, "halves", axes, filters, lanes, back_down)
    axes = {"n": batch, "y": height, "tile": across, "j": side}
    if width == across * side:
        out = rows = channel_stage(kernel, "out", axes, filters, lanes, whole_tiles, result)
    else:
        rows = channel_stage(kernel, "rows", axes, filters, lanes, back_along)
        out = channel_stage(kernel, "out", {"n": batch, "y": height, "x": width}, filters, lanes, cut_tiles, result)
        kernel.schedule(rows).compute_at(out, "y")

    schedule = kernel.schedule
    schedule(columns).reorder("i", "lane", "vector", "x").unroll("i")
    schedule(transformed).reorder("j", "lane", "vector", "tile").unroll("j")
    schedule(products).split_evenly("panel", "chunk", "panel", panels_in_chunk(kernel, packed))
    in_blocks(kernel, products, block, matrices).reorder("panel", "row", "chunk")
    schedule(halves).reorder("i", "lane", "vector", "tile", "j").unroll("i")
    schedule(rows).reorder("j", "lane", "vector").unroll("j")
    schedule(out).split("y", "strip", "y", side)
    schedule(halves).compute_at(out, "strip")
    if band.loop:
        schedule(out).split(band.loop, "band", band.loop, band.rounds)
        loops = {"band": band.bands} if band.loop == "n" else {"n": batch, "band": band.bands}
        shared_out(kernel, out, *threaded_axis(kernel, loops))
        for stage in (products, transformed, columns):
            schedule(stage).compute_at(out, "band")
    else:
        shared_out(kernel, out, *threaded_axis(kernel, {"n": batch, "strip": down}))
        shared_out(kernel, products, "place", 1)
        schedule(transformed).split("tile", "strip", "tile", kernel.likely(across)).reorder("tile", "i", "strip")
        shared_out(kernel, transformed, "strip", 1)
        schedule(columns).compute_at(transformed, "strip")


class _Band(NamedTuple):
    """The tiles that go through all the stages together: some images, some strips of one, or else all there are."""

    loop: str | None
    rounds: int
    bands: int
    tiles: int

    @staticmethod
    def of(kernel: Kernel, tiles: Sequence[int], span: int, inputs: int, filters: int) -> "_Band":
        (batch, down, across), cache = tiles, kernel.target.cache_bytes[1]
        if batch * down * across * (inputs + filters) <= inputs * filters or batch * down == 1:
            return _Band(None, 1, 1, batch * down * across)
        most = min(max(cache // 2 // (4 * span**2 * (inputs + filters)), _LEAST_TILES), _MOST_TILES)
        loop, extent, each = (
            ("n", batch, down * across) if down * across <= most and batch > 1 else ("strip", down, across)
        )

        def cycles(rounds: int) -> float:
            """For two threads, which cannot share a band."""
            products = best_block(kernel, rounds * each, inputs, filters, copy_cycles=0).cycles
            spills = max(rounds * each / most - 1, 0) * rounds * each * (inputs + filters) / kernel.lanes
            return math.ceil(extent / rounds / 2) * (products + spills)

        rounds = min(range(1, min(extent, math.ceil(2 * most / each)) + 1), key=cycles)
        return _Band(loop, rounds, math.ceil(extent / rounds), rounds * each)
