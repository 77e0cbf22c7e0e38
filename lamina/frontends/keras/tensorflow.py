"""The TensorFlow functions that Keras 2 saves as `TFOpLambda` layers, in terms of `keras.ops`."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any, Literal

from xdsl.ir import SSAValue

from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import shape_of
from lamina.frontends.keras import activations, operations, resampling
from lamina.frontends.keras.building import Builder
from lamina.frontends.keras.layers import normalization
from lamina.frontends.keras.operations import OPERATIONS, Function, Operand
from lamina.frontends.keras.options import Axes, Count
from lamina.scalars import F32, I64

_PREFIXES = ("compat.v1.", "__operators__.", "math.", "nn.")
_FUNCTIONS = {
    "truediv": "divide",
    "realdiv": "divide",
    "floordiv": "floor_divide",
    "floor_div": "floor_divide",
    "pow": "power",
    "floormod": "mod",
    "concat": "concatenate",
    "getitem": "get_item",
    "identity": "linear",
    "clip_by_value": "clip",
    "reverse": "flip",
    "eq": "equal",
    "ne": "not_equal",
    **{f"reduce_{name}": name for name in ("sum", "mean", "prod", "min", "max", "std")},
    "reduce_variance": "var",
}
_ARGUMENTS = {
    "y": "x2",
    "b": "x2",
    "perm": "axes",
    "paddings": "pad_width",
    "slice_spec": "key",
    "multiples": "repeats",
    "clip_value_min": "x_min",
    "clip_value_max": "x_max",
}
_NEUTRAL = dict.fromkeys(("conjugate", "adjoint_a", "adjoint_b", "a_is_sparse", "b_is_sparse"), 0) | {"beta": 1}


def _shape(net: Builder, x: SSAValue, out_type: str = "int32") -> tuple[Dim, ...]:
    return shape_of(x)


def _reshape(net: Builder, x: SSAValue, shape: tuple[Dim, ...]) -> SSAValue:
    return operations.reshape(net, x, shape)


def _split(
    net: Builder, x: SSAValue, num_or_size_splits: Count | tuple[int, ...], axis: int = 0, num: Any = None
) -> Any:
    if isinstance(parts := num_or_size_splits, int):
        return operations.split(net, x, parts, axis)
    extent = shape_of(x)[axis := net.axis(x, axis)]
    counts = [extent - sum(parts) - 1 if count == -1 else count for count in parts]
    return [net.slice(x, axis, *part) for part in zip(accumulate(counts, initial=0), counts, strict=False)]


def _where(net: Builder, condition: SSAValue, x: Operand, x2: Operand) -> SSAValue:
    return operations.where(net, condition, x, x2)


def _matmul(net: Builder, a: Operand, x2: Operand, transpose_a: bool = False, transpose_b: bool = False) -> SSAValue:
    pairs = zip(operations.promoted(net, a, x2), (transpose_a, transpose_b), strict=True)
    return operations.matmul(net, *(operations.swapaxes(net, x, -1, -2) if is_turned else x for x, is_turned in pairs))


def _leaky_relu(net: Builder, x: SSAValue, alpha: float = 0.2) -> SSAValue:
    return activations.leaky_relu(net, x, alpha)


def _softmax(net: Builder, x: SSAValue, axis: int | None = None) -> SSAValue:
    return activations.softmax(net, x, -1 if axis is None else axis)


def _log_softmax(net: Builder, x: SSAValue, axis: int | None = None) -> SSAValue:
    return OPERATIONS["log_softmax"](net, x, -1 if axis is None else axis)


def _l2_normalize(net: Builder, x: SSAValue, axis: Axes | None = None, epsilon: float = 1e-12) -> SSAValue:
    return normalization.unit(net, x, axis, abs(epsilon) ** 0.5)


def _best(name: str) -> Function:
    def apply(net: Builder, x: SSAValue, axis: int | None = None, output_type: str = I64.value) -> SSAValue:
        return OPERATIONS["cast"](net, OPERATIONS[name](net, x, axis or 0), output_type)

    return apply


def _resize(
    net: Builder,
    x: SSAValue,
    size: tuple[Dim, Dim],
    method: resampling.Interpolation = "bilinear",
    preserve_aspect_ratio: Literal[False] = False,
    antialias: bool = False,
) -> SSAValue:
    return resampling.resize(net, x if method == "nearest" else net.convert(x, F32), size, method, antialias)


_OWN: dict[str, Function] = {
    **{
        function.__name__.removeprefix("_"): function
        for function in (_shape, _reshape, _split, _where, _leaky_relu, _softmax, _log_softmax, _l2_normalize)
    },
    "image.resize": _resize,
    "linalg.matmul": _matmul,
    "gelu": activations.gelu,
    "argmax": _best("argmax"),
    "argmin": _best("argmin"),
}


def function_for(symbol: str) -> Function | None:
    """For a name such as `math.reduce_mean`."""
    if symbol.startswith(("compat.v1.image.", "compat.v1.where")):  # these differ from their namesakes
        return None
    for prefix in _PREFIXES:
        symbol = symbol.removeprefix(prefix)
    return _OWN.get(symbol) or OPERATIONS.get(_FUNCTIONS.get(symbol, symbol))


def arguments(named: Mapping[str, Any]) -> dict[str, Any]:
    """Keras 2 saves all but the first by name, and a slice as a dictionary."""

    def key(part: Any) -> Any:
        match part:
            case {"start": start, "stop": stop, "step": step}:
                return slice(start, stop, step)
            case [*parts]:
                return [*map(key, parts)]
            case _:
                return part

    given = ((name, value) for name, value in named.items() if name not in _NEUTRAL or value != _NEUTRAL[name])
    return {_ARGUMENTS.get(name, name): key(value) if name == "slice_spec" else value for name, value in given}
