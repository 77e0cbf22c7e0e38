"""Where an array's elements lie in a one-dimensional memref."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import SSAValue

from lamina.analysis.algebra import all_of, apply, ceildiv, clamp, floordiv, maximum, select
from lamina.analysis.bounds import Box, Interval
from lamina.analysis.expr import ONE, ZERO, Expr, const, linear, may_overflow
from lamina.passes import ops
from lamina.scalars import Element

_CACHE_LINE = 64
_TOO_MANY = 2**56  # elements: no allocation of this size succeeds


@dataclass(frozen=True)
class Layout:
    element: Element
    origins: Sequence[Expr]
    strides: Sequence[Expr]
    size: Expr | None = None  # in elements; None for a caller's array with free strides
    fold: tuple[int, int] | None = None  # an axis, and the power of two to which it is folded

    def address(self, indices: Sequence[Expr]) -> Expr:
        offsets = [i - origin for i, origin in zip(indices, self.origins, strict=True)]
        if self.fold:
            offsets[self.fold[0]] = apply("mod", indices[self.fold[0]], self.fold[1])
        return linear((offset * stride, 1) for offset, stride in zip(offsets, self.strides, strict=True))

    @property
    def type(self) -> MemRefType:
        known = self.size and self.size.is_constant and self.size.data < 2**31
        return MemRefType(ops.stored_type(self.element), [self.size.data if self.size and known else DYNAMIC_INDEX])


@dataclass(frozen=True)
class Buffer:
    memref: SSAValue
    layout: Layout


def packed(
    element: Element, box: Box, order: Sequence[int] | None = None, fold: tuple[int, int] | None = None
) -> Layout:
    """A layout for the box, with its axes in the given order, outermost first. Long rows start on cache lines."""
    strides, size, is_row_done = [ONE] * len(box), ONE, False
    for axis in reversed(range(len(box)) if order is None else order):
        if not size.is_constant and not is_row_done:
            line = _CACHE_LINE // element.dtype.itemsize
            size, is_row_done = ceildiv(size, line) * line, True
        strides[axis] = size
        extent = const(fold[1]) if fold and fold[0] == axis else _extent(box[axis])
        product = size * extent
        if may_overflow(product) or product.range.hi > 2**62:
            product = select(apply("lt", floordiv(_TOO_MANY, extent), size), _TOO_MANY, product)
        size = product
    return Layout(element, [bounds.lo for bounds in box], strides, size, fold)


def _extent(bounds: Interval) -> Expr:
    """At least one. An interval too long to count is too long to allocate."""
    extent = bounds.extent
    if not may_overflow(extent) and extent.range.hi <= _TOO_MANY:
        return maximum(extent, 1)
    is_countable = all_of([apply("lt", 0, extent), apply("lt", extent, _TOO_MANY)])
    return select(apply("lt", bounds.hi, bounds.lo), 1, select(is_countable, clamp(extent, 1, _TOO_MANY), _TOO_MANY))


def borrowed(element: Element, extents: Sequence[int | None], free_strides: Sequence[Expr]) -> Layout:
    """The layout of a caller's array: free outer strides, then dense axes whose extents, but the first, are known."""
    strides, size = list(free_strides), 1
    for extent in reversed(extents[len(free_strides) :]):
        strides.insert(len(free_strides), const(size))
        size *= extent or 0
    return Layout(element, [ZERO] * len(extents), strides, const(size) if size and not free_strides else None)
