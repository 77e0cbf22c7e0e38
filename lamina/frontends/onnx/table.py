"""The table of operators, and how a node's inputs and attributes become the arguments of an operator's function.

A function takes the network, then the inputs by position and the attributes by name. An input whose parameter is no
`Tensor` must be known when the model is read. It returns a tensor, or yields several, of which only those that the node
names are made. Parameters called `version` and `outputs` get the operator's version and the number of its outputs.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args, get_origin

import numpy as np

from lamina.dialects.checks import expect
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import type_of
from lamina.frontends.onnx.files import Unsupported
from lamina.frontends.onnx.known import as_ratios
from lamina.frontends.onnx.network import Net, Tensor
from lamina.frontends.onnx.ratios import Ratio
from lamina.scalars import Values

Function = TypeVar("Function", bound=Callable[..., Tensor | Iterable[Tensor]])
_LONGEST_LIST = 2**16
_TENSORS = (Tensor, Tensor | None)


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Tensor | Iterable[Tensor]]

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict([*inspect.signature(self.function).parameters.items()][1:])

    @cached_property
    def known_inputs(self) -> dict[int, inspect.Parameter]:
        """Those that must be known, by position."""
        inputs = (each for each in self.parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD)
        return {place: each for place, each in enumerate(inputs) if each.annotation not in _TENSORS}

    def options(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """The attributes, under the names of their parameters."""
        found = dict[str, Any]()
        for name, value in attributes.items():
            parameter = self.parameters.get(re.sub("(?<=[a-z])([A-Z])", r"_\1", name).lower())
            if parameter is None:
                raise Unsupported(f"the attribute `{name}`")
            if get_origin(parameter.annotation) is Literal and value not in get_args(parameter.annotation):
                raise Unsupported(f'`{name}="{value}"`')
            found[parameter.name] = value
        return found

    def __call__(
        self, net: Net, inputs: Sequence[Tensor | None], options: dict[str, Any], **context: int
    ) -> Iterable[Tensor]:
        arguments: list[Any] = [*inputs]
        for place, tensor in enumerate(inputs):
            if parameter := self.known_inputs.get(place):
                arguments[place] = parameter.default if tensor is None else _argument(net, tensor, parameter)
        wanted = {name: value for name, value in context.items() if name in self.parameters}
        results = self.function(net, *arguments, **options, **wanted)
        return [results] if isinstance(results, Tensor) else results


OPERATORS = dict[str, Operator]()


def operator(name: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPERATORS[name] = Operator(function)
        return function

    return register


def known(net: Net, tensor: Tensor, name: str, may_vary: bool = False) -> Values:
    """`may_vary` admits values that depend on the sizes."""
    values = net.known(tensor)
    if values is None:
        raise Unsupported(f"`{name}` computed at run time")
    if values.dtype == object and not may_vary:
        raise Unsupported(f"`{name}` that depends on an open size")
    return values


def finite_ratios(values: Values, name: str) -> Values:
    expect(values.dtype == object or bool(np.isfinite(values).all()), f"finite values as `{name}`", values)
    return as_ratios(values)


def _argument(net: Net, tensor: Tensor, parameter: inspect.Parameter) -> Any:
    name, type, is_list = parameter.name, type_of(tensor), get_origin(parameter.annotation) is Sequence
    form = get_args(parameter.annotation)[0] if is_list else parameter.annotation
    values = np.empty(0) if 0 in type.shape else known(net, tensor, name, may_vary=form in (Dim, Ratio)).ravel()
    expect(form not in (int, Dim) or type.element.is_integer or not values.size, f"integers as `{name}`", type)
    if is_list:
        expect(type.rank <= 1 and values.size <= _LONGEST_LIST, f"a short list as `{name}`", type)
    else:
        expect(values.size == 1, f"one value as `{name}`", type)
    if form is Ratio:
        items = finite_ratios(values, name).tolist()
    else:
        items = [item.numerator if isinstance(item, Ratio) else item for item in values.tolist()]
    return items if is_list else items[0]
