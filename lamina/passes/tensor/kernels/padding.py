"""A copy of a convolution's operand with its padding, so that the inner loops need no tests."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from lamina.analysis.cost import SHORT_LOOP
from lamina.analysis.expr import Expr, load
from lamina.analysis.stages import Stage
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.layers import Window
from lamina.dialects.tensor.types import shape_of
from lamina.passes.tensor.kernels.elements import Elements
from lamina.passes.tensor.kernels.factors import Factors
from lamina.passes.tensor.kernels.vectors import (
    FEWEST_LANES,
    at_channel,
    channel_stage,
    in_any_lanes,
    vectors_to_fill,
    width_for,
)


class PaddedCopy(NamedTuple):
    stage: Stage
    axes: dict[str, Dim]  # all but the channels

    def at(self, *point: Expr) -> Expr:
        return load(self.stage, point) if len(point) == len(self.stage.axes) else at_channel(self.stage, *point)

    @staticmethod
    def places(layer: Window, point: Sequence[Expr], tap: Sequence[Expr | int]) -> list[Expr]:
        axes = zip(point, tap, layer.strides, layer.dilations, strict=True)
        return [i * stride + k * gap for i, k, stride, gap in axes]


def pixel_axes(shape: Sequence[Dim]) -> dict[str, Dim]:
    """The loops over the batch and the image."""
    names = [*(f"z{axis}" for axis in range(len(shape))), "y", "x"]
    return dict(zip(["n", *names[len(names) + 1 - len(shape) :]], shape, strict=True))


def padded_copy(
    elements: Elements, x: SSAValue, factors: Factors, padding: Sequence[tuple[Dim, Dim]], label: str = "padded"
) -> PaddedCopy:
    kernel, (batch, *extents, channels) = elements.kernel, shape_of(x)
    axes = pixel_axes([batch, *(sum(amounts, extent) for extent, amounts in zip(extents, padding, strict=True))])

    def value(n: Expr, *rest: Expr) -> Expr:
        places = (i - kernel.number(before) for i, (before, _) in zip(rest, padding, strict=False))
        padded = [axis for axis, amounts in enumerate(padding, 1) if amounts != (0, 0)]
        fill = factors.fill(rest[-1]) if padded else 0
        return factors.converted(elements.padded(x, (n, *places, rest[-1]), padded, fill))

    if width := width_for(kernel, channels, vectors_to_fill(factors.element)):
        width = min(width, kernel.kept[x].lanes) if x in kernel.kept else width
        stage = channel_stage(kernel, label, axes, channels, width, value, factors.element)
        if isinstance(channels, int) and channels // width <= SHORT_LOOP:  # so that the row is cut at its borders
            kernel.schedule(stage).unroll("vector")
        return PaddedCopy(stage, axes)
    stage = kernel.stage(label, {**axes, "c": channels}, value, factors.element)
    if isinstance(channels, int) and channels < FEWEST_LANES:
        kernel.schedule(stage).unroll("c")
        in_any_lanes(kernel, stage, (across := [*axes][-1]), kernel.likely(axes[across]))
    else:
        in_any_lanes(kernel, stage, "c", kernel.likely(channels))
    return PaddedCopy(stage, axes)
