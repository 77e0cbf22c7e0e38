"""The strides and offset of a memref, and what its views make of them. `None` is a number that is not known."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, StridedLayoutAttr

Extent = int | None


class Layout(NamedTuple):
    sizes: tuple[Extent, ...]
    strides: tuple[Extent, ...]
    offset: Extent


def known(numbers: Sequence[int]) -> tuple[Extent, ...]:
    return tuple(None if number == DYNAMIC_INDEX else number for number in numbers)


def _product(a: Extent, b: Extent) -> Extent:
    return 0 if 0 in (a, b) else None if a is None or b is None else a * b


def layout_of(type: MemRefType) -> Layout | None:
    """`None` if the layout is a map."""
    sizes = known(type.get_shape())
    if isinstance(type.layout, StridedLayoutAttr):
        return Layout(sizes, tuple(type.layout.get_strides()), type.layout.get_offset())
    if not isinstance(type.layout, NoneAttr):
        return None
    strides: list[Extent] = [1]
    for size in reversed(sizes):
        strides.append(_product(strides[-1], size or None))
    return Layout(sizes, tuple(strides[-2::-1]), 0)


def typed(layout: Layout, like: MemRefType) -> MemRefType:
    shape = [DYNAMIC_INDEX if size is None else size for size in layout.sizes]
    return MemRefType(like.element_type, shape, StridedLayoutAttr(layout.strides, layout.offset), like.memory_space)


def sliced(whole: Layout, offsets: Sequence[Extent], sizes: Sequence[Extent], steps: Sequence[Extent]) -> Layout:
    terms = [whole.offset, *map(_product, offsets, whole.strides)]
    offset = None if None in terms else sum(term or 0 for term in terms)
    return Layout(tuple(sizes), tuple(map(_product, whole.strides, steps)), offset)


def may_equal(first: Sequence[Extent], second: Sequence[Extent]) -> bool:
    return len(first) == len(second) and all(
        a is None or b is None or a == b for a, b in zip(first, second, strict=True)
    )


def kept_axes(whole: Layout, reduced: Layout) -> list[int] | None:
    """The axes of `whole` that make `reduced` when others of size 1 are dropped, if there are such."""
    kept: list[int] = []
    for axis, (size, stride) in enumerate(zip(whole.sizes, whole.strides, strict=True)):
        position = len(kept)
        if reduced.sizes[position : position + 1] == (size,) and (size == 1 or stride == reduced.strides[position]):
            kept.append(axis)
        elif size != 1:
            return None
    return kept if len(kept) == len(reduced.sizes) else None
