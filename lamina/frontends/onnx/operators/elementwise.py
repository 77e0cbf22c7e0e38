"""Arithmetic, comparisons, conversions and activations."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Literal

from lamina.dialects.checks import expect
from lamina.dialects.tensor.layers import Map
from lamina.dialects.tensor.ops import LayerOp, layer_of
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.frontends import composites
from lamina.frontends.onnx.files import Unsupported, element_for
from lamina.frontends.onnx.network import Net, Tensor, element_of
from lamina.frontends.onnx.table import operator
from lamina.scalars import BOOL, F64, I64

_SAME_NAME = (
    "Abs Add And Ceil Cos Div Erf Exp Floor Log Neg Not Or Relu Round Sigmoid Sign Sin Softplus Sqrt Sub Tan Tanh Xor"
)
_MAPS = {
    **{name: name.lower() for name in _SAME_NAME.split()},
    **{f"Bitwise{name}": name.lower() for name in ("And", "Not", "Or", "Xor")},
    "Less": "lt",
    "LessOrEqual": "le",
    "Where": "select",
}
_MOST_FACTORS = 4


def _mapped(function: str, order: int = 1) -> Callable[..., Tensor]:
    def apply(net: Net, *operands: Tensor) -> Tensor:
        return net.map(function, *operands[::order])

    return apply


def _chained(function: str) -> Callable[..., Tensor]:
    def apply(net: Net, *operands: Tensor) -> Tensor:
        return functools.reduce(functools.partial(net.map, function), operands)

    return apply


for _name, _function in _MAPS.items():
    operator(_name)(_mapped(_function))
operator("Greater")(_mapped("lt", order=-1))
operator("GreaterOrEqual")(_mapped("le", order=-1))
operator("Max")(_chained("max"))
operator("Min")(_chained("min"))
total = operator("Sum")(_chained("add"))


def _floats(x: Tensor) -> Tensor:
    """A fraction would be cut off in an integer constant."""
    expect(element_of(x).is_float, "floats", type_of(x))
    return x


@operator("Mean")
def mean(net: Net, *operands: Tensor) -> Tensor:
    return net.map("div", _floats(total(net, *operands)), len(operands))


@operator("Mul")
def mul(net: Net, a: Tensor, b: Tensor) -> Tensor:
    for x, gate in ((a, b), (b, a)):
        if layer_of(gate) == Map("sigmoid") and isinstance(gate.owner, LayerOp) and gate.owner.operands[0] is x:
            return net.map("silu", x)
    return net.map("mul", a, b)


@operator("Mod")
def mod(net: Net, a: Tensor, b: Tensor, *, fmod: Literal[0, 1] = 0) -> Tensor:
    rest = net.map("fmod" if fmod else "mod", a, b)
    return net.map("select", net.map("eq", b, 0), math.nan, rest) if element_of(a).is_float else rest


@operator("Pow")
def power(net: Net, x: Tensor, exponent: Tensor) -> Tensor:
    element, values = element_of(x), None if shape_of(exponent) else net.known(exponent)
    if values is not None and values.item() in range(1, _MOST_FACTORS + 1):
        return _chained("mul")(net, *[x] * int(values.item()))
    if element.is_float:
        return net.map("pow", x, net.convert(exponent, element))
    wide = net.map("pow", net.convert(x, F64), net.convert(exponent, F64))
    # A whole result that is a few ulp short must not be truncated to the integer before it.
    return net.convert(net.convert(net.map("mul", wide, 1 + 2.0**-49), I64), element)


@operator("Reciprocal")
def reciprocal(net: Net, x: Tensor) -> Tensor:
    return net.map("div", 1, x)


@operator("Atan")
def atan(net: Net, x: Tensor) -> Tensor:
    return net.map("atan2", x, 1)


def _other_side(net: Net, x: Tensor) -> Tensor:
    return net.map("sqrt", net.map("mul", net.map("sub", 1, x), net.map("add", 1, x)))


@operator("Asin")
def asin(net: Net, x: Tensor) -> Tensor:
    return net.map("atan2", x, _other_side(net, x))


@operator("Acos")
def acos(net: Net, x: Tensor) -> Tensor:
    return net.map("atan2", _other_side(net, x), x)


@operator("Equal")
def equal(net: Net, a: Tensor, b: Tensor) -> Tensor:
    return net.map("not", net.map("xor", a, b)) if element_of(a) is BOOL else net.map("eq", a, b)


@operator("IsNaN")
def is_nan(net: Net, x: Tensor) -> Tensor:
    return net.map("ne", x, x)


@operator("IsInf")
def is_inf(net: Net, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    ends = (-math.inf if detect_negative else math.nan, math.inf if detect_positive else math.nan)
    return net.map("or", *(net.map("eq", _floats(x), end) for end in ends))


@operator("Cast")
def cast(net: Net, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The last two options concern only 8-bit floats."""
    return net.convert(x, element_for(to))


