"""Turns layers into the kinds that have the fastest kernels."""

import dataclasses
import math

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor import dims
from lamina.dialects.tensor.building import Builder, known_values
from lamina.dialects.tensor.layers import Concatenate, Conv, ConvTranspose, Extend, Pool, Reduce, Transpose, View
from lamina.dialects.tensor.ops import LayerOp, layer_of
from lamina.dialects.tensor.types import shape_of
from lamina.passes.tensor.rewriting import LayerPass, operands_of
from lamina.scalars import Values

_MOST_PARTS = 16  # of a concatenation, whose kernel reads them all for each element


class SimplifyLayersPass(LayerPass):
    """Gives a convolution the zero padding before it, and makes a transposed one an ordinary one with more filters.

    A pool over a whole image becomes a reduction, a transposition that moves nothing a view, two views one, and a
    concatenation of many tensors a tree of shorter ones.
    """

    name = "tensor-simplify"

    def rewritten(self, op: LayerOp, build: Builder, is_strict: bool) -> SSAValue | None:
        match op.layer, *op.operands:
            case ConvTranspose(groups=1) as layer, x, kernel if not is_strict and set(layer.dilations) == {1}:
                values = known_values(kernel)
                return None if values is None else _interleaved(build, layer, x, values, op.type.shape)
            case Conv() as layer, x, kernel if not isinstance(layer, ConvTranspose):
                if isinstance(before := layer_of(x), Extend) and (before.border, before.value) == ("constant", 0):
                    first, *padding, last = before.padding
                    if first == last == (0, 0) and _only_adds([*padding, *layer.padding]):
                        both = tuple((a + c, b + d) for (a, b), (c, d) in zip(padding, layer.padding, strict=True))
                        return build.add(dataclasses.replace(layer, padding=both), operands_of(x)[0], kernel)
            case Pool(_, dilations, padding, window, function), x if window == shape_of(x)[1:-1]:
                if set(dilations) == {1} and set(padding) == {(0, 0)}:
                    return build.add(Reduce(function, tuple(range(1, len(window) + 1))), x)
            case Transpose(order), x:
                if (long := [axis for axis in order if shape_of(x)[axis] != 1]) == sorted(long):
                    return build.view(x, op.type.shape)
            case View(shape), x if isinstance(layer_of(x), View) and isinstance(inner := x.owner, LayerOp):
                return None if inner.requirements else build.view(inner.operands[0], shape)
            case Concatenate() as layer, *parts if len(parts) > _MOST_PARTS:
                return _joined_in_runs(build, layer, parts)
            case _:
                pass
        return None


def _joined_in_runs(build: Builder, layer: Concatenate, parts: list[SSAValue]) -> SSAValue:
    runs = [parts[first : first + _MOST_PARTS] for first in range(0, len(parts), _MOST_PARTS)]
    joined = [build.add(layer, *run) if run[1:] else run[0] for run in runs]
    return _joined_in_runs(build, layer, joined) if joined[1:] else joined[0]


def _only_adds(padding: list[tuple[dims.Dim, dims.Dim]]) -> bool:
    return all(dims.bounds(amount)[0] >= 0 for amounts in padding for amount in amounts)


def _interleaved(
    build: Builder, layer: ConvTranspose, x: SSAValue, kernel: Values, shape: tuple[dims.Dim, ...]
) -> SSAValue:
    """`out[s * q + r] = sum(x[q - j] * kernel[s * j + r] for j)`, on each axis."""
    rank, strides, (channels, filters) = len(layer.strides), layer.strides, kernel.shape[-2:]
    taps = [math.ceil(extent / stride) for extent, stride in zip(kernel.shape, strides, strict=False)]
    filled = np.zeros([*np.multiply(taps, strides), channels, filters], kernel.dtype)
    filled[tuple(map(slice, kernel.shape))] = kernel
    phases = filled.reshape(*np.ravel([taps, strides], "F"), channels, filters)
    phases = phases.transpose(*range(0, 2 * rank + 1, 2), *range(1, 2 * rank + 2, 2))
    weights = np.flip(phases.reshape(*taps, channels, -1), tuple(range(rank)))

    y = build.add(
        Conv((1,) * rank, (1,) * rank, tuple((n - 1, n - 1) for n in taps), bf16=layer.bf16), x, build.constant(weights)
    )
    batch, *coarse, _ = shape_of(y)
    y = build.view(y, [batch, *coarse, *strides, filters])
    y = build.transpose(y, [0, *(axis + half for axis in range(1, rank + 1) for half in (0, rank)), 2 * rank + 1])
    fine = [extent * stride for extent, stride in zip(coarse, strides, strict=True)]
    y = build.view(y, [batch, *fine, filters])
    cuts = [(-cut, wanted + cut - had) for (cut, _), wanted, had in zip(layer.padding, shape[1:], fine, strict=False)]
    return y if set(cuts) == {(0, 0)} else build.add(Extend(((0, 0), *cuts, (0, 0))), y)
