"""The network that is being imported, with the steps that many operators share."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.checks import expect
from lamina.dialects.tensor import layers
from lamina.dialects.tensor.building import Network
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import Shape, shape_of, type_of
from lamina.frontends.onnx.known import MOST_NUMBERS, Known
from lamina.scalars import BOOL, I64, Element

Tensor = SSAValue


class Net(Network):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.known = Known()

    def extents(self, values: Sequence[Dim], shape: Shape = ()) -> Tensor:
        """None of them is negative."""
        return self.add(layers.Constant(tuple(values), I64, shape))

    def convert(self, x: Tensor, element: Element) -> Tensor:
        if element_of(x) is element:
            return x
        return self.map("ne", x, 0) if element is BOOL else self.add(layers.Convert(element), x)

    def broadcast(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        return x if shape_of(x) == tuple(shape) else self.add(layers.Broadcast(tuple(shape)), x)

    def with_extent(self, x: Tensor, axis: int, extent: Dim) -> Tensor:
        """Each call checks that an open extent is this one."""
        return self.broadcast(x, type_of(x).with_extent(axis, extent).shape)

    def count(self, extent: Dim, axes_after: int = 0) -> Tensor:
        """0, 1, 2 and so on, along the first axis."""
        shape = [extent, *[1] * axes_after]
        if isinstance(extent, int) and extent <= MOST_NUMBERS:
            return self.view(self.constant(np.arange(extent)), shape)
        return self.view(self.add(layers.Count((extent,))), shape)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return parts[0] if len(parts) == 1 else self.add(layers.Concatenate(axis), *parts)

    def extend(self, x: Tensor, layer: layers.Extend) -> Tensor:
        return self.add(layer, x) if any(amounts != (0, 0) for amounts in layer.padding) else x

    def dropped(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        """Without some axes, whose extents are 1."""
        return self.view(x, [extent for axis, extent in enumerate(shape_of(x)) if axis not in axes])

    def per_channel(self, line: Tensor, rank: int) -> Tensor:
        """Shaped to be broadcast along axis 1."""
        expect(rank_of(line) == 1, "one value for each channel", type_of(line))
        return self.view(line, [*shape_of(line), *[1] * (rank - 2)])

    def onto(self, function: str, x: Tensor, other: Tensor | None) -> Tensor:
        """Applies an optional scale or bias, which must not change the shape."""
        if other is None:
            return x
        result = self.map(function, x, other)
        pairs = zip(shape_of(x)[::-1], shape_of(result)[::-1], strict=False)
        fits = rank_of(x) == rank_of(result) and all(old != 1 or new == 1 for old, new in pairs)
        expect(fits, f"a tensor that can be broadcast to {type_of(x)}", type_of(other))
        return result


def element_of(x: Tensor) -> Element:
    return type_of(x).element


def rank_of(x: Tensor) -> int:
    return type_of(x).rank


def axis_in(rank: int, axis: int) -> int:
    expect(-rank <= axis < rank, f"an axis from {-rank} to {rank - 1}", axis)
    return axis % rank


def axes_in(rank: int, axes: Sequence[int]) -> tuple[int, ...]:
    found = tuple(axis_in(rank, axis) for axis in axes)
    expect(len(set(found)) == len(found), "distinct axes", list(axes))
    return found


def expect_rank(x: Tensor, least: int) -> None:
    expect(rank_of(x) >= least, f"at least {least} axes", type_of(x))


def expect_length(name: str, values: Sequence[object], length: int) -> None:
    expect(len(values) == length, f"`{name}` of length {length}", f"one of length {len(values)}")
