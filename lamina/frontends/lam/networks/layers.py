"""The layers by which a network calls a pipeline or another network."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.dims import Dim, Size
from lamina.dialects.tensor.types import Type, shape_of, type_of
from lamina.frontends.keras.building import Builder, Layer
from lamina.frontends.keras.options import shown
from lamina.frontends.keras.trees import leaves
from lamina.scalars import BOOL, I64, OPERATIONS, Element
from lamina.signature import Extent, Parameter, Signature
from lamina.wording import counted


class NetworkCall(Layer):
    """`function` builds the callee with some sizes fixed. `inner` is its model, if it has the caller's weights.

    `expanded` is the callee's `calls`, if they are known.
    """

    parameters: Sequence[str]
    declared: Signature
    function: Callable[[Builder, Mapping[str, int]], FuncOp]
    inner: Layer | None = None
    expanded: int = 1

    @cached_property
    def calls(self) -> int:
        return self.expanded

    def parts(self) -> Mapping[str, Sequence[Layer]]:
        return self.inner.parts() if self.inner else {}

    def call(self, net: Builder, *positional: Any, **named: Any) -> list[SSAValue]:
        given = _by_name(net, self.parameters, [*leaves(positional)], named)
        tensors, values = _fitted(net, self.declared, given)
        sizes: dict[str, Dim] = {name: values[name] for name in self.declared.sizes}
        function = self.function(net, {name: extent for name, extent in sizes.items() if isinstance(extent, int)})
        return net.copy(function, tensors, sizes)


class PipelineCall(Layer):
    """`deciders` has the parameter that decides each type variable. `function` builds the callee for such types."""

    parameters: Sequence[str]
    deciders: Mapping[str, str]
    function: Callable[[Mapping[str, Element]], tuple[str, Signature]]

    def call(self, net: Builder, *positional: Any, **named: Any) -> list[SSAValue]:
        given = _by_name(net, self.parameters, [*leaves(positional)], named)
        types: dict[str, Element] = {}
        for variable, name in self.deciders.items():
            if not isinstance(given.get(name), SSAValue):
                net.refuse(f"needs a tensor as `{name}`, whose type decides `{variable}`")
            types[variable] = type_of(given[name]).element
        symbol, signature = self.function(types)
        tensors, values = _fitted(net, signature, given)
        sizes = tuple(values[name] for name in signature.sizes)
        outputs = (
            layers.Pipeline(symbol, sizes, k, *_type(net, out, values)) for k, out in enumerate(signature.outputs)
        )
        return [net.add(output, *tensors) for output in outputs]


def _by_name(net: Builder, names: Sequence[str], positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    if len(positional) > len(names):
        net.refuse(f"takes {counted(len(names), 'argument')}, found {len(positional)}")
    given = dict(zip(names, positional, strict=False))
    for name in named:
        if name in given or name not in names:
            net.refuse(f"is given `{name}` twice" if name in given else f"has no parameter `{name}`")
    return given | {**named}


def _fitted(net: Builder, signature: Signature, given: Mapping[str, Any]) -> tuple[list[SSAValue], dict[str, Any]]:
    """A tensor for each parameter, and the values of the sizes and of the scalars that are known."""
    tensors: list[SSAValue] = []
    values: dict[str, Any] = {}
    for parameter in signature.parameters:
        if (value := given.get(parameter.name, parameter.default)) is None:
            net.refuse(f"is given no `{parameter.name}`")
        if not isinstance(value, SSAValue):
            tensors.append(_scalar(net, parameter, value))
            is_dim = parameter.element.is_integer
            values[parameter.name] = value if is_dim else np.array(value, parameter.element.dtype)
            continue
        tensors.append(tensor := given[parameter.name])
        for extent, found in zip(parameter.extents, shape_of(tensor), strict=False):
            if isinstance(extent, str) and extent in signature.sizes:
                values.setdefault(extent, found)
        if type_of(tensor).rank != len(parameter.extents):
            cause = f"takes {counted(len(parameter.extents), 'axis', 'axes')} in `{parameter.name}`"
            net.refuse(f"{cause}, found `{type_of(tensor)}`")
    pairs = zip(signature.parameters, tensors, strict=True)
    return [_as(net, tensor, _type(net, parameter, values), parameter.name) for parameter, tensor in pairs], values


def _scalar(net: Builder, parameter: Parameter, value: Any) -> SSAValue:
    element = parameter.element
    if isinstance(value, Size) and element in (I64, Element.i32, Element.u32) and not parameter.extents:
        return net.convert(net.add(layers.Constant((value,), I64, ())), element)
    if element.is_float:
        fits = isinstance(value, int | float)
    else:
        fits = isinstance(value, bool if element is BOOL else int) and element.limits[0] <= value <= element.limits[1]
    if parameter.extents or not fits:
        wanted = "a tensor" if parameter.extents else f"a value of type `{element.name}`"
        net.refuse(f"takes {wanted} as `{parameter.name}`, found {shown(value)}")
    return net.constant(value, element)


def _as(net: Builder, tensor: SSAValue, wanted: Type, name: str) -> SSAValue:
    """Extents that may differ are left for each call to check, which is all that the broadcast does."""
    if (found := type_of(tensor)) == wanted:
        return tensor
    pairs = [(a, b) for a, b in zip(found.shape, wanted.shape, strict=True) if a != b]
    if found.element is not wanted.element or any(a == 1 or isinstance(a - b, int) for a, b in pairs):
        net.refuse(f"takes `{wanted}` as `{name}`, found `{found}`")
    return net.add(layers.Broadcast(wanted.shape), tensor)


def _type(net: Builder, parameter: Parameter, values: Mapping[str, Any]) -> Type:
    def value(extent: Extent) -> Any:
        if isinstance(extent, str):
            if extent not in values:
                net.refuse(f"has extents that depend on `{extent}`, so that must be a number or a size")
            return values[extent]
        if not isinstance(extent, list):
            return extent
        name, operands = str(extent[0]), [*map(value, extent[1:])]
        if not any(isinstance(operand, Size) for operand in operands):
            result = OPERATIONS[name](*map(np.asarray, operands))
            return int(result) if result.dtype == I64.dtype else result
        if name in ("shl", "shr") and isinstance(operands[1], int) and 0 <= operands[1] < 32:
            name, operands[1] = "mul" if name == "shl" else "floordiv", 2 ** operands[1]
        if name not in dims.OPERATIONS:
            net.refuse(
                f"works out an extent of `{parameter.name}` with more than `+ - * // % min max`, so fix its sizes"
            )
        return dims.OPERATIONS[name](*operands)

    return Type(parameter.element, tuple(map(value, parameter.extents)))
