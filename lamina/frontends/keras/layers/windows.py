"""Convolutions and pools."""

from collections.abc import Sequence
from typing import Any, Literal, TypeVar, cast

from xdsl.ir import SSAValue

from lamina.dialects.tensor import layers
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import shape_of
from lamina.frontends.composites import same_padding
from lamina.frontends.keras.building import Builder, Layer
from lamina.frontends.keras.layers.core import Activating, Biased, activated
from lamina.frontends.keras.options import Amount, Count, shown
from lamina.scalars import Values

T = TypeVar("T")
Steps = Count | tuple[Count, ...]
Padding = Literal["valid", "same"]
DataFormat = Literal["channels_last", "channels_first"] | None


class Spatial(Layer):
    """A layer on images. It is written for channels last, and `data_format` may put them first."""

    @property
    def is_channels_first(self) -> bool:
        return self.option("data_format") == "channels_first"

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        net.expect_rank(x, self.rank + 2)
        if not self.is_channels_first:
            return self.on_image(net, x)
        y = self.on_image(net, net.transpose(x, [0, *range(2, self.rank + 2), 1]))
        last = len(shape_of(y)) - 1
        return net.transpose(y, [0, last, *range(1, last)])

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        raise NotImplementedError

    def each_axis(self, net: Builder, option: T | tuple[T, ...]) -> tuple[T, ...]:
        values = cast(tuple[T, ...], option) if isinstance(option, tuple) else (option,) * self.rank
        if len(values) != self.rank:
            net.refuse(f"takes one value or {self.rank} for an option, found {shown(values)}")
        return values


def _padding(x: SSAValue, mode: str, reaches: Sequence[int], strides: Sequence[int]) -> layers.Padding:
    if mode == "same":
        return tuple(map(same_padding, shape_of(x)[1:-1], reaches, strides))
    return tuple((reach - 1 if mode == "causal" else 0, 0) for reach in reaches)


class _Convolution(Spatial, Biased):
    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        return activated(net, super().apply(net, net.convert(x, self.element)), self.option("activation"))

    def geometry(self, net: Builder) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...], list[int]]:
        """The window, the strides, the dilations, and how far the dilated window reaches."""
        window, strides, gaps = (
            self.each_axis(net, self.option(k)) for k in ("kernel_size", "strides", "dilation_rate")
        )
        return window, strides, gaps, [(extent - 1) * gap + 1 for extent, gap in zip(window, gaps, strict=True)]

    def kernel(self, net: Builder, variable: str, *channels: Dim) -> Values:
        return net.values(self, variable, [*self.geometry(net)[0], *channels])

    def convolved(self, net: Builder, x: SSAValue, kernel: Values, groups: int) -> SSAValue:
        _, strides, gaps, reaches = self.geometry(net)
        if (mode := self.option("padding")) == "causal" and self.rank > 1:
            net.refuse('has `padding="causal"`, which is for one axis')
        conv = layers.Conv(strides, gaps, _padding(x, mode, reaches, strides), groups)
        return net.add(conv, x, net.constant(kernel, self.element))

    def depthwise(self, net: Builder, x: SSAValue, variable: str, multiplier: int) -> SSAValue:
        kernel = self.kernel(net, variable, shape_of(x)[-1], multiplier)
        *window, channels, _ = kernel.shape
        return self.convolved(net, x, kernel.reshape(*window, 1, channels * multiplier), channels)


class Conv(_Convolution):
    filters: Count
    kernel_size: Steps
    strides: Steps = 1
    padding: Literal["valid", "same", "causal"] = "valid"
    data_format: DataFormat = None
    dilation_rate: Steps = 1
    groups: Count = 1
    activation: Activating = None
    use_bias: bool = True

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        kernel = self.kernel(net, "kernel", shape_of(x)[-1] // self.groups, self.filters)
        return self.with_bias(net, self.convolved(net, x, kernel, self.groups))


class DepthwiseConv(_Convolution):
    kernel_size: Steps
    strides: Steps = 1
    padding: Padding = "valid"
    depth_multiplier: Count = 1
    data_format: DataFormat = None
    dilation_rate: Steps = 1
    activation: Activating = None
    use_bias: bool = True

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        return self.with_bias(net, self.depthwise(net, x, "kernel", self.depth_multiplier))


class SeparableConv(_Convolution):
    filters: Count
    kernel_size: Steps
    strides: Steps = 1
    padding: Literal["valid", "same", "causal"] = "valid"
    data_format: DataFormat = None
    dilation_rate: Steps = 1
    depth_multiplier: Count = 1
    activation: Activating = None
    use_bias: bool = True

    def kernels(self) -> list[str]:
        return ["depthwise_kernel", "pointwise_kernel"]

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        x, ones = self.depthwise(net, x, "depthwise_kernel", self.depth_multiplier), (1,) * self.rank
        kernel = net.weights(self, "pointwise_kernel", [*ones, shape_of(x)[-1], self.filters])
        return self.with_bias(net, net.add(layers.Conv(ones, ones, ((0, 0),) * self.rank), x, kernel))


class ConvTranspose(_Convolution):
    filters: Count
    kernel_size: Steps
    strides: Steps = 1
    padding: Padding = "valid"
    output_padding: Amount | tuple[Amount, ...] | None = None
    data_format: DataFormat = None
    dilation_rate: Steps = 1
    activation: Activating = None
    use_bias: bool = True

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        _, strides, gaps, reaches = self.geometry(net)
        cuts = tuple(map(self._cut, reaches, strides, self.each_axis(net, self.output_padding)))
        kernel = self.kernel(net, "kernel", self.filters, shape_of(x)[-1]).swapaxes(-1, -2)
        y = net.add(layers.ConvTranspose(strides, gaps, cuts), x, net.constant(kernel, self.element))
        return self.with_bias(net, y)

    def _cut(self, reach: int, stride: int, extra: int | None) -> tuple[int, int]:
        if self.padding == "valid":
            return 0, -(max(stride - reach, 0) if extra is None else extra)
        total = reach - stride if extra is None else reach // 2 * 2 - extra
        return (before := max(total // 2, 0)), total - before


class Pooling(Spatial):
    pool_size: Steps = 2
    strides: Steps | None = None
    padding: Padding = "valid"
    data_format: DataFormat = None

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        window, strides = self.each_axis(net, self.pool_size), self.each_axis(net, self.strides or self.pool_size)
        padding, (function, x) = _padding(x, self.padding, window, strides), _pooled(net, self, x)
        return net.add(layers.Pool(strides, (1,) * self.rank, padding, window, function), x)


class GlobalPooling(Spatial):
    data_format: DataFormat = None
    keepdims: bool = False

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        function, x = _pooled(net, self, x)
        y = net.add(layers.Reduce(function, tuple(range(1, self.rank + 1))), x)
        return y if self.keepdims else net.view(y, [shape_of(y)[0], shape_of(y)[-1]])


def _pooled(net: Builder, layer: Layer, x: SSAValue) -> tuple[Any, SSAValue]:
    return ("max", x) if "Max" in layer.kind else ("mean", net.floats(x))
