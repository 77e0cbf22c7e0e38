"""Matches a call's Python values to a signature. Nothing is converted unless it keeps its meaning."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.scalars import Element, Values
from lamina.signature import ANY_EXTENT, Parameter, Signature

_ELEMENTS = {element.dtype: element for element in Element}


def in_order(signature: Signature, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    """A value for each parameter: given by position, given by name, or its default."""
    values, used = list(positional), 0
    for parameter in signature.parameters[len(positional) :]:
        if parameter.name in named:
            values.append(named[parameter.name])
            used += 1
        elif parameter.default is None:
            break
        else:
            values.append(parameter.default)
    if len(values) != len(signature.parameters) or used != len(named):
        cause = _mismatch(signature, len(positional), list(named))
        raise Error(diagnostic(cause, help=f"it is declared as {describe_signature(signature)}"))
    return values


def _mismatch(signature: Signature, positional: int, named: list[str]) -> str:
    names = [parameter.name for parameter in signature.parameters]
    if positional > len(names):
        return f"`{signature.name}` has {count(len(names), 'parameter')}, but got {count(positional, 'argument')}"
    for name in named:
        if name not in names:
            return f"`{signature.name}` has no parameter `{name}`"
        if name in names[:positional]:
            return f"`{name}` is given twice, by position and by name"
    missing = next(p for p in signature.parameters[positional:] if p.name not in named and p.default is None)
    return f"`{signature.name}` needs a value for `{missing.name}`"


def is_chunked(value: Any) -> bool:
    """Whether it is a Dask array."""
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def any_chunked(positional: Sequence[Any], named: Mapping[str, Any]) -> bool:
    return any(map(is_chunked, positional)) or any(map(is_chunked, named.values()))


def as_array(name: str, value: Any) -> Values:
    """A plain NumPy view of the memory behind a NumPy, buffer-protocol or DLPack object."""
    if isinstance(value, np.ma.MaskedArray):
        way_out = "pass `array.filled(value)`, or `array.data` to ignore the mask"
        raise Error(diagnostic(f"`{name}` is a masked array, and its mask would be lost", help=way_out))
    try:
        if isinstance(value, np.ndarray) or hasattr(value, "__array_interface__"):
            return np.asarray(cast(Any, value))
        return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(memoryview(value))
    except (TypeError, ValueError, BufferError, RuntimeError) as problem:
        cause = f"`{name}` must be an array in CPU memory, found {type(cast(object, value)).__name__}"
        way_out = f"pass a NumPy, buffer-protocol or DLPack array ({problem})"
        raise Error(diagnostic(cause, help=way_out)) from None


def element_of(name: str, array: Values) -> Element:
    """The array's element type, in either byte order."""
    dtype = array.dtype
    if element := _ELEMENTS.get(dtype if dtype.isnative else dtype.newbyteorder("=")):
        return element
    way_out = f"convert it to one of {', '.join(element.value for element in Element)}"
    raise Error(diagnostic(f"`{name}` has elements of type {dtype}, which Lamina does not have", help=way_out))


def check_type(parameter: Parameter, array: Values) -> None:
    """Refuses an array whose element type or number of axes is not the declared one."""
    found = element_of(parameter.name, array)
    if found is not parameter.element or array.ndim != len(parameter.extents):
        way_out = f"nothing is converted silently: make it {parameter.element.value} first, or declare it {found.name}"
        raise wrong_array(parameter, array, None if found is parameter.element else way_out)


def wrong_array(parameter: Parameter, array: Values, help: str | None) -> Error:
    found = f"{element_of(parameter.name, array).name}{list(array.shape)}"
    return Error(diagnostic(f"`{parameter.name}` must be {describe_type(parameter)}, found {found}", help=help))


def scalar_reader(parameter: Parameter, signless: bool = False) -> Callable[[Any], int | float]:
    """A function that gives the number which the parameter holds for an argument, or refuses one that does not fit.

    A `signless` integer also takes the unsigned numbers of its width.
    """
    element = parameter.element

    def refuse(value: Any, wanted: str) -> Error:
        is_short = type(value) in (bool, float, str) or (type(value) is int and value.bit_length() < 128)
        found = repr(value) if is_short else f"a value of type {type(cast(object, value)).__name__} that is not one"
        return Error(f"`{parameter.name}` is {element.name} and must be {wanted}, found {found}")

    if not element.is_float:
        lo, signed_hi = element.limits
        hi = signed_hi - lo if signless else signed_hi

        def read_integer(value: Any) -> int:
            number = value if type(value) is int else _unwrap(value)
            if isinstance(number, int) and lo <= number <= hi:
                return number if number <= signed_hi else number + 2 * lo
            raise refuse(number, "True or False" if element is Element.bool else f"an integer from {lo} to {hi}")

        return read_integer

    largest = float(np.finfo(element.dtype).max)
    is_half = element is Element.f16

    def read_float(value: Any) -> float:
        number = value if type(value) is float else _unwrap(value)
        if isinstance(number, float | int) and not largest < abs(number) < math.inf:
            return float(np.float16(number) if is_half else number)
        raise refuse(number, f"a number no larger than {largest:g}")

    return read_float


def _unwrap(value: Any) -> Any:
    """The Python number in a NumPy scalar or in an array with no axes."""
    has_no_axes = isinstance(value, np.generic | np.ndarray) and cast(Values, value).ndim == 0
    return cast(Any, value).item() if has_no_axes else cast(Any, value)


def describe_type(parameter: Parameter) -> str:
    """The type as a program would declare it, with `_` for an extent that is an expression."""
    extents = ", ".join("_" if isinstance(n, list) or n == ANY_EXTENT else str(n) for n in parameter.extents)
    return f"{parameter.element.name}[{extents}]" if parameter.is_array else parameter.element.name


def describe_signature(signature: Signature) -> str:
    def describe(parameter: Parameter) -> str:
        default = "" if parameter.default is None else f" = {parameter.default:.7g}"
        return f"{parameter.name}: {describe_type(parameter)}{default}"

    parameters, outputs = (", ".join(map(describe, group)) for group in (signature.parameters, signature.outputs))
    return f"{signature.name}({parameters}) -> ({outputs})"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
