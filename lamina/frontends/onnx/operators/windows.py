"""Convolutions and pools. ONNX has the channels second, and the layers have them last."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from lamina.dialects.checks import expect, fail
from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.building import MAX_LAYERS
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.layers import Padding
from lamina.dialects.tensor.types import Shape, shape_of, type_of
from lamina.frontends.composites import same_padding
from lamina.frontends.onnx.files import Unsupported
from lamina.frontends.onnx.network import Net, Tensor, expect_length, expect_rank, rank_of
from lamina.frontends.onnx.operators import elementwise
from lamina.frontends.onnx.table import operator

AutoPad = Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]


def _channels_last(net: Net, x: Tensor) -> Tensor:
    return net.transpose(x, [0, *range(2, rank_of(x)), 1])


def _channels_second(net: Net, x: Tensor) -> Tensor:
    return net.transpose(x, [0, rank_of(x) - 1, *range(1, rank_of(x) - 1)])


@dataclass(frozen=True)
class _Window:
    """The attributes that all of them share, with an entry for each axis of the image."""

    image: Shape
    size: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: Padding
    auto_pad: AutoPad

    @staticmethod
    def over(
        x: Tensor,
        size: Sequence[int],
        strides: Sequence[int],
        dilations: Sequence[int],
        pads: Sequence[int],
        auto_pad: AutoPad,
    ) -> "_Window":
        expect_rank(x, 3)
        rank = rank_of(x) - 2
        steps = {"kernel_shape": size, "strides": strides or [1] * rank, "dilations": dilations or [1] * rank}
        for name, values in steps.items():
            expect_length(name, values, rank)
            expect(min(values) > 0, f"positive `{name}`", list(values))
        expect_length("pads", pads := pads or [0] * 2 * rank, 2 * rank)
        expect(min(pads) >= 0, "`pads` that are not negative", list(pads))
        expect(auto_pad in ("NOTSET", "") or not any(pads), "either `pads` or `auto_pad`", "both")
        size, strides, dilations = map(tuple, steps.values())
        return _Window(shape_of(x)[2:], size, strides, dilations, tuple(zip(pads, pads[rank:], strict=False)), auto_pad)

    @property
    def is_same(self) -> bool:
        return self.auto_pad.startswith("SAME")

    def axes(self) -> Iterator[tuple[Dim, int, int]]:
        """The extent of each, the window's reach and its stride."""
        reaches = ((size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilations, strict=True))
        return zip(self.image, reaches, self.strides, strict=True)

    def padding(self, ceil_mode: int = 0) -> Padding:
        """`ceil_mode` adds room for a last, partial window, which must start before the padding does."""
        if self.is_same:
            return tuple(same_padding(*axis, extra_first=self.auto_pad == "SAME_LOWER") for axis in self.axes())
        if not ceil_mode:
            return self.pads
        pairs = zip(self.axes(), self.pads, strict=True)
        return tuple((before, dims.minimum(after + stride, reach) - 1) for (_, reach, stride), (before, after) in pairs)

    def pool(self, function: Literal["max", "mean"], padding: Padding) -> layers.Pool:
        return layers.Pool(self.strides, self.dilations, padding, self.size, function)

    def mean(self, net: Net, x: Tensor, padding: Padding, counted: Padding) -> Tensor:
        """Only part of the padding counts, as zeros."""
        x = net.extend(_channels_last(net, x), layers.Extend(((0, 0), *counted, (0, 0))))
        rest = tuple((a - c, b - d) for (a, b), (c, d) in zip(padding, counted, strict=True))
        return _channels_second(net, net.add(self.pool("mean", rest), x))


def _kernel_size(x: Tensor, kernel: Tensor, kernel_shape: Sequence[int]) -> list[int]:
    expect(rank_of(kernel) == rank_of(x), f"weights with as many axes as {type_of(x)}", type_of(kernel))
    shape = [extent for extent in shape_of(kernel) if isinstance(extent, int)]
    if len(shape) != rank_of(kernel):
        raise Unsupported("weights of an open shape")
    expect(not kernel_shape or [*kernel_shape] == shape[2:], f"a kernel of {list(kernel_shape)}", type_of(kernel))
    return shape[2:]


