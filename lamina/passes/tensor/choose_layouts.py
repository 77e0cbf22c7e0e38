"""Keeps channels last from one convolution to the next, whatever layout the model has."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

from xdsl.ir import SSAValue

from lamina.dialects.tensor import dims, layers, quantized
from lamina.dialects.tensor.building import Builder
from lamina.dialects.tensor.layers import Layer, Transpose
from lamina.dialects.tensor.ops import LayerOp, layer_of
from lamina.dialects.tensor.types import Shape, shape_of, type_of
from lamina.passes.tensor.rewriting import LayerPass, operands_of

T = TypeVar("T")


class ChooseLayoutsPass(LayerPass):
    """Moves each transposition down through the layers that can work in any order of axes, until another undoes it."""

    name = "tensor-choose-layouts"

    def rewritten(self, op: LayerOp, build: Builder, is_strict: bool) -> SSAValue | None:
        if isinstance(op.layer, layers.View) and isinstance(earlier := layer_of(op.operands[0]), Transpose):
            return _viewed_first(build, op.operands[0], earlier.order, op.type.shape)
        orders = (layer.order for layer in map(layer_of, op.operands) if isinstance(layer, Transpose))
        if not (order := next((order for order in orders if len(order) == op.type.rank), None)):
            return None
        if isinstance(op.layer, Transpose):
            return _transposed(build, op.operands[0], op.layer.order)
        if not (layer := _before_transposing(op.layer, order)):
            return None
        moved = op.operands[:1] if isinstance(layer, layers.BatchNorm | quantized.Lookup) else op.operands
        back = [order.index(axis) for axis in range(len(order))]
        operands = [*(_transposed(build, operand, back) for operand in moved), *op.operands[len(moved) :]]
        return build.transpose(build.add(layer, *operands), order)


def _transposed(build: Builder, tensor: SSAValue, order: Sequence[int]) -> SSAValue:
    """A tensor with fewer axes is one that will be broadcast."""
    if all(extent == 1 for extent in shape_of(tensor)) and type_of(tensor).rank < len(order):
        return tensor
    tensor = build.view(tensor, [*[1] * (len(order) - type_of(tensor).rank), *shape_of(tensor)])
    if isinstance(earlier := layer_of(tensor), Transpose):
        return build.transpose(operands_of(tensor)[0], [earlier.order[axis] for axis in order])
    return build.transpose(tensor, order)


def _viewed_first(build: Builder, tensor: SSAValue, order: Sequence[int], shape: Shape) -> SSAValue | None:
    """A view joins and splits runs of axes, which can keep the order that they had before the transposition."""
    ends = [{dims.product(each[:end]): end for end in range(len(each) + 1)} for each in (shape_of(tensor), shape)]
    if 0 in ends[0] or dims.product(shape) != dims.product(shape_of(tensor)):
        return None
    cuts = [(0, 0), *((end, ends[1][count]) for count, end in ends[0].items() if count in ends[1])]
    runs = [(range(a, b), range(c, d)) for (a, c), (b, d) in pairwise(cuts)]
    moved = sorted(runs, key=lambda run: min((order[axis] for axis in run[0]), default=-1))
    if moved == runs:
        return None
    old, new = ([axis for run in moved for axis in run[side]] for side in (0, 1))
    viewed = build.view(_transposed(build, tensor, old), [shape[axis] for axis in new])
    return build.transpose(viewed, [new.index(axis) for axis in range(len(shape))])


def _before_transposing(layer: Layer, order: Sequence[int]) -> Layer | None:
    def unpermuted(items: Sequence[T]) -> tuple[T, ...]:
        return tuple(items[order.index(axis)] for axis in range(len(order)))

    match layer:
        case layers.Map() | layers.Convert() | quantized.Scaling() | quantized.Lookup():
            return layer
        case layers.BatchNorm() | layers.Resize() | layers.Concatenate():
            return dataclasses.replace(layer, axis=order[layer.axis])
        case layers.LayerNorm() | layers.Softmax() | layers.Reduce():
            return dataclasses.replace(layer, axes=tuple(sorted(order[axis] for axis in layer.axes)))
        case layers.Extend():
            return dataclasses.replace(layer, padding=unpermuted(layer.padding))
        case layers.Slice(starts, steps, shape):
            return layers.Slice(unpermuted(starts), unpermuted(steps), unpermuted(shape))
        case _:
            return None
