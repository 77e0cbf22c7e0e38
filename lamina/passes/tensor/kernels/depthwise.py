"""A convolution that keeps each channel to itself, which slides down a few padded rows."""

from collections.abc import Sequence

from lamina.analysis.expr import ZERO, Expr, load
from lamina.dialects.tensor.layers import Conv
from lamina.dialects.tensor.ops import LayerOp
from lamina.passes.tensor.kernels.elements import Elements, over_window
from lamina.passes.tensor.kernels.padding import padded_copy, pixel_axes
from lamina.passes.tensor.kernels.vectors import channel_stage, shared_out, threaded_axis
from lamina.scalars import Values

_NEIGHBOURS = (4, 7, 5, 3, 2)  # that may run together, and share their loads


def write_depthwise(elements: Elements, op: LayerOp, layer: Conv, weights: Values, width: int) -> None:
    kernel, (*pixels, channels), window = elements.kernel, op.type.shape, weights.shape[:-2]
    copy, taps = padded_copy(elements, op.operands[0], layer.padding), kernel.weights(weights.squeeze(-2))

    def value(n: Expr, *rest: Expr) -> Expr:
        def term(tap: Sequence[Expr | int]) -> Expr:
            return copy.at(n, *copy.places(layer, rest[:-1], tap), rest[-1]) * load(
                taps, (*map(ZERO.like, tap), rest[-1])
            )

        return elements.finished((n, *rest), over_window("sum", window, term))

    axes = pixel_axes(pixels)
    out = channel_stage(kernel, "out", axes, channels, width, value, elements.group.last.type.element)
    _, first, *_ = *_, across = [*axes]
    if together := next((n for n in _NEIGHBOURS if pixels[-1] % n == 0), None):
        kernel.schedule(out).split(across, across, "jam", together).reorder("jam", "lane", "vector").unroll("jam")
    threaded, rounds = threaded_axis(kernel, dict([*axes.items()][:2]))
    shared_out(kernel, out, threaded, min(rounds, 1 if threaded == first else rounds))
    kernel.schedule(copy.stage).store_at(out, "task" if threaded == first else "n").compute_at(out, first)