def _convolved(net: Net, layer: layers.Conv, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    if not isinstance(shape_of(x)[1], int):
        x = net.with_extent(x, 1, shape_of(kernel)[-2] * layer.groups)
    result = net.add(layer, _channels_last(net, x), kernel)
    if bias and shape_of(bias) != shape_of(result)[-1:]:
        fail(f"a bias for each of {shape_of(result)[-1]} filters", type_of(bias))
    return _channels_second(net, net.onto("add", result, bias))


@operator("Conv")
def conv(
    net: Net,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    window = _Window.over(x, _kernel_size(x, weights, kernel_shape), strides, dilations, pads, auto_pad)
    kernel = net.transpose(weights, [*range(2, rank_of(x)), 1, 0])
    return _convolved(net, layers.Conv(window.strides, window.dilations, window.padding(), group), x, kernel, bias)


@operator("ConvTranspose")
def conv_transpose(
    net: Net,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    window = _Window.over(x, _kernel_size(x, weights, kernel_shape), strides, dilations, pads, auto_pad)
    rank, padding = len(window.image), list[tuple[Dim, Dim]]()
    expect_length("output_padding", output_padding := output_padding or [0] * rank, rank)
    if output_shape:
        expect_length(
            "output_shape", output_shape := output_shape[2:] if len(output_shape) == rank + 2 else output_shape, rank
        )
    for axis, (extent, reach, stride) in enumerate(window.axes()):
        before, after = window.pads[axis]
        if output_shape or window.is_same:
            whole = (extent - 1) * stride + reach + output_padding[axis]
            surplus = whole - (output_shape[axis] if output_shape else extent * stride)
            before = (dims.maximum(surplus, 0) + (auto_pad != "SAME_UPPER")) // 2
            after = surplus - before
        padding.append((before, after - output_padding[axis]))
    channels, share = shape_of(weights)[:2]
    expect(group > 0 and channels % group == 0, f"weights for {group} groups", type_of(weights))
    if group == 1:
        kernel = net.transpose(weights, [*range(2, rank + 2), 0, 1])
    else:
        groups = net.view(weights, [group, channels // group, share, *window.size])
        kernel = net.transpose(groups, [*range(3, rank + 3), 1, 0, 2])
        kernel = net.view(kernel, [*window.size, channels // group, group * share])
    return _convolved(
        net, layers.ConvTranspose(window.strides, window.dilations, tuple(padding), group), x, kernel, bias
    )


@operator("AveragePool")
def average_pool(
    net: Net,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    window = _Window.over(x, kernel_shape, strides, dilations, pads, auto_pad)
    # What `ceil_mode` adds does not count in PyTorch, which has no dilations. In ONNX's test of dilations it does.
    counted = window.padding(ceil_mode and max(window.dilations) > 1)
    return window.mean(net, x, window.padding(ceil_mode), counted if count_include_pad else ((0, 0),) * len(counted))


@operator("LpPool")
def lp_pool(
    net: Net,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    p: int = 2,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    expect(p > 0, "a positive `p`", p)
    window = _Window.over(x, kernel_shape, strides, dilations, pads, auto_pad)
    padding, powers = window.padding(ceil_mode), elementwise.power(net, net.map("abs", x), net.constant(p))
    return net.map("pow", net.map("mul", window.mean(net, powers, padding, padding), math.prod(window.size)), 1 / p)


@operator("MaxPool")
def max_pool(
    net: Net,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    storage_order: Literal[0, 1] = 0,
    strides: Sequence[int] = (),
) -> Iterator[Tensor]:
    window = _Window.over(x, kernel_shape, strides, dilations, pads, auto_pad)
    layer = window.pool("max", window.padding(ceil_mode))
    yield (peaks := _channels_second(net, net.add(layer, _channels_last(net, x))))
    yield _places_of(net, peaks, x, layer, bool(storage_order))


def _places_of(net: Net, peaks: Tensor, x: Tensor, layer: layers.Pool, by_columns: bool) -> Tensor:
    """The flat index in `x` of each window's first element that equals its peak."""
    expect(math.prod(layer.window) <= MAX_LAYERS, "a smaller window for `Indices`", list(layer.window))
    places, stride = net.constant(0), 1
    for axis in [*(range(2, rank_of(x)) if by_columns else range(2, rank_of(x))[::-1]), 1, 0]:
        line = net.map("mul", net.count(shape_of(x)[axis], rank_of(x) - 1 - axis), net.extents([stride]))
        places, stride = net.map("add", places, line), stride * shape_of(x)[axis]
    padding = ((0, 0), (0, 0), *layer.padding)
    x, places = net.extend(x, layers.Extend(padding)), net.extend(places, layers.Extend(padding, value=-1))
    found = net.constant(-1)
    for tap in itertools.product(*(range(size)[::-1] for size in layer.window)):
        starts = (0, 0, *(k * dilation for k, dilation in zip(tap, layer.dilations, strict=True)))
        taken = layers.Slice(starts, (1, 1, *layer.strides), shape_of(peaks))
        place = net.add(taken, places)
        is_peak = net.map("and", net.map("eq", net.add(taken, x), peaks), net.map("le", 0, place))
        found = net.map("select", is_peak, place, found)
    return found
