"""The functions of `keras.ops`, which operators on tensors stand for too."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, cast

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.frontends.keras import activations, resampling
from lamina.frontends.keras.building import Builder, Layer
from lamina.frontends.keras.layers import normalization
from lamina.frontends.keras.options import Amount, Axes, Count, matched, shown
from lamina.scalars import BOOL, F32, Element

Function = Callable[..., Any]
Operand = SSAValue | Dim | float | bool | np.ndarray

_BORDERS: dict[str, Any] = {"constant": "constant", "reflect": "mirror", "symmetric": "reflect", "edge": "clamp"}


class Operation(Layer):
    """One use of a function. Keras saves some of its arguments as `options`."""

    function: Function
    options: Mapping[str, Any]

    def call(self, net: Builder, *positional: Any, **named: Any) -> Any:
        given = {
            name: value for name, value in {**self.options, **named}.items() if value is not None or name == "axis"
        }
        return self.function(net, **matched(self.function, self.kind, positional, given, lambda name: name == "name"))


def promoted(net: Builder, *operands: Operand) -> list[SSAValue]:
    """With one element type: the tensors' widest float, or else `f32` for a float constant, or else NumPy's choice."""
    elements = [type_of(x).element for x in operands if isinstance(x, SSAValue)]
    kinds = {np.asarray(x).dtype.kind for x in operands if not isinstance(x, SSAValue | dims.Size)}
    if floats := [element for element in elements if element.is_float]:
        elements = floats
    elif "f" in kinds:
        elements = [F32]
    elif all(element is BOOL for element in elements) and kinds != {"b"} and len(elements) < len(operands):
        elements = [Element.i32]
    element = Element(np.result_type(*(each.dtype for each in elements)).name)

    def tensor(x: Operand) -> SSAValue:
        if isinstance(x, dims.Size):
            x = net.add(layers.Constant((x,), Element.i64, ()))
        return net.convert(x, element) if isinstance(x, SSAValue) else net.constant(x, element)

    return [*map(tensor, operands)]


def _binary(function: str, order: int = 1) -> Function:
    def apply(net: Builder, x1: Operand, x2: Operand) -> SSAValue | Dim:
        if isinstance(x1, Dim) and isinstance(x2, Dim) and function in dims.OPERATIONS:
            return dims.OPERATIONS[function](x1, x2)
        a, b = promoted(net, x1, x2)[::order]
        if function == "div":
            return net.map("div", net.floats(a), net.floats(b))
        if function == "pow" and isinstance(x2, int | float) and x2 == 2:
            return net.map("mul", a, a)
        if function in ("and", "or", "xor"):
            return net.map(function, net.convert(a, BOOL), net.convert(b, BOOL))
        return net.map(function, a, b)

    return apply


def _on_floats(function: Function) -> Function:
    def apply(net: Builder, x: SSAValue) -> SSAValue:
        return function(net, net.floats(x))

    return apply


def _reduction(function: Any) -> Function:
    def apply(net: Builder, x: SSAValue, axis: Axes | None = None, keepdims: bool = False) -> Any:
        axes, element = net.axes(x, axis), type_of(x).element
        if function in ("var", "std"):
            y = normalization.variance(net, net.floats(x), axes)
            y = net.map("sqrt", y) if function == "std" else y
        else:
            if function in ("sum", "prod") and not element.is_float and element.dtype.itemsize < 4:
                x = net.convert(x, Element.u32 if element.dtype.kind == "u" else Element.i32)
            y = net.add(layers.Reduce(function, axes), net.floats(x) if function == "mean" else x)
        return y if keepdims else squeeze(net, y, axes)

    return apply


def _best(function: Any) -> Function:
    def apply(net: Builder, x: SSAValue, axis: int | None = None, keepdims: bool = False) -> SSAValue:
        line = ravel(net, x) if axis is None else x
        y = net.convert(net.add(layers.Reduce(function, net.axes(line, axis)), line), Element.i32)
        y = net.view(y, [1] * type_of(x).rank) if axis is None else y
        return y if keepdims else squeeze(net, y, net.axes(x, axis))

    return apply


def square(net: Builder, x: SSAValue) -> SSAValue:
    return net.map("mul", x, x)


def reciprocal(net: Builder, x: SSAValue) -> SSAValue:
    return net.map("div", 1, net.floats(x))


def rsqrt(net: Builder, x: SSAValue) -> SSAValue:
    return reciprocal(net, net.map("sqrt", net.floats(x)))


def logical_not(net: Builder, x: SSAValue) -> SSAValue:
    return net.map("not", net.convert(x, BOOL))


def _round(net: Builder, x: SSAValue, decimals: Literal[0] = 0) -> SSAValue:
    return net.map("round", x) if type_of(x).element.is_float else x


def _gelu(net: Builder, x: SSAValue, approximate: bool = True) -> SSAValue:
    return activations.gelu(net, x, approximate)


def clip(net: Builder, x: SSAValue, x_min: Operand, x_max: Operand) -> SSAValue:
    return net.map("clip", *promoted(net, x, x_min, x_max))


def where(net: Builder, condition: SSAValue, x1: Operand, x2: Operand) -> SSAValue:
    return net.map("select", net.convert(condition, BOOL), *promoted(net, x1, x2))


def _cast(net: Builder, x: Operand, dtype: str) -> SSAValue:
    if dtype not in [element.value for element in Element]:
        net.refuse(f"converts to {shown(dtype)}, a type that Lamina lacks")
    return net.convert(promoted(net, x)[0], Element(dtype))


def matmul(net: Builder, x1: Operand, x2: Operand) -> SSAValue:
    return net.add(layers.Matmul(), *promoted(net, x1, x2))


def normalize(
    net: Builder, x: SSAValue, axis: Axes | None = -1, order: Literal[2] = 2, epsilon: float | None = None
) -> SSAValue:
    return normalization.unit(net, net.floats(x), axis, normalization.EPSILON if epsilon is None else epsilon)


def concatenate(net: Builder, xs: tuple[Operand, ...], axis: int = 0) -> SSAValue:
    if not xs:
        net.refuse("is given no tensors")
    tensors = promoted(net, *xs)
    return net.add(layers.Concatenate(net.axis(tensors[0], axis)), *tensors)


def stack(net: Builder, x: tuple[SSAValue, ...], axis: int = 0) -> SSAValue:
    return concatenate(net, tuple(expand_dims(net, each, axis) for each in x), axis)


def split(net: Builder, x: SSAValue, indices_or_sections: Count | tuple[Amount, ...], axis: int = 0) -> list[SSAValue]:
    extent = shape_of(x)[axis := net.axis(x, axis)]
    if isinstance(parts := indices_or_sections, tuple):
        return [_sliced(net, x, axis, slice(*ends)) for ends in pairwise([0, *parts, None])]
    if extent % parts != 0:
        net.refuse(f"cannot split an extent of {extent} into {parts} equal parts")
    return [net.slice(x, axis, extent // parts * k, extent // parts) for k in range(parts)]


def unstack(net: Builder, x: SSAValue, num: Count | None = None, axis: int = 0) -> list[SSAValue]:
    if not isinstance(count := num or shape_of(x)[net.axis(x, axis)], int) or not count:
        net.refuse(f"needs a fixed number of parts, found {count}")
    return [squeeze(net, part, axis) for part in split(net, x, count, axis)]


def completed(net: Builder, shape: Sequence[Dim], count: Dim) -> list[Dim]:
    """With the extent that gives so many elements in the place of -1."""
    known = [extent for extent in shape if extent != -1]
    if len(known) < len(shape) - 1:
        net.refuse(f"has more than one -1 in the shape {list(shape)}")
    if len(known) < len(shape) and 0 in known:
        net.refuse(f"cannot tell what -1 stands for beside 0, in the shape {list(shape)}")
    whole = [count // dims.product(known) if extent == -1 else extent for extent in shape]
    if isinstance(spare := count - dims.product(whole), int) and spare:
        net.refuse(f"cannot give {count} elements the shape {list(shape)}")
    return whole


def reshape(net: Builder, x: SSAValue, newshape: int | tuple[Dim, ...]) -> SSAValue:
    shape = [newshape] if isinstance(newshape, int) else newshape
    return net.view(x, completed(net, shape, dims.product(shape_of(x))))


def ravel(net: Builder, x: SSAValue) -> SSAValue:
    return reshape(net, x, -1)


def expand_dims(net: Builder, x: SSAValue, axis: Axes) -> SSAValue:
    shape = [*shape_of(x)]
    for place in net.axes(x, axis, added=1 if isinstance(axis, int) else len(axis)):
        shape.insert(place, 1)
    return net.view(x, shape)


def squeeze(net: Builder, x: SSAValue, axis: Axes | None = None) -> SSAValue:
    axes, shape = net.axes(x, axis), shape_of(x)
    return net.view(x, [extent for k, extent in enumerate(shape) if k not in axes or (axis is None and extent != 1)])


def transpose(net: Builder, x: SSAValue, axes: tuple[int, ...] | None = None) -> SSAValue:
    return net.transpose(x, net.axes(x, None)[::-1] if axes is None else [net.axis(x, axis) for axis in axes])


def swapaxes(net: Builder, x: SSAValue, axis1: int, axis2: int) -> SSAValue:
    a, b = net.axis(x, axis1), net.axis(x, axis2)
    return net.transpose(x, [{a: b, b: a}.get(axis, axis) for axis in net.axes(x, None)])


def moveaxis(net: Builder, x: SSAValue, source: int, destination: int) -> SSAValue:
    order = [*net.axes(x, None)]
    order.insert(net.axis(x, destination), order.pop(net.axis(x, source)))
    return net.transpose(x, order)


def broadcast_to(net: Builder, x: SSAValue, shape: tuple[Dim, ...]) -> SSAValue:
    return net.add(layers.Broadcast(shape), x)


def repeat(net: Builder, x: SSAValue, repeats: Count, axis: int) -> SSAValue:
    return resampling.resampled(net, x, net.axis(x, axis), shape_of(x)[axis] * repeats, "nearest")


def tile(net: Builder, x: SSAValue, repeats: Count | tuple[Count, ...]) -> SSAValue:
    counts = (repeats,) if isinstance(repeats, int) else repeats
    x = net.view(x, [*[1] * (len(counts) - type_of(x).rank), *shape_of(x)])
    counts = (1,) * (type_of(x).rank - len(counts)) + counts
    padding = tuple((0, extent * (count - 1)) for extent, count in zip(shape_of(x), counts, strict=True))
    return net.add(layers.Extend(padding, "wrap"), x)


def flip(net: Builder, x: SSAValue, axis: Axes | None = None) -> SSAValue:
    for each in net.axes(x, axis):
        x = _sliced(net, x, each, slice(None, None, -1))
    return x


def pad(
    net: Builder,
    x: SSAValue,
    pad_width: tuple[tuple[Amount | dims.Size, Amount | dims.Size], ...],
    mode: Literal["constant", "reflect", "symmetric", "edge"] = "constant",
    constant_values: float | None = None,
) -> SSAValue:
    padding = pad_width * type_of(x).rank if len(pad_width) == 1 else pad_width
    return net.add(layers.Extend(padding, _BORDERS[mode], constant_values or 0), x)


def get_item(net: Builder, x: SSAValue | tuple[Dim, ...], key: Any) -> Any:
    """Of a tensor, or of a shape."""
    keys = [*cast(Sequence[Any], key)] if isinstance(key, list | tuple) else [key]
    if not all(k is None or k is ... or type(k) is int or _is_slice(k) for k in keys) or keys.count(...) > 1:
        net.refuse(f"indexes with {shown(key)}, and Lamina takes only integers, slices, `None` and one `...`")
    if isinstance(x, tuple):
        if not (isinstance(key, slice) or (isinstance(key, int) and -len(x) <= key < len(x))):
            net.refuse(f"cannot take {shown(key)} of a shape with {len(x)} extents")
        return cast(Any, x)[key]
    unnamed = type_of(x).rank - sum(k is not None and k is not ... for k in keys)
    place = keys.index(...) if ... in keys else len(keys)
    keys[place : place + 1] = [slice(None)] * unnamed
    axis, shape = 0, list[Dim]()
    for each in keys:
        if each is None:
            shape.append(1)
            continue
        extent = shape_of(x)[net.axis(x, axis)]
        if isinstance(each, int):
            x = net.slice(x, axis, each + extent * (each < 0), 1)
        else:
            x = _sliced(net, x, axis, each)
            shape.append(shape_of(x)[axis])
        axis += 1
    return net.view(x, shape)


def _is_slice(key: Any) -> bool:
    ends = [getattr(key, name, "") for name in ("start", "stop", "step")]
    return all(end is None or type(end) is int for end in ends) and ends[2] != 0


def _sliced(net: Builder, x: SSAValue, axis: int, key: "slice[Any, Any, Any]") -> SSAValue:
    extent, step = shape_of(x)[axis], key.step or 1
    first, last = (0, extent) if step > 0 else (-1, extent - 1)

    def place(given: int | None, default: Dim) -> Dim:
        return (
            default
            if given is None
            else dims.minimum(given, last)
            if given >= 0
            else dims.maximum(given + extent, first)
        )

    start, stop = place(key.start, first if step > 0 else last), place(key.stop, last if step > 0 else first)
    count = dims.maximum(dims.ceildiv(stop - start if step > 0 else start - stop, abs(step)), 0)
    return x if (start, count, step) == (0, extent, 1) else net.slice(x, axis, start, count, step)


_BINARY = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "true_divide": "div",
    "power": "pow",
    "floor_divide": "floordiv",
    "mod": "mod",
    "maximum": "max",
    "minimum": "min",
    "arctan2": "atan2",
    "less": "lt",
    "less_equal": "le",
    "equal": "eq",
    "not_equal": "ne",
    **{f"logical_{name}": name for name in ("and", "or", "xor")},
}
_UNARY = {"negative": "neg", "abs": "abs", "absolute": "abs", "sign": "sign"}
_OF_FLOATS = ("floor", "ceil", "sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "erf")
_NAMED_AS_HERE = (
    *(square, reciprocal, rsqrt, logical_not, _round, _gelu, clip, where, _cast, matmul, normalize, concatenate, stack),
    *(split, unstack, reshape, ravel, expand_dims, squeeze, transpose, swapaxes, moveaxis, broadcast_to, repeat, tile),
    *(flip, pad, get_item, resampling.resize),
)
OPERATIONS: dict[str, Function] = {
    **activations.ACTIVATIONS,
    **{name: _binary(function) for name, function in _BINARY.items()},
    **{name: _binary(function, order=-1) for name, function in [("greater", "lt"), ("greater_equal", "le")]},
    **{name: activations.mapping(function) for name, function in _UNARY.items()},
    **{name: _on_floats(activations.mapping(name)) for name in _OF_FLOATS},
    **{name: _reduction(name.removeprefix("a")) for name in ("sum", "mean", "prod", "min", "max", "amin", "amax")},
    **{name: _reduction(name) for name in ("var", "std")},
    **{name: _best(name) for name in ("argmin", "argmax")},
    **{function.__name__.removeprefix("_"): function for function in _NAMED_AS_HERE},
    "re_lu": activations.relu,
    "stop_gradient": activations.linear,
}
