"""Binds a call's sizes from its arrays, checks their extents and works out those of its outputs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.runtime.arguments import check_type, wrong_array
from lamina.scalars import MAX_EXTENT, OPERATIONS, Values
from lamina.signature import Extent, Parameter, Signature

Shape = tuple[int, ...]


class Extents(NamedTuple):
    """The value of each of a signature's sizes, and the shape of each of its outputs."""

    sizes: list[int]
    outputs: list[Shape]


def resolve(signature: Signature, values: Sequence[Any], outs: Sequence[Values | None]) -> Extents:
    """`values` has an array or a number for each parameter, and `outs` the arrays that the caller gave for outputs."""
    known: dict[str, np.generic] = {}
    for parameter, value in zip(signature.parameters, values, strict=True):
        if not parameter.extents:
            known[parameter.name] = parameter.element.reads_as.dtype.type(value)
            continue
        check_type(parameter, value)
        if max(value.shape) > MAX_EXTENT:
            raise wrong_array(parameter, value, f"an extent is at most {MAX_EXTENT}; reshape the array, or split it")
        for extent, found in zip(parameter.extents, value.shape, strict=True):
            if isinstance(extent, str) and extent in signature.sizes:
                known.setdefault(extent, np.int64(found))

    for parameter, value in zip(signature.parameters, values, strict=True):
        if parameter.extents:
            _check_shape(parameter, value, known)
    for output, array in zip(signature.outputs, outs, strict=True):
        if array is not None:
            check_type(output, array)
            _check_shape(output, array, known)
    return Extents([known[size].item() for size in signature.sizes], [shape_of(o, known) for o in signature.outputs])


def names_in(extents: Sequence[Extent]) -> Iterator[str]:
    """The sizes and scalar parameters that the extents depend on."""
    for extent in extents:
        if isinstance(extent, str):
            yield extent
        elif isinstance(extent, list):
            yield from names_in(extent[1:])


def evaluate(extent: Extent, known: Mapping[str, np.generic]) -> Values | np.generic:
    if isinstance(extent, list):
        return OPERATIONS[cast(str, extent[0])](*(evaluate(operand, known) for operand in extent[1:]))
    if isinstance(extent, str):
        return known[extent]
    return np.int64(extent) if isinstance(extent, int) else np.float64(extent)


def shape_of(parameter: Parameter, known: Mapping[str, np.generic]) -> Shape:
    shape = tuple(int(evaluate(extent, known).item()) for extent in parameter.extents)
    if not all(0 <= extent <= MAX_EXTENT for extent in shape):
        cause = f"`{parameter.name}` would have the extents {list(shape)}{_given(parameter, known)}"
        raise Error(diagnostic(cause, help=f"an extent cannot be negative or above {MAX_EXTENT}"))
    return shape


def _check_shape(parameter: Parameter, array: Values, known: Mapping[str, np.generic]) -> None:
    if array.shape != (shape := shape_of(parameter, known)):
        raise wrong_array(parameter, array, f"its extents must be {list(shape)}{_given(parameter, known)}")


def _given(parameter: Parameter, known: Mapping[str, np.generic]) -> str:
    names = dict.fromkeys(names_in(parameter.extents))
    return ", since " + " and ".join(f"{name} = {known[name]}" for name in names) if names else ""
