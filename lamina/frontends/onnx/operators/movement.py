"""Operators that rearrange, repeat or add elements."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from lamina.dialects.checks import expect
from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.requirements import Requirements
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.frontends.onnx.files import Unsupported
from lamina.frontends.onnx.network import Net, Tensor, axes_in, axis_in, expect_length, rank_of
from lamina.frontends.onnx.table import operator


@operator("Reshape")
def reshape(net: Net, x: Tensor, shape: Sequence[Dim], *, allowzero: int = 0) -> Tensor:
    old, new = shape_of(x), [*shape]
    for axis, extent in enumerate(shape):
        if extent == 0 and not allowzero:
            expect(axis < len(old), f"no 0 beyond the axes of {type_of(x)}", list(shape))
            new[axis] = old[axis]
    if -1 in new:
        expect(new.count(-1) == 1, "at most one -1", list(shape))
        # Equal extents are cancelled first, as a product of sums could not be divided again.
        have, given = Counter(old), Counter(extent for extent in new if extent != -1)
        expect(0 not in given, "no -1 beside an extent of 0", new)
        new[new.index(-1)] = dims.product((have - given).elements()) // dims.product((given - have).elements())
    return net.view(x, new)


@operator("Flatten")
def flatten(net: Net, x: Tensor, *, axis: int = 1) -> Tensor:
    shape = shape_of(x)
    axis = axis if axis == len(shape) else axis_in(len(shape), axis)
    return net.view(x, [dims.product(shape[:axis]), dims.product(shape[axis:])])


@operator("Squeeze")
def squeeze(net: Net, x: Tensor, axes: Sequence[int] = ()) -> Tensor:
    shape = shape_of(x)
    if not axes and not all(isinstance(extent, int) for extent in shape):
        raise Unsupported("no `axes` for an open shape")
    chosen = axes_in(len(shape), axes) or [axis for axis, extent in enumerate(shape) if extent == 1]
    return net.dropped(x, chosen)


@operator("Unsqueeze")
def unsqueeze(net: Net, x: Tensor, axes: Sequence[int]) -> Tensor:
    rank, old = rank_of(x) + len(axes), iter(shape_of(x))
    added = set(axes_in(rank, axes))
    return net.view(x, [1 if axis in added else next(old) for axis in range(rank)])


@operator("Transpose")
def transpose(net: Net, x: Tensor, *, perm: Sequence[int] = ()) -> Tensor:
    return net.transpose(x, perm or range(rank_of(x))[::-1])


def _is_settled(old: Dim, new: Dim) -> bool:
    """A fixed extent stays, whether an open one turns out to be equal to it or 1."""
    return isinstance(old, int) and old != 1 and not isinstance(new, int)


@operator("Expand")
def expand(net: Net, x: Tensor, shape: Sequence[Dim]) -> Tensor:
    pairs = [*itertools.zip_longest(shape_of(x)[::-1], shape[::-1], fillvalue=1)][::-1]
    return net.broadcast(x, [old if new == 1 or _is_settled(old, new) else new for old, new in pairs])


@operator("Tile")
def tile(net: Net, x: Tensor, repeats: Sequence[Dim]) -> Tensor:
    expect_length("repeats", repeats, rank_of(x))
    for axis, count in enumerate(repeats):
        if count != 1:
            before, (extent, *after) = shape_of(x)[:axis], shape_of(x)[axis:]
            copies = net.broadcast(net.view(x, [*before, 1, extent, *after]), [*before, count, extent, *after])
            x = net.view(copies, [*before, count * extent, *after])
    return x


def _image_shape(x: Tensor, blocksize: int) -> tuple[Dim, ...]:
    expect(rank_of(x) == 4, "4 axes", type_of(x))
    expect(blocksize > 0, "a positive `blocksize`", blocksize)
    return shape_of(x)


@operator("DepthToSpace")
def depth_to_space(net: Net, x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (n, channels, h, w), b = _image_shape(x, blocksize), blocksize
    c = channels // (b * b)
    parts, order = ((b, b, c), (0, 3, 4, 1, 5, 2)) if mode == "DCR" else ((c, b, b), (0, 1, 4, 2, 5, 3))
    return net.view(net.transpose(net.view(x, [n, *parts, h, w]), order), [n, c, h * b, w * b])


@operator("SpaceToDepth")
def space_to_depth(net: Net, x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (n, c, h, w), b = _image_shape(x, blocksize), blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return net.view(net.transpose(net.view(x, [n, c, h // b, b, w // b, b]), order), [n, c * b * b, h // b, w // b])


@operator("Concat")
def concat(net: Net, *parts: Tensor, axis: int) -> Tensor:
    return net.concatenate(parts, axis_in(rank_of(parts[0]), axis))


@operator("Split")
def split(
    net: Net, x: Tensor, split: Sequence[Dim] = (), *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> Iterator[Tensor]:
    axis = axis_in(rank_of(x), axis)
    extent = shape_of(x)[axis]
    expect(num_outputs in (0, outputs), f"{num_outputs} outputs", outputs)
    if not split:
        share = dims.ceildiv(extent, outputs) if num_outputs else extent // outputs
        split = [*[share] * (outputs - 1), extent - share * (outputs - 1) if num_outputs else share]
    expect_length("split", split, outputs)
    Requirements().equal(extent, sum(split), "parts that add up to the whole")
    x = net.with_extent(x, axis, sum(split))
    for start, count in zip(itertools.accumulate(split, initial=0), split, strict=False):
        yield net.slice(x, axis, start, count)


@operator("Pad")
def pad(
    net: Net,
    x: Tensor,
    pads: Sequence[Dim],
    constant_value: float = 0,
    axes: Sequence[int] = (),
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    axes = axes_in(rank_of(x), axes or range(rank_of(x)))
    expect_length("pads", pads, 2 * len(axes))
    amounts = dict(zip(axes, zip(pads, pads[len(axes) :], strict=False), strict=True))
    padding = tuple(amounts.get(axis, (0, 0)) for axis in range(rank_of(x)))
    if mode == "constant":
        return net.extend(x, layers.Extend(padding, value=constant_value + 0))
    # What is cut off goes first, and so is not repeated.
    cuts, added = (tuple((f(a, 0), f(b, 0)) for a, b in padding) for f in (dims.minimum, dims.maximum))
    border = "mirror" if mode == "reflect" else "clamp" if mode == "edge" else "wrap"
    return net.extend(net.extend(x, layers.Extend(cuts)), layers.Extend(added, border))
