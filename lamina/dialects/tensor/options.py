"""A layer's options as attributes, and back."""

import dataclasses
import types
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, cast, get_args, get_origin, get_type_hints

from xdsl.dialects.builtin import ArrayAttr, FloatAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute

from lamina.dialects import facts
from lamina.dialects.checks import expect, fail, listed
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.dims import Dim, Size
from lamina.dialects.tensor.layers import Layer
from lamina.dialects.tensor.types import Type, dim_from

_NOUNS: dict[object, str] = {int: "an integer", float: "a number", bool: "true or false", str: "a string"}


def to_attributes(layer: Layer) -> dict[str, Attribute]:
    def data(value: Any) -> Any:
        if isinstance(value, tuple):
            return [*map(data, cast(tuple[Any, ...], value))]
        return str(value) if isinstance(value, Size) else value

    shown = (f for f in dataclasses.fields(layer) if f.name not in Type._fields and getattr(layer, f.name) != f.default)
    return {field.name: facts.to_attribute(data(getattr(layer, field.name))) for field in shown}


def from_attributes(kind: type[Layer], attributes: Mapping[str, Attribute], result: Type) -> Layer:
    forms, values = _forms(kind), dict[str, Any]()
    for name in attributes:
        expect(name in forms and name not in Type._fields, f"an option of `tensor.{kind.name}`", f"`{name}`")
    for field in dataclasses.fields(kind):
        if field.name in Type._fields:
            values[field.name] = getattr(result, field.name)
        elif field.name in attributes:
            values[field.name] = _value(attributes[field.name], forms[field.name], field.name)
        else:
            expect(field.default is not dataclasses.MISSING, f"the option `{field.name}`", "none")
    return kind(**values)


@cache
def _forms(kind: type[Layer]) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _value(attribute: Attribute, form: Any, name: str) -> Any:
    parts = get_args(form)
    if get_origin(form) is tuple:
        is_open = parts[-1] is ...
        if not isinstance(attribute, ArrayAttr):
            fail(f"a list as `{name}`", attribute)
        items = cast(ArrayAttr[Attribute], attribute).data
        expect(is_open or len(items) == len(parts), f"lists of {len(parts)} in `{name}`", len(items))
        return tuple(_value(item, parts[0], name) for item in items)
    if get_origin(form) is Literal:
        expect(isinstance(attribute, StringAttr) and attribute.data in parts, f"{listed(parts)} as `{name}`", attribute)
        return facts.to_data(attribute)
    allowed = parts if isinstance(form, types.UnionType) else (form,)
    if Size in allowed and isinstance(attribute, StringAttr):
        return dim_from(attribute)
    is_plain = isinstance(attribute, IntegerAttr | FloatAttr | StringAttr)
    value = facts.to_data(cast(Attribute, attribute)) if is_plain else None
    is_allowed = type(value) in allowed or (float in allowed and type(value) is int)
    expect(is_allowed or (form is str and isinstance(value, str)), f"{_NOUNS[allowed[0]]} as `{name}`", attribute)
    return value


def with_sizes(layer: Layer, sizes: Mapping[str, Dim]) -> Layer:
    """The same layer, with these values for some of the network's sizes."""

    def fixed(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(fixed, cast(tuple[Any, ...], value)))
        return dims.substituted(value, sizes) if isinstance(value, Size) else value

    return dataclasses.replace(layer, **{name: fixed(value) for name, value in vars(layer).items()})


def sizes_of(layer: Layer) -> set[str]:
    """The names of those that its options depend on."""

    def names(value: Any) -> set[str]:
        if isinstance(value, tuple):
            return set[str]().union(*map(names, cast(tuple[Any, ...], value)))
        return dims.names_in(value) if isinstance(value, Size) else set()

    return names(tuple(vars(layer).values()))
