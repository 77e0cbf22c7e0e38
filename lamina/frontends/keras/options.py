"""Matches the arguments of a layer or an operation, which come from a file, with its annotated parameters."""

import contextlib
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor.building import Unfit
from lamina.dialects.tensor.dims import Size
from lamina.dialects.tensor.types import type_of
from lamina.scalars import I64, MAX_EXTENT
from lamina.wording import counted, did_you_mean, either, one_of

Count = Annotated[int, range(1, MAX_EXTENT + 1)]
Amount = Annotated[int, range(MAX_EXTENT + 1)]
Axes = int | tuple[int, ...]

_LONGEST_SHOWN = 60
_NOUNS: dict[object, str] = {
    int: "an integer",
    float: "a number",
    bool: "`True` or `False`",
    str: "text",
    type(None): "`None`",
    SSAValue: "a tensor",
    Size: "a size",
    np.ndarray: "a table of numbers",
    Count: "a positive integer",
    Amount: "an integer from 0",
}


class BadArgument(Unfit):
    """`position` counts the arguments by position and then those by name. It is None for one that is missing."""

    def __init__(self, cause: str, position: int | None = None, help: str | None = None) -> None:
        super().__init__(cause)
        self.position, self.help = position, help


class _Mismatch(Exception):
    pass


def matched(
    callee: Callable[..., Any],
    title: str,
    positional: Sequence[Any],
    named: Mapping[str, Any],
    is_ignored: Callable[[str], bool] = lambda _: False,
) -> dict[str, Any]:
    """The arguments by name, with a tuple for each list. A parameter called `net` is not the user's to give."""
    parameters = _parameters(callee)
    by_position = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
    if len(positional) > len(by_position):
        cause = f"`{title}` takes at most {counted(len(by_position), 'argument')} by position"
        raise BadArgument(cause, len(by_position))
    given: dict[str, Any] = {}
    for position, (name, value) in enumerate([*zip(by_position, positional, strict=False), *named.items()]):
        if name in given:
            raise BadArgument(f"`{name}` of `{title}` is given twice", position)
        if name in parameters:
            form = parameters[name].annotation
            try:
                given[name] = _checked(value, form)
            except _Mismatch:
                cause = f"`{name}` of `{title}` must be {_described(form)}, found {shown(value)}"
                help = did_you_mean(value, _words(form)) if isinstance(value, str) else None
                raise BadArgument(cause, position, help) from None
        elif not is_ignored(name):
            raise BadArgument(f"`{title}` has no option `{name}`", position, one_of(name, parameters))
    for name, parameter in parameters.items():
        if name not in given and parameter.default is parameter.empty:
            raise BadArgument(f"`{title}` needs `{name}`")
    return given


@cache
def _parameters(callee: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {name: each for name, each in inspect.signature(callee).parameters.items() if name not in ("net", "kind")}


def _checked(value: Any, form: Any) -> Any:
    origin, parts = get_origin(form), get_args(form)
    if origin in (Union, types.UnionType):
        for part in parts:
            try:
                return _checked(value, part)
            except _Mismatch:
                continue
    elif origin is Literal:
        if (word := value.lower() if isinstance(value, str) else value) in parts:
            return word
    elif origin is Annotated:
        if type(value) is parts[0] and value in parts[1]:
            return value
    elif origin is tuple:
        if isinstance(value, list | tuple) and (parts[-1] is ... or len(cast(Sequence[Any], value)) == len(parts)):
            return tuple(_checked(item, parts[0]) for item in cast(Sequence[Any], value))
    elif form is int:
        if type(value) is int and I64.limits[0] <= value <= I64.limits[1]:
            return value
    elif form is float:
        return value if isinstance(value, float) else float(_checked(value, int))
    elif form is np.ndarray:
        with contextlib.suppress(ValueError):
            if type(value) in (list, tuple) and (array := np.asarray(value)).dtype.kind in "bif":
                return array
    elif form is bool:
        if isinstance(value, int) and value in (0, 1):
            return bool(value)
    elif form is Any or (value is None if form is None else isinstance(value, origin or form)):
        return value
    raise _Mismatch


def _described(form: Any) -> str:
    origin, parts = get_origin(form), get_args(form)
    if origin in (Union, types.UnionType):
        return either(dict.fromkeys(map(_described, parts)))
    if origin is Literal:
        return either(map(shown, parts))
    if origin is tuple:
        return f"{'a list' if parts[-1] is ... else 'a pair'} (each {_described(parts[0])})"
    if origin is Annotated and parts[0] is str:
        return "one of Keras's names"
    return _NOUNS.get(form or type(None)) or f"a {form.__name__.lower()}"


def _words(form: Any) -> list[str]:
    """The texts that fit."""
    parts = cast(tuple[Any, ...], form) if isinstance(form, tuple) else get_args(form)
    return [form] if isinstance(form, str) else [word for part in parts for word in _words(part)]


def shown(value: Any) -> str:
    text = _written(value)
    return f"`{text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + '...'}`"


def _written(value: Any) -> str:
    if type(value) in (list, tuple):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, SSAValue):
        return str(type_of(cast(SSAValue, value)))
    return f'"{value}"' if isinstance(value, str) and value.isprintable() else repr(value)
