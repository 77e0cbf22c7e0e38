"""Where an array's elements lie in a one-dimensional memref."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import SSAValue

from lamina.analysis.algebra import all_of, apply, ceildiv, clamp, floordiv, maximum, select
from lamina.analysis.bounds import Box, Interval, whole
from lamina.analysis.expr import ONE, ZERO, Expr, divisor_of, linear, may_overflow, terms_of
from lamina.passes import ops
from lamina.scalars import Element
from lamina.target import CACHE_LINE_BYTES

_PADDED_LINES = 8
_TOO_MANY = 2**56  # elements: no allocation of this size succeeds


@dataclass(frozen=True)
class Layout:
    element: Element
    origins: Sequence[Expr]
    strides: Sequence[Expr]
    size: Expr | None = None  # in elements; None for a caller's array with free strides
    folds: Mapping[int, Expr] = field(default_factory=dict[int, Expr])  # by axis; a constant, or else a power of two

    def address(self, indices: Sequence[Expr]) -> Expr:
        offsets = [i - origin for i, origin in zip(indices, self.origins, strict=True)]
        for axis, size in self.folds.items():
            offsets[axis] = (
                apply("mod", indices[axis], size) if size.is_constant else apply("and", indices[axis], size - 1)
            )
        return _rejoined(linear((offset * stride, 1) for offset, stride in zip(offsets, self.strides, strict=True)))

    @property
    def type(self) -> MemRefType:
        known = self.size and self.size.is_constant and self.size.data < 2**31
        return MemRefType(ops.stored_type(self.element), [self.size.data if self.size and known else DYNAMIC_INDEX])


@dataclass(frozen=True)
class Buffer:
    memref: SSAValue
    layout: Layout


def _rejoined(address: Expr) -> Expr:
    """d * (i // d) + i % d -> i"""
    terms = terms_of(address)[0]
    for rest, c in terms.items():
        if divisor_of(rest, "mod"):
            i, d = rest.args
            if terms.get(quotient := floordiv(i, d)) == c * d.data:
                return _rejoined(address + c * (i - rest - quotient * d))
    return address


def packed(element: Element, box: Box, order: Sequence[int] | None = None, row_axes: int = 1) -> Layout:
    """A layout for the box, with its axes in the given order, outermost first.

    A row is at least that many of the innermost axes, and as many as it takes to be long. It takes an odd number of
    cache lines, so that rows are aligned and do not compete for the same few cache sets.
    """
    strides, size, line = [ONE] * len(box), ONE, CACHE_LINE_BYTES // element.dtype.itemsize
    for inner_axes, axis in enumerate(reversed(range(len(box)) if order is None else order)):
        if inner_axes >= row_axes and size.range.hi >= _PADDED_LINES * line:
            size, row_axes = (2 * floordiv(ceildiv(size, line), 2) + 1) * line, len(box)
        strides[axis], extent = size, _extent(box[axis])
        product = size * extent
        if may_overflow(product) or product.range.hi > 2**62:
            product = select(apply("lt", floordiv(_TOO_MANY, extent), size), _TOO_MANY, product)
        size = product
    return Layout(element, [bounds.lo for bounds in box], strides, size)


def _extent(bounds: Interval) -> Expr:
    """At least one. An interval too long to count is too long to allocate."""
    extent = bounds.extent
    if not may_overflow(extent) and extent.range.hi <= _TOO_MANY:
        return maximum(extent, 1)
    is_countable = all_of([apply("lt", 0, extent), apply("lt", extent, _TOO_MANY)])
    return select(apply("lt", bounds.hi, bounds.lo), 1, select(is_countable, clamp(extent, 1, _TOO_MANY), _TOO_MANY))


def borrowed(element: Element, extents: Sequence[Expr], free_strides: Sequence[Expr]) -> Layout:
    """The layout of a caller's array: free outer strides, then dense axes."""
    row = packed(element, whole(extents[len(free_strides) :]), row_axes=len(extents))
    return Layout(element, [ZERO] * len(extents), [*free_strides, *row.strides], None if free_strides else row.size)
