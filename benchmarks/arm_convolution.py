"""One quantized 3x3 convolution, as a Lamina network and in Halide with a register block for NEON."""

from pathlib import Path

import halide as hl
import numpy as np

from harness import Case, HalideProgram
from lamina import text
from lamina.dialects.tensor.building import Network
from lamina.dialects.tensor.quantized import QuantizedConv
from lamina.dialects.tensor.quantizing import Term, requantized
from lamina.scalars import Element

SIDE, CHANNELS = 16, 64
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.integers(-127, 128, (3, 3, CHANNELS, CHANNELS), np.int8)
BIAS = RANDOM.integers(-5000, 5000, CHANNELS, np.int32)
MULTIPLIERS = RANDOM.uniform(2e-4, 6e-4, CHANNELS).astype(np.float32)
IMAGE = RANDOM.integers(-128, 128, (1, SIDE + 2, SIDE + 2, CHANNELS), np.int8)


def write_network(path: Path) -> None:
    build = Network("convolution")
    operands = build.input("x", Element.i8, IMAGE.shape), *map(build.constant, (WEIGHTS, np.int8(0), BIAS))
    sums = build.add(QuantizedConv((1, 1), (1, 1), ((0, 0), (0, 0)), 1), *operands)
    module = build.module({"out": requantized(build, [Term(sums, 0, MULTIPLIERS)], 0, Element.i8)})
    text.WeightsOutput().take(module, str(path), {})
    path.write_text(text.print_module(module))


def in_halide(has_dot_products: bool) -> HalideProgram:
    """Blocks of 4 pixels and 16 filters. Weights are packed, and are shorts if there is no `sdot`."""
    word, step = (4, 4) if has_dot_products else (1, 8)
    laid_out = WEIGHTS.reshape(3, 3, -1, word, CHANNELS // 4, 4).transpose(4, 0, 1, 2, 5, 3)
    weights = hl.Buffer(np.array(laid_out, np.int8 if has_dot_products else np.int16, order="C")).copy()
    bias, multipliers = hl.Buffer(BIAS), hl.Buffer(MULTIPLIERS)
    img, sums, out, held = hl.ImageParam(hl.Int(8), 4), hl.Func(), hl.Func(), hl.Func()
    c, x, y, n, ci, xi = map(hl.Var, ("c", "x", "y", "n", "ci", "xi"))
    r = hl.RDom([(0, word), (0, step), (0, CHANNELS // word // step), (0, 3), (0, 3)])
    k = r[2] * step + r[1]
    held[c, x, y, n] = img[c, x, y, n] if has_dot_products else hl.i16(img[c, x, y, n])
    sums[c, x, y, n] = bias[c]
    weight = weights[r[0], c % 4, k, r[3], r[4], c // 4]
    sums[c, x, y, n] += hl.i32(held[k * word + r[0], x + r[3], y + r[4], n]) * hl.i32(weight)
    out[c, x, y, n] = hl.saturating_cast(hl.Int(8), hl.i32(hl.round(hl.f32(sums[c, x, y, n]) * multipliers[c])))

    def schedule() -> None:
        for buffer, side in (img, SIDE + 2), (out.output_buffer(), SIDE):
            buffer.dim(0).set_bounds(0, CHANNELS).dim(1).set_bounds(0, side).set_stride(CHANNELS)
            buffer.dim(2).set_bounds(0, side).set_stride(CHANNELS * side)
        out.tile(c, x, ci, xi, 16, 4).vectorize(ci).unroll(xi)
        sums.compute_at(out, c).store_in(hl.MemoryType.Register).vectorize(c, 4).unroll(c).unroll(x)
        update = sums.update().reorder(r[0], c, x, r[1], r[2], r[3], r[4]).vectorize(c, 4).unroll(c).unroll(x)
        update.unroll(r[1]).atomic().vectorize(r[0])
        held.compute_at(sums, r[2]).store_in(hl.MemoryType.Register).vectorize(c).unroll(x)

    return HalideProgram([img], out, schedule)


def case(has_dot_products: bool) -> Case:
    output = np.zeros((1, SIDE, SIDE, CHANNELS), np.int8)
    return Case("convolution", lambda *_: (IMAGE,), lambda *_: output, lambda: in_halide(has_dot_products))
