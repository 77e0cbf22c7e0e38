"""Works out the tensors that come from constants and shapes alone, for the operators that need their values."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor import layers, meaning, options
from lamina.dialects.tensor.building import known_values
from lamina.dialects.tensor.dims import Size
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import Type, type_of
from lamina.frontends.onnx import ratios
from lamina.frontends.onnx.ratios import Ratio
from lamina.scalars import BOOL, F32, F64, I64, Element, Values

MOST_NUMBERS = 2**22
_MOST_RATIOS = 256
_MOVES = (layers.Concatenate, layers.Slice, layers.View, layers.Transpose, layers.Broadcast)
_COMBINED = {"sum": "add", "prod": "mul", "min": "min", "max": "max"}


class Known:
    """An array holds numbers, or else ratios if any of its elements depends on the sizes."""

    def __init__(self) -> None:
        self._found = dict[SSAValue, Values | None]()

    def __call__(self, tensor: SSAValue) -> Values | None:
        pending = [tensor]
        while pending:
            last = pending.pop()
            if last in self._found:
                continue
            if not isinstance(op := last.owner, LayerOp) or not _is_worth_computing(op):
                self._found[last] = known_values(last)
            elif missing := [operand for operand in op.operands if operand not in self._found]:
                pending += [last, *missing]
            else:
                operands = [values for operand in op.operands if (values := self._found[operand]) is not None]
                self._found[last] = _computed(op, operands) if len(operands) == len(op.operands) else None
        return self._found[tensor]


def _is_worth_computing(op: LayerOp) -> bool:
    shape = op.type.shape
    is_fixed = isinstance(op.layer, layers.Constant) or not options.sizes_of(op.layer)
    is_small = all(isinstance(extent, int) for extent in shape) and math.prod(op.type.fixed_shape) <= MOST_NUMBERS
    return is_fixed and is_small and not isinstance(op.layer, layers.Window)


def _computed(op: LayerOp, operands: Sequence[Values]) -> Values | None:
    layer, type = op.layer, op.type
    if isinstance(layer, layers.Constant) and any(isinstance(value, Size) for value in layer.values):
        # Only shapes give such constants.
        extents = [Ratio(value if isinstance(value, Size) else int(value), 1, True) for value in layer.values]
        return np.array(extents, object).reshape(type.fixed_shape)
    if all(operand.dtype != object for operand in operands):
        return meaning.computed(layer, operands, type, op.label)
    if max(math.prod(type.fixed_shape), *(operand.size for operand in operands)) > _MOST_RATIOS:
        return None
    try:
        found = _with_ratios(op, [*map(as_ratios, operands)], type)
    except (ArithmeticError, IndexError, TypeError, ValueError):  # an infinity, a NaN, a zero divisor or a bad index
        return None
    if found is None or any(ratio.fraction is None for ratio in found.flat):
        return found
    return _numbers(found, type.element)


def as_ratios(values: Values) -> Values:
    return np.array([*map(Ratio.of, values.flat)], object).reshape(values.shape)


def _numbers(fixed: Values, element: Element) -> Values:
    return np.array([ratio.fraction for ratio in fixed.flat], element.dtype).reshape(fixed.shape)


def _each(function: Callable[..., Any], *operands: Values) -> Values:
    return np.asarray(np.frompyfunc(function, len(operands), 1)(*operands), object)


def _with_ratios(op: LayerOp, operands: Sequence[Values], type: Type) -> Values | None:
    layer, element = op.layer, type.element
    if isinstance(layer, _MOVES):
        ends = itertools.accumulate(operand.size for operand in operands)
        places = [np.arange(end - x.size, end).reshape(x.shape) for x, end in zip(operands, ends, strict=True)]
        everything = np.concatenate([operand.ravel() for operand in operands])
        return np.asarray(everything[meaning.computed(layer, places, Type(I64, type.shape), op.label)], object)
    if isinstance(layer, layers.Gather):
        return np.asarray(operands[0].take(_numbers(operands[1], I64), layer.axis), object)
    functions = ratios.LOGIC if type_of(op.operands[-1]).element is BOOL else ratios.FUNCTIONS
    match layer:
        case _ if element not in (BOOL, Element.i32, I64, F32, F64):  # an extent may not fit
            return None
        case layers.Convert():
            found = operands[0]
        case layers.Map(function) if function in functions:
            found = _each(functions[function], *operands)
        case layers.Reduce(function, axes) if function in _COMBINED:
            combine = np.frompyfunc(functions[_COMBINED[function]], 2, 1)
            found = functools.reduce(lambda x, axis: combine.reduce(x, axis, keepdims=True), axes, operands[0])
        case _:
            return None
    return found if element.is_float else _each(Ratio.truncated, found)
