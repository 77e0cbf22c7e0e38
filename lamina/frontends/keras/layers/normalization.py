"""The layers that normalize."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Literal

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor import layers
from lamina.dialects.tensor.types import shape_of
from lamina.frontends.keras.building import Builder, Layer
from lamina.frontends.keras.options import Axes, Count

NOT_TRAINED = {
    "moving_mean",
    "moving_variance",
    "moving_stddev",
    "renorm_mean",
    "renorm_stddev",
    "mean",
    "variance",
    "count",
}
EPSILON = 1e-7


class _Scaled(Layer):
    def variables(self) -> list[str]:
        return ["gamma"] * self.option("scale") + ["beta"] * self.option("center")

    def scaled(self, net: Builder, x: SSAValue, axes: Sequence[int]) -> SSAValue:
        for variable in self.variables():
            values = net.values(self, variable, [shape_of(x)[axis] for axis in axes])
            x = net.map("add" if variable == "beta" else "mul", x, net.along(x, axes, values))
        return x


class BatchNormalization(_Scaled):
    axis: int | tuple[int] = -1
    momentum: float = 0.99
    epsilon: float = 1e-3
    center: bool = True
    scale: bool = True
    _: KW_ONLY
    renorm: bool = False

    def variables(self) -> list[str]:
        in_training = ["moving_stddev", "renorm_mean", "renorm_stddev"] * self.renorm
        return [*super().variables(), "moving_mean", "moving_variance", *in_training]

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        (axis,) = net.axes(x, self.axis)
        mean, variance = (net.values(self, name, [shape_of(x)[axis]]) for name in ("moving_mean", "moving_variance"))
        gamma = net.values(self, "gamma", mean.shape) if self.scale else np.ones_like(mean)
        beta = net.values(self, "beta", mean.shape) if self.center else np.zeros_like(mean)
        statistics = [net.constant(values, self.element) for values in (gamma, beta, mean, variance)]
        return net.add(layers.BatchNorm(axis, self.epsilon), net.convert(x, self.element), *statistics)


class LayerNormalization(_Scaled):
    axis: Axes = -1
    epsilon: float = 1e-3
    center: bool = True
    scale: bool = True
    _: KW_ONLY
    rms_scaling: bool = False

    def variables(self) -> list[str]:
        return ["gamma"] if self.rms_scaling else super().variables()

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        x, axes = net.convert(x, self.element), net.axes(x, self.axis)
        if not self.rms_scaling:
            return self.scaled(net, net.add(layers.LayerNorm(axes, self.epsilon), x), axes)
        # Despite the option's name, Keras divides by the standard deviation.
        return self.scaled(net, _over_root(net, x, variance(net, x, axes), self.epsilon), axes)


class RMSNormalization(_Scaled):
    axis: Axes = -1
    epsilon: float = 1e-6

    def variables(self) -> list[str]:
        return ["scale"]

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        x, axes = net.convert(x, self.element), net.axes(x, self.axis)
        power = net.add(layers.Reduce("mean", axes), net.map("mul", x, x))
        return self.scaled(net, _over_root(net, x, power, self.epsilon), axes)


class GroupNormalization(_Scaled):
    groups: Count | Literal[-1] = 32
    axis: int = -1
    epsilon: float = 1e-3
    center: bool = True
    scale: bool = True

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        x, axis, shape = net.convert(x, self.element), net.axis(x, self.axis), shape_of(x)
        groups = shape[axis] if self.groups == -1 else self.groups
        if groups == 0 or shape[axis] % groups != 0:
            net.refuse(f"cannot divide {shape[axis]} channels into {groups} groups")
        grouped = net.view(x, [*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :]])
        others = tuple(k for k in range(1, len(shape) + 1) if k != axis)
        return self.scaled(net, net.view(net.add(layers.LayerNorm(others, self.epsilon), grouped), shape), [axis])


class UnitNormalization(Layer):
    axis: Axes = -1

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        return unit(net, net.convert(x, self.element), self.axis, 1e-6 if net.version < (3,) else 1e-12)


class Normalization(Layer):
    axis: Axes | None = -1
    mean: float | np.ndarray | None = None
    variance: float | np.ndarray | None = None
    invert: bool = False

    def variables(self) -> list[str]:
        return ["mean", "variance", "count"] if self.mean is None else []

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        x, axes = net.convert(x, self.element), net.axes(x, () if self.axis is None else self.axis)
        if self.mean is None and self.variance is None:
            given = [net.values(self, name, [shape_of(x)[axis] for axis in axes]) for name in ("mean", "variance")]
        elif self.mean is None or self.variance is None:
            net.refuse("needs both `mean` and `variance`, or neither")
        else:
            given = [np.array(values, ndmin=len(axes)) for values in (self.mean, self.variance)]
        if any(values.ndim != len(axes) for values in given):
            net.refuse("has more axes in `mean` or `variance` than `axis` names")
        with np.errstate(invalid="ignore"):
            mean, spread = (net.along(x, axes, v) for v in (given[0], np.maximum(np.sqrt(given[1]), EPSILON)))
        if self.invert:
            return net.map("add", net.map("mul", x, spread), mean)
        return net.map("div", net.map("sub", x, mean), spread)


def variance(net: Builder, x: SSAValue, axes: tuple[int, ...]) -> SSAValue:
    centred = net.map("sub", x, net.add(layers.Reduce("mean", axes), x))
    return net.add(layers.Reduce("mean", axes), net.map("mul", centred, centred))


def unit(net: Builder, x: SSAValue, axis: Axes | None, least_norm: float) -> SSAValue:
    norm = net.map("sqrt", net.add(layers.Reduce("sum", net.axes(x, axis)), net.map("mul", x, x)))
    return net.map("div", x, net.map("max", least_norm, norm))


def _over_root(net: Builder, x: SSAValue, power: SSAValue, epsilon: float) -> SSAValue:
    return net.map("div", x, net.map("sqrt", net.map("add", power, epsilon)))
