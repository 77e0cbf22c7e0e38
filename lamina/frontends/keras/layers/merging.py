"""The layers that take a list of tensors."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from xdsl.ir import SSAValue

from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.types import shape_of
from lamina.frontends.keras.building import Builder, Layer
from lamina.frontends.keras.layers.normalization import EPSILON, unit
from lamina.frontends.keras.operations import concatenate, promoted
from lamina.frontends.keras.options import matched

FUNCTIONS = {"Add": "add", "Average": "add", "Subtract": "sub", "Multiply": "mul", "Maximum": "max", "Minimum": "min"}


def _on_several(inputs: tuple[SSAValue, ...]) -> None:
    """The arguments that they are called with."""


class Merging(Layer):
    def call(self, net: Builder, *positional: Any, **named: Any) -> SSAValue:
        given = matched(_on_several, self.kind, positional, named)["inputs"]
        if not given or (self.kind in ("Subtract", "Dot") and len(given) != 2):
            net.refuse(f"cannot merge {len(given)} tensors")
        return self.merge(net, promoted(net, *(self.autocast(net, x) for x in given)))

    def merge(self, net: Builder, tensors: Sequence[SSAValue]) -> SSAValue:
        raise NotImplementedError


class Merge(Merging):
    def merge(self, net: Builder, tensors: Sequence[SSAValue]) -> SSAValue:
        """A tensor with fewer axes gains them after its batch."""
        rank = max(len(shape_of(x)) for x in tensors)
        shapes = ([*shape[:1], *[1] * (rank - len(shape)), *shape[1:]] for shape in map(shape_of, tensors))
        merged = reduce(partial(net.map, FUNCTIONS[self.kind]), map(net.view, tensors, shapes))
        return net.map("div", net.floats(merged), len(tensors)) if self.kind == "Average" else merged


class Concatenate(Merging):
    axis: int = -1

    def merge(self, net: Builder, tensors: Sequence[SSAValue]) -> SSAValue:
        return concatenate(net, tuple(tensors), self.axis)


class Dot(Merging):
    axes: int | tuple[int, int]
    normalize: bool = False

    def merge(self, net: Builder, tensors: Sequence[SSAValue]) -> SSAValue:
        axes = (self.axes, self.axes) if isinstance(self.axes, int) else self.axes
        (a, rows), (b, columns) = map(partial(self._matrices, net), tensors, axes)
        product = net.add(layers.Matmul(), a, net.transpose(b, [0, 2, 1]))
        return net.view(product, [shape_of(product)[0], *([*rows, *columns] or [1])])

    def _matrices(self, net: Builder, x: SSAValue, axis: int) -> tuple[SSAValue, list[dims.Dim]]:
        """With the summed axis last, and the extents that were merged into rows."""
        if (axis := net.axis(x, axis)) == 0:
            net.refuse("cannot sum over the batch")
        if self.normalize:
            x = unit(net, net.floats(x), axis, 1e-6 if net.version < (3,) else EPSILON)
        x = net.transpose(x, [*(k for k in range(len(shape_of(x))) if k != axis), axis])
        batch, *kept, summed = shape_of(x)
        return net.view(x, [batch, dims.product(kept), summed]), kept
