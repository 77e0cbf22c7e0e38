"""Operators that select elements by their places."""

from collections.abc import Sequence

from lamina.dialects.checks import expect, fail
from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import Shape, shape_of, type_of
from lamina.frontends.onnx.known import as_ratios
from lamina.frontends.onnx.network import Net, Tensor, axes_in, axis_in, element_of, expect_length, expect_rank, rank_of
from lamina.frontends.onnx.ratios import Ratio
from lamina.frontends.onnx.table import operator
from lamina.scalars import I64, MAX_EXTENT


def _from_start(index: Dim, extent: Dim) -> Dim:
    """A negative index counts from the end."""
    return index + Ratio(index).negative().numerator * extent


def _end(index: Dim, extent: Dim) -> Dim:
    """Exporters write a huge number for either end."""
    if isinstance(index, int) and abs(index) >= MAX_EXTENT:
        return extent if index > 0 else -1
    return _from_start(index, extent)


def _is_one_apart(start: Dim, end: Dim) -> bool:
    """Such a slice of an open axis must lie inside it. Its extent is then always 1, and so can be broadcast."""
    if not isinstance(start, int) or not isinstance(end, int):
        return False
    return end >= MAX_EXTENT if start == -1 else end == start + 1 < MAX_EXTENT


@operator("Slice")
def slice_(
    net: Net, x: Tensor, starts: Sequence[Dim], ends: Sequence[Dim], axes: Sequence[int] = (), steps: Sequence[int] = ()
) -> Tensor:
    axes, steps = axes_in(rank_of(x), axes or range(len(starts))), steps or [1] * len(starts)
    for name, values in (("ends", ends), ("axes", axes), ("steps", steps)):
        expect_length(name, values, len(starts))
    expect(0 not in steps, "steps other than 0", list(steps))
    firsts, strides, shape = list[Dim]([0] * rank_of(x)), [1] * rank_of(x), [*shape_of(x)]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        extent, step = shape[axis], max(-MAX_EXTENT, min(step, MAX_EXTENT))
        is_single = not isinstance(extent, int) and step == 1 and _is_one_apart(start, end)
        start, end = _end(start, extent), _end(end, extent)
        if is_single:
            length = 1
        elif step > 0:
            start = dims.maximum(start, 0)
            length = dims.minimum(end, extent) - start
        else:
            start = dims.minimum(dims.maximum(start, 0), extent - 1)
            length = start - dims.maximum(end, -1)
        count = dims.ceildiv(length if length == extent else dims.maximum(length, 0), abs(step))
        firsts[axis], strides[axis], shape[axis] = start, step, count
    if tuple(shape) == shape_of(x) and set(steps) <= {1}:
        return x
    return net.add(layers.Slice(tuple(firsts), tuple(strides), tuple(shape)), x)


def _places(net: Net, indices: Tensor, extent: Dim) -> Tensor:
    """The indices, counted from the start. Constant ones are checked."""
    expect(element_of(indices).is_integer, "integers as `indices`", type_of(indices))
    values = net.known(indices := net.convert(indices, I64))
    if values is not None and values.size and values.dtype != object and isinstance(extent, int):
        for place in (int(values.min()), int(values.max())):
            expect(-extent <= place < extent, f"indices from {-extent} to {extent - 1}", place)
    return net.map("select", net.map("lt", indices, 0), net.map("add", indices, net.extents([extent])), indices)


@operator("Gather")
def gather(net: Net, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis, shape = axis_in(rank_of(x), axis), shape_of(x)
    extent, values = shape[axis], net.known(indices)
    if values is not None and values.size == 1 and element_of(indices).is_integer:
        (place,) = as_ratios(values).flat
        part = net.slice(x, axis, _from_start(place.numerator, extent), 1)
        return net.view(part, [*shape[:axis], *shape_of(indices), *shape[axis + 1 :]])
    return net.add(layers.Gather(axis), x, _places(net, indices, extent))


def _looked_up(net: Net, x: Tensor, places: Sequence[Tensor]) -> Tensor:
    """`x[*places]`, as in NumPy."""
    shape, flat, is_inside = shape_of(x), net.constant(0), net.constant(True)
    for place, extent in zip(places, shape, strict=False):
        bound = net.extents([extent])
        flat = net.map("add", net.map("mul", flat, bound), place)
        is_inside = net.map("and", is_inside, net.map("and", net.map("le", 0, place), net.map("lt", place, bound)))
    rows = net.view(x, [dims.product(shape[: len(places)]), *shape[len(places) :]])
    return net.add(layers.Gather(0), rows, net.map("select", is_inside, flat, -1))


def _own_places(net: Net, shape: Shape) -> list[Tensor]:
    return [net.count(extent, len(shape) - 1 - axis) for axis, extent in enumerate(shape)]


@operator("GatherElements")
def gather_elements(net: Net, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    expect(rank_of(indices) == rank_of(x), f"`indices` with as many axes as {type_of(x)}", type_of(indices))
    places, axis = _own_places(net, shape_of(indices)), axis_in(rank_of(x), axis)
    places[axis] = _places(net, indices, shape_of(x)[axis])
    return _looked_up(net, x, places)


def _coordinates(net: Net, indices: Tensor, extents: Shape) -> list[Tensor]:
    """The last axis of `indices` has one for each of the first few extents."""
    expect_rank(indices, 1)
    last, count = rank_of(indices) - 1, shape_of(indices)[-1]
    if not isinstance(count, int) or not 1 <= count <= len(extents):
        fail(f"from 1 to {len(extents)} coordinates in `indices`", count)
    return [_places(net, net.dropped(net.slice(indices, last, k, 1), [last]), extents[k]) for k in range(count)]


@operator("GatherND")
def gather_points(net: Net, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    expect(0 <= batch_dims < rank_of(indices), f"fewer `batch_dims` than the axes of {type_of(indices)}", batch_dims)
    batch = _own_places(net, shape_of(indices)[:-1])[:batch_dims]
    return _looked_up(net, x, [*batch, *_coordinates(net, indices, shape_of(x)[batch_dims:])])


@operator("Trilu")
def triangle(net: Net, x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    expect_rank(x, 2)
    rows, columns = shape_of(x)[-2:]
    diagonal = net.count(rows, axes_after=1)
    sides = (net.map("add", diagonal, net.view(k, ())) if k else diagonal, net.count(columns))
    return net.map("select", net.map("le", *(sides if upper else sides[::-1])), x, 0)