@operator("CastLike")
def cast_like(net: Net, x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return net.convert(x, element_of(like))


@operator("Identity")
def identity(net: Net, x: Tensor) -> Tensor:
    return x


@operator("Dropout")
def dropout(net: Net, x: Tensor, ratio: float = 0.5, training_mode: bool = False, *, seed: int = 0) -> Iterator[Tensor]:
    if training_mode and ratio:
        raise Unsupported("`training_mode`")
    yield x
    yield net.broadcast(net.constant(True), shape_of(x))


@operator("Clip")
def clip(net: Net, x: Tensor, lo: Tensor | None = None, hi: Tensor | None = None) -> Tensor:
    lo, hi = (None if end is None else net.view(end, ()) for end in (lo, hi))
    if lo and hi:
        return net.map("clip", x, lo, hi)
    return net.map("max", lo, x) if lo else net.map("min", hi, x) if hi else x


@operator("LeakyRelu")
def leaky_relu(net: Net, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return net.map("leaky_relu", _floats(x), alpha)


@operator("PRelu")
def parametric_relu(net: Net, x: Tensor, slope: Tensor) -> Tensor:
    return net.onto("leaky_relu", x, slope)


@operator("ThresholdedRelu")
def thresholded_relu(net: Net, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return net.map("select", net.map("lt", alpha, _floats(x)), x, 0)


@operator("Shrink")
def shrink(net: Net, x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    if not element_of(x).is_float:
        raise Unsupported("integers")
    above = net.map("select", net.map("lt", lambd, x), net.map("sub", x, bias), 0)
    return net.map("select", net.map("lt", x, -lambd), net.map("add", x, bias), above)


@operator("Elu")
def elu(net: Net, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return net.map("elu", _floats(x), alpha)


@operator("Celu")
def celu(net: Net, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return composites.celu(net, _floats(x), alpha)


@operator("Selu")
def selu(net: Net, x: Tensor, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Tensor:
    return composites.selu(net, _floats(x), alpha, gamma)


@operator("Gelu")
def gelu(net: Net, x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return net.map("gelu_tanh" if approximate == "tanh" else "gelu", x)


@operator("HardSigmoid")
def hard_sigmoid(net: Net, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return composites.hard_sigmoid(net, _floats(x), alpha, beta)


@operator("HardSwish")
def hard_swish(net: Net, x: Tensor) -> Tensor:
    return composites.hard_swish(net, _floats(x))


@operator("Swish")
def swish(net: Net, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return mul(net, x, net.map("sigmoid", x if alpha == 1 else net.map("mul", _floats(x), alpha)))


@operator("Mish")
def mish(net: Net, x: Tensor) -> Tensor:
    return composites.mish(net, x)


@operator("Softsign")
def softsign(net: Net, x: Tensor) -> Tensor:
    return composites.softsign(net, _floats(x))
