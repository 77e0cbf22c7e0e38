"""Dense layers, activations, and the layers that act only in training."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor import layers
from lamina.dialects.tensor.types import shape_of
from lamina.frontends.keras import activations
from lamina.frontends.keras.activations import ACTIVATIONS
from lamina.frontends.keras.building import Builder, Layer
from lamina.frontends.keras.options import Axes, Count
from lamina.frontends.keras.trees import leaves

Activating = Annotated[str, tuple(name for name in ACTIVATIONS if name != "threshold")] | Layer | None


def activated(net: Builder, x: SSAValue, activation: Activating) -> SSAValue:
    if isinstance(activation, Layer):
        return activation.call(net, x)
    return x if activation is None or activation == "linear" else ACTIVATIONS[activation](net, net.floats(x))


class Activated(Layer):
    """A layer that ends with its `activation`, which may be a layer too."""

    def parts(self) -> Mapping[str, Sequence[Layer]]:
        activation = self.option("activation")
        return {"activation": [activation]} if isinstance(activation, Layer) else {}


class Biased(Activated):
    """A layer with kernels, then a bias if `use_bias`, and then its activation."""

    def kernels(self) -> list[str]:
        return ["kernel"]

    def variables(self) -> list[str]:
        return self.kernels() + ["bias"] * self.option("use_bias")

    def with_bias(self, net: Builder, x: SSAValue) -> SSAValue:
        return net.map("add", x, net.weights(self, "bias", shape_of(x)[-1:])) if "bias" in self.variables() else x


class Dense(Biased):
    units: Count
    activation: Activating = None
    use_bias: bool = True
    _: KW_ONLY
    quantization_config: None = None

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        kernel = net.weights(self, "kernel", [shape_of(x)[net.axis(x, -1)], self.units])
        product = net.add(layers.Matmul(), net.convert(x, self.element), kernel)
        return activated(net, self.with_bias(net, product), self.option("activation"))


class Activation(Activated):
    activation: Activating

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        return activated(net, x, self.option("activation"))


class ReLU(Layer):
    max_value: float | None = None
    negative_slope: float = 0
    threshold: float = 0

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        return activations.relu(net, net.floats(x), self.negative_slope, self.max_value, self.threshold)


class LeakyReLU(Layer):
    negative_slope: float = 0.3
    _: KW_ONLY
    alpha: float | None = None  # its name in Keras 2

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        return activations.leaky_relu(net, net.floats(x), self.negative_slope if self.alpha is None else self.alpha)


class ThresholdedReLU(Layer):
    theta: float = 1

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        return activations.relu(net, net.floats(x), threshold=self.theta)


class PReLU(Layer):
    _: KW_ONLY
    shared_axes: Axes | None = None

    def variables(self) -> list[str]:
        return ["alpha"]

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        shared = net.axes(x, self.shared_axes or ())
        shape = [1 if axis in shared else extent for axis, extent in enumerate(shape_of(x))]
        return net.map("leaky_relu", net.convert(x, self.element), net.weights(self, "alpha", shape[1:]))


class ELU(Layer):
    alpha: float = 1

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        return activations.elu(net, net.floats(x), self.alpha)


class Softmax(Layer):
    axis: Axes = -1

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        return activations.softmax(net, net.floats(x), self.axis)


class Rescaling(Layer):
    scale: float | np.ndarray
    offset: float | np.ndarray = 0

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        x, scale, shape = net.convert(x, self.element), np.asarray(self.scale), shape_of(x)
        if len(shape) == 4 and scale.shape == shape[1:2] != shape[3:]:
            scale = scale.reshape(-1, 1, 1)  # Keras does so if its settings put channels first, and does not save them
        x = x if np.array_equal(scale, 1) else net.map("mul", x, scale)
        return x if np.array_equal(self.offset, 0) else net.map("add", x, self.offset)


class Identity(Layer):
    """Also a layer that acts only in training, whose options therefore do not matter."""

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        return x


class Augmentation(Identity):
    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        return net.convert(x, self.element)


class TimeDistributed(Layer):
    layer: Layer

    def parts(self) -> Mapping[str, Sequence[Layer]]:
        return {"layer": [self.layer]}

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        net.axis(x, 2)
        batch, steps, *rest = shape_of(x)
        y, *others = leaves(net.call(self.layer, [net.view(x, [batch * steps, *rest])], {}))
        if others:
            net.refuse("wraps a model with several outputs")
        return net.view(y, [batch, steps, *shape_of(y)[1:]])
