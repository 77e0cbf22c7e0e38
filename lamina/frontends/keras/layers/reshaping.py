"""The layers that move, pad, crop or resample."""

from typing import Literal

from xdsl.ir import SSAValue

from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.frontends.keras import operations
from lamina.frontends.keras.building import Builder, Layer
from lamina.frontends.keras.layers.windows import DataFormat, Spatial, Steps
from lamina.frontends.keras.options import Amount, Count
from lamina.frontends.keras.resampling import Interpolation, resampled, resize

Margins = Amount | tuple[Amount | tuple[Amount, Amount], ...]


class Flatten(Layer):
    data_format: DataFormat = None

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        batch, rest = shape_of(x)[net.axis(x, 0)], shape_of(x)[1:]
        if self.data_format == "channels_first" and rest:
            x = net.transpose(x, [0, *range(2, len(rest) + 1), 1])
        return net.view(x, [batch, dims.product(rest)])


class Reshape(Layer):
    target_shape: tuple[Dim, ...]

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        batch, rest = shape_of(x)[net.axis(x, 0)], shape_of(x)[1:]
        return net.view(x, [batch, *operations.completed(net, self.target_shape, dims.product(rest))])


class Permute(Layer):
    dims: tuple[Count, ...]

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        return net.transpose(x, [0, *self.dims])


class RepeatVector(Layer):
    n: Count

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        net.expect_rank(x, 2)
        batch, features = shape_of(x)
        return net.add(layers.Broadcast((batch, self.n, features)), net.view(x, [batch, 1, features]))


class _Margined(Spatial):
    def margins(self, net: Builder, given: Margins) -> list[tuple[int, int]]:
        match given:
            case int(before), int(after) if self.rank == 1:
                return [(before, after)]
            case _:
                return [each if isinstance(each, tuple) else (each, each) for each in self.each_axis(net, given)]


class ZeroPadding(_Margined):
    padding: Margins = 1
    data_format: DataFormat = None

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        return net.add(layers.Extend(((0, 0), *self.margins(net, self.padding), (0, 0))), x)


class Cropping(_Margined):
    cropping: Margins | None = None
    data_format: DataFormat = None

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        default = 0 if self.rank == 2 else 1
        for axis, (before, after) in enumerate(
            self.margins(net, default if self.cropping is None else self.cropping), 1
        ):
            x = net.slice(x, axis, before, shape_of(x)[axis] - before - after)
        return x


class UpSampling(Spatial):
    size: Steps = 2
    data_format: DataFormat = None
    interpolation: Interpolation = "nearest"

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        if self.interpolation != "nearest" and net.version < (2, 4):
            net.refuse("was saved before Keras 2.4, when how it interpolates depended on the version of TensorFlow")
        for axis, factor in enumerate(self.each_axis(net, self.size), 1):
            x = resampled(net, x, axis, shape_of(x)[axis] * factor, self.interpolation)
        return x


class _OnPicture(Spatial):
    """Takes one picture or a batch."""

    @property
    def rank(self) -> int:
        return 2

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        if type_of(x).rank != 3:
            return super().apply(net, x)
        y = super().apply(net, net.view(x, [1, *shape_of(x)]))
        return net.view(y, shape_of(y)[1:])


class Resizing(_OnPicture):
    height: Count | dims.Size
    width: Count | dims.Size
    interpolation: Interpolation = "bilinear"
    crop_to_aspect_ratio: bool = False
    pad_to_aspect_ratio: bool = False
    fill_mode: Literal["constant"] = "constant"
    fill_value: float = 0
    antialias: bool = False
    data_format: DataFormat = None

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        fitting = self.crop_to_aspect_ratio, self.pad_to_aspect_ratio, self.fill_mode, self.fill_value
        y = resize(net, x, (self.height, self.width), self.interpolation, self.antialias, *fitting)
        if net.version < (3,):
            return net.convert(y, self.element)
        return y if type_of(y).element is (given := type_of(x).element) else net.convert(net.map("round", y), given)


class CenterCrop(_OnPicture):
    height: Count
    width: Count
    data_format: DataFormat = None

    def on_image(self, net: Builder, x: SSAValue) -> SSAValue:
        x, size = net.convert(x, self.element), (self.height, self.width)
        spare = [extent - wanted for extent, wanted in zip(shape_of(x)[1:3], size, strict=True)]
        if any(isinstance(extent, int) and extent < 0 for extent in spare):
            return resize(net, x, size, crop_to_aspect_ratio=True)
        return net.slice(net.slice(x, 1, spare[0] // 2, self.height), 2, spare[1] // 2, self.width)
