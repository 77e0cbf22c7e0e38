"""What each layer computes, in NumPy. Constant folding and the `reference` evaluator both follow it.

Floats are summed in `f64` and rounded once. Every size in a layer has been replaced by its value.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from lamina.dialects import blobs
from lamina.dialects.tensor import functions, layers, quantized
from lamina.dialects.tensor.layers import Layer, Window
from lamina.dialects.tensor.types import Type
from lamina.errors import Error
from lamina.scalars import OPERATIONS, Element, Values

_PAD_MODES: dict[str, Any] = {"clamp": "edge", "mirror": "reflect", "reflect": "symmetric", "wrap": "wrap"}


def computed(layer: Layer, operands: Sequence[Values], result: Type, label: str) -> Values:
    if isinstance(layer, layers.Gather) and ((operands[1] < 0) | (operands[1] >= operands[0].shape[layer.axis])).any():
        raise Error(layer.failure(label))
    with np.errstate(all="ignore"):
        values = _values(layer, operands, result.fixed_shape, result.element)
        return np.asarray(values).astype(result.element.dtype, copy=False)


def _numbers(fixed: object) -> Any:
    """Dims that are known to be integers."""
    return fixed


def _values(layer: Layer, operands: Sequence[Values], shape: tuple[int, ...], element: Element) -> Any:
    match layer, *operands:
        case (layers.Constant(),):
            return np.array(layer.values, element.dtype).reshape(shape)
        case (layers.Weights(),):
            return blobs.values_of(layer.blob).reshape(shape)
        case (layers.Count(),):
            return np.arange(*shape)
        case layers.ConvTranspose(), x, kernel:
            return _conv_transpose(layer, *_factors(layer, x, kernel), shape)
        case layers.Conv(), x, kernel:
            return _conv(layer, *_factors(layer, x, kernel), shape)
        case quantized.QuantizedConv(), x, kernel, zero, bias:
            return _conv(layer, *_exact_factors(x, zero, kernel), shape).astype(np.int64) + bias
        case quantized.QuantizedDense(), x, matrix, zero, bias:
            return np.matmul(*_exact_factors(x, zero, matrix)).astype(np.int64) + bias
        case quantized.Scaling() as scaling, *_:
            return np.broadcast_to(scaling.compute(apply, *map(_read, operands)), shape)
        case quantized.Lookup(), x, table:
            line = layer.line(apply, layer.segment(apply, _read(x), table.size), lambda k: np.asarray(_read(table)[k]))
            return layer.on_line(apply, _read(x), *line, element)
        case layers.Pool(), x:
            return _pool(layer, x, shape)
        case layers.Matmul(), a, b:
            return np.matmul(*_factors(layer, a, b))
        case layers.BatchNorm(axis, epsilon), x, *statistics:
            gamma, beta, mean, variance = (_along(_wide(each), axis, x.ndim) for each in statistics)
            return (x - mean) * gamma / np.sqrt(variance + epsilon) + beta
        case layers.LayerNorm(), x:
            centred = x - _mean(x, layer.axes)
            return centred / np.sqrt(_mean(centred**2, layer.axes) + layer.epsilon)
        case layers.Softmax(), x:
            shifted = _wide(x) - x.max(layer.axes, keepdims=True, initial=-np.inf)
            total = np.exp(shifted).sum(layer.axes, keepdims=True)
            return shifted - np.log(total) if layer.log else np.exp(shifted) / total
        case layers.Map(function), *_:
            given = Element(operands[-1].dtype.name)
            return np.broadcast_to(functions.FUNCTIONS[function](apply, given, *map(_read, operands)), shape)
        case layers.Convert(), x:
            return functions.converted(apply, _read(x), Element(x.dtype.name), element)
        case layers.Reduce(), x:
            return _reduce(layer, x)
        case layers.Resize(), x:
            return _resize(layer, x)
        case layers.Extend(), x:
            return _extended(x, _numbers(layer.padding), layer.border, layer.value)
        case layers.Concatenate(axis), *_:
            return np.concatenate(operands, axis)
        case layers.Slice(), x:
            lines = zip(_numbers(layer.starts), layer.steps, shape, strict=True)
            return x[np.ix_(*(start + step * np.arange(count) for start, step, count in lines))]
        case layers.Gather(axis), x, indices:
            return x.take(indices, axis)
        case layers.View(), x:
            return x.reshape(shape)
        case layers.Transpose(), x:
            return x.transpose(layer.order)
        case layers.Broadcast(), x:
            return np.broadcast_to(x, shape)
        case _:
            raise NotImplementedError(layer)


def _wide(values: Values) -> Values:
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)


def _factors(layer: layers.Conv | layers.Matmul, a: Values, b: Values) -> tuple[Values, Values]:
    if layer.bf16:
        a, b = (functions.in_bf16(apply, each) for each in (a, b))
    return _wide(a), _wide(b)


def _exact_factors(x: Values, zero: Values, weights: Values) -> tuple[Values, Values]:
    """As floats, whose products are much quicker, if no sum of those can be rounded."""
    centred, terms = _wide(x) - zero, math.prod(weights.shape[:-1])
    most = terms * int(np.abs(centred).max(initial=0)) << 8 * weights.itemsize
    dtype = np.float64 if most < 2**53 else np.int64
    return centred.astype(dtype), weights.astype(dtype)


def _read(values: Values) -> Values:
    return values.astype(Element(values.dtype.name).reads_as.dtype, copy=False)


def apply(name: str, *operands: Values | float) -> Values:
    dtype = [operand.dtype for operand in operands if isinstance(operand, np.ndarray)][-1]
    return OPERATIONS[name](*(each if isinstance(each, np.ndarray) else np.array(each, dtype) for each in operands))


def _along(line: Values, axis: int, rank: int) -> Values:
    return line.reshape(-1, *[1] * (rank - 1 - axis))


def _mean(x: Values, axes: tuple[int, ...]) -> Values:
    return _quotient(_wide(x).sum(axes, keepdims=True), math.prod(x.shape[axis] for axis in axes))


def _quotient(total: Values, count: Values | int) -> Values:
    is_float = total.dtype.kind == "f"
    return total / count if is_float else functions.nearest_quotient(apply, np.asarray(total), np.asarray(count))


def extreme(element: Element, function: str) -> float:
    """What a `min` or `max` of no elements gives."""
    return ((-math.inf, math.inf) if element.is_float else element.limits)[function == "min"]


def _extended(x: Values, padding: Sequence[tuple[int, int]], border: str, value: float) -> Values:
    if not padding:
        return x
    added = [(max(before, 0), max(after, 0)) for before, after in padding]
    x = np.pad(x, added, constant_values=value) if border == "constant" else np.pad(x, added, _PAD_MODES[border])
    cuts = zip(padding, x.shape, strict=True)
    return x[tuple(slice(max(-before, 0), extent - max(-after, 0)) for (before, after), extent in cuts)]


def _places(layer: Window, tap: Sequence[int], extents: Sequence[int]) -> tuple[slice, ...]:
    """Where one element of the window is, in the padded image, as it slides."""
    axes = zip(tap, layer.dilations, layer.strides, extents, strict=True)
    return slice(None), *(slice(k * gap, k * gap + (n - 1) * stride + 1, stride) for k, gap, stride, n in axes)


def _taps(
    layer: Window, x: Values, window: Sequence[int], shape: Sequence[int], fill: float
) -> Iterator[tuple[tuple[int, ...], Values]]:
    padded = _extended(x, [(0, 0), *_numbers(layer.padding), (0, 0)], "constant", fill)
    return ((tap, padded[_places(layer, tap, shape[1:-1])]) for tap in itertools.product(*map(range, window)))


def _mixed(x: Values, matrix: Values, groups: int) -> Values:
    """Each group of channels times its own columns of the matrix."""
    inputs, filters = matrix.shape
    if inputs == 1:
        return np.repeat(x, filters // groups, -1) * matrix[0]
    return np.concatenate([*map(np.matmul, np.split(x, groups, -1), np.split(matrix, groups, -1))], -1)


def _conv(layer: layers.Convolution, x: Values, kernel: Values, shape: Sequence[int]) -> Values:
    taps = _taps(layer, x, kernel.shape[:-2], shape, 0)
    return cast(Values, sum(_mixed(window, kernel[tap], layer.groups) for tap, window in taps))


def _conv_transpose(layer: layers.ConvTranspose, x: Values, kernel: Values, shape: Sequence[int]) -> Values:
    cuts = [(0, 0), *((-before, -after) for before, after in _numbers(layer.padding)), (0, 0)]
    total = np.zeros([extent - sum(cut) for extent, cut in zip(shape, cuts, strict=True)], x.dtype)
    for tap in np.ndindex(kernel.shape[:-2]):
        total[_places(layer, tap, x.shape[1:-1])] += _mixed(x, kernel[tap], layer.groups)
    return _extended(total, cuts, "constant", 0)


def _pool(layer: layers.Pool, x: Values, shape: Sequence[int]) -> Values:
    def windows(values: Values, fill: float) -> list[Values]:
        return [window for _, window in _taps(layer, values, layer.window, shape, fill)]

    if layer.function == "max":
        return np.maximum.reduce(windows(x, extreme(Element(x.dtype.name), "max")))
    total, count = (np.add.reduce(windows(each, 0)) for each in (_wide(x), np.ones((1, *x.shape[1:-1], 1), np.int64)))
    return _quotient(total, count)


def _reduce(layer: layers.Reduce, x: Values) -> Values:
    function = getattr(np, layer.function)
    if layer.function == "mean":
        return _mean(x, layer.axes)
    if layer.function in ("min", "max"):
        return function(x, layer.axes, keepdims=True, initial=extreme(Element(x.dtype.name), layer.function))
    return function(_wide(x), layer.axes[0] if layer.function.startswith("arg") else layer.axes, keepdims=True)


def resampling_weights(layer: layers.Resize, fraction: Any) -> dict[int, Any]:
    """For an array or an expression, by the distance of each element from the one at or before the place."""
    if layer.method == "linear":
        return {0: 1 - fraction, 1: fraction}
    a, rest = layer.sharpness, 1 - fraction
    near = [(t * (a + 2) - (a + 3)) * t * t + 1 for t in (fraction, rest)]
    return {-1: fraction * rest * rest * a, 0: near[0], 1: near[1], 2: rest * fraction * fraction * a}


def _resize(layer: layers.Resize, x: Values) -> Values:
    extent, step, offset, divisor = _numbers((layer.extent, layer.step, layer.offset, layer.divisor))
    whole, rest = np.divmod(np.arange(int(extent)) * int(step) + int(offset), int(divisor))
    if layer.method == "nearest":
        return x.take(whole, layer.axis, mode="clip")
    if x.dtype.kind != "f":
        left, right = (_wide(x.take(whole + d, layer.axis, mode="clip")) for d in (0, 1))
        return left + _quotient((right - left) * _along(rest, layer.axis, x.ndim), int(divisor))
    weights = resampling_weights(layer, _along(rest / divisor, layer.axis, x.ndim))
    return cast(Values, sum(x.take(whole + d, layer.axis, mode="clip") * weight for d, weight in weights.items()))
