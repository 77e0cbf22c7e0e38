"""The functions of `keras.activations`, with their defaults."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from lamina.dialects.tensor import layers
from lamina.dialects.tensor.types import shape_of
from lamina.frontends import composites
from lamina.frontends.keras.building import Builder
from lamina.frontends.keras.options import Axes

Function = Callable[..., SSAValue]


def mapping(function: str, *constants: float) -> Function:
    def apply(net: Builder, x: SSAValue) -> SSAValue:
        return net.map(function, x, *constants)

    return apply


def _composite(function: Function) -> Function:
    def apply(net: Builder, x: SSAValue) -> SSAValue:
        return function(net, x)

    return apply


def linear(net: Builder, x: SSAValue) -> SSAValue:
    return x


def relu(
    net: Builder, x: SSAValue, negative_slope: float = 0, max_value: float | None = None, threshold: float = 0
) -> SSAValue:
    if negative_slope and max_value is None and not threshold:
        return leaky_relu(net, x, negative_slope)
    above = _threshold(net, x, threshold, 0) if threshold else x
    if max_value is not None:
        above = net.map("clip", above, 0, max_value)
    elif not threshold:
        above = net.map("relu", x)
    if not negative_slope:
        return above
    return net.map("sub", above, net.map("mul", net.map("relu", net.map("sub", threshold, x)), negative_slope))


def leaky_relu(net: Builder, x: SSAValue, negative_slope: float = 0.2) -> SSAValue:
    return net.map("leaky_relu", x, negative_slope)


def elu(net: Builder, x: SSAValue, alpha: float = 1) -> SSAValue:
    return net.map("elu", x, alpha)


def celu(net: Builder, x: SSAValue, alpha: float = 1) -> SSAValue:
    return composites.celu(net, x, alpha)


def gelu(net: Builder, x: SSAValue, approximate: bool = False) -> SSAValue:
    return net.map("gelu_tanh" if approximate else "gelu", x)


def softmax(net: Builder, x: SSAValue, axis: Axes | None = -1) -> SSAValue:
    return net.add(layers.Softmax(net.axes(x, axis)), x)


def _log_softmax(net: Builder, x: SSAValue, axis: Axes | None = -1) -> SSAValue:
    return net.add(layers.Softmax(net.axes(x, axis), log=True), x)


def _hard_sigmoid(net: Builder, x: SSAValue) -> SSAValue:
    return composites.hard_sigmoid(net, x, 0.2 if net.version < (3,) else 1 / 6)


def _log_sigmoid(net: Builder, x: SSAValue) -> SSAValue:
    return net.map("neg", net.map("softplus", net.map("neg", x)))


def _glu(net: Builder, x: SSAValue, axis: int = -1) -> SSAValue:
    axis = net.axis(x, axis)
    if (extent := shape_of(x)[axis]) % 2 != 0:
        net.refuse(f"splits an axis in two, but its extent is {extent}")
    first, second = (net.slice(x, axis, start, extent // 2) for start in (0, extent // 2))
    return net.map("mul", first, net.map("sigmoid", second))


def _threshold(net: Builder, x: SSAValue, threshold: float, default_value: float) -> SSAValue:
    return net.map("select", net.map("lt", threshold, x), x, default_value)


def _hard_shrink(net: Builder, x: SSAValue, threshold: float = 0.5) -> SSAValue:
    return net.map("select", net.map("lt", threshold, net.map("abs", x)), x, 0)


def _soft_shrink(net: Builder, x: SSAValue, threshold: float = 0.5) -> SSAValue:
    return net.map("sub", x, net.map("clip", x, -threshold, threshold))


def _tanh_shrink(net: Builder, x: SSAValue) -> SSAValue:
    return net.map("sub", x, net.map("tanh", x))


def _squareplus(net: Builder, x: SSAValue, b: float = 4) -> SSAValue:
    return net.map("mul", net.map("add", x, net.map("sqrt", net.map("add", net.map("mul", x, x), b))), 0.5)


def _sparse_plus(net: Builder, x: SSAValue) -> SSAValue:
    rise = net.map("relu", net.map("add", x, 1))
    return net.map("select", net.map("lt", x, 1), net.map("mul", net.map("mul", rise, rise), 0.25), x)


def _sparse_sigmoid(net: Builder, x: SSAValue) -> SSAValue:
    return composites.hard_sigmoid(net, x, 0.5)


def _sparsemax(net: Builder, x: SSAValue, axis: int = -1) -> SSAValue:
    """Its threshold is the greatest `(sum - 1) / count`, over the sets of all elements at or above one of them."""
    axis, shape = net.axis(x, axis), shape_of(x)
    each, every = (net.view(x, [*shape[:place], 1, *shape[place:]]) for place in (axis + 1, axis))
    is_in = net.map("le", each, every)
    total, count = (
        net.add(layers.Reduce("sum", (axis + 1,)), net.map("select", is_in, term, 0))
        for term in (every, net.map("clip", every, 1, 1))
    )
    level = net.add(layers.Reduce("max", (axis,)), net.view(net.map("div", net.map("sub", total, 1), count), shape))
    return net.map("relu", net.map("sub", x, level))


ACTIVATIONS: dict[str, Function] = {
    **{name: mapping(name) for name in ("sigmoid", "silu", "softplus", "tanh")},
    **{name: _composite(getattr(composites, name)) for name in ("hard_swish", "mish", "selu", "softsign")},
    **{function.__name__: function for function in (linear, relu, leaky_relu, elu, celu, gelu, softmax)},
    **{
        function.__name__.removeprefix("_"): function
        for function in (
            *(_log_softmax, _hard_sigmoid, _log_sigmoid, _glu, _threshold, _hard_shrink, _soft_shrink, _tanh_shrink),
            *(_squareplus, _sparse_plus, _sparse_sigmoid, _sparsemax),
        )
    },
    "exponential": mapping("exp"),
    "hard_silu": _composite(composites.hard_swish),
    "hard_tanh": mapping("clip", -1, 1),
    "relu6": mapping("clip", 0, 6),
    "swish": mapping("silu"),
}
