"""How much of each memref one execution of a loop touches."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from math import prod
from typing import cast

import islpy as isl
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Operation, SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import Access
from lamina.analysis.affine.distances import number
from lamina.analysis.affine.forms import Reader
from lamina.analysis.affine.groups import groups
from lamina.analysis.affine.relations import Scope, budget
from lamina.dialects.upstream.defining import bits_of, lanes_of

_TYPICAL_ROUNDS = 1024


def footprints(root: Operation) -> dict[SSAValue, tuple[int | None, ...]]:
    """The extents of the largest box around the elements touched, or `None` where no number bounds one.

    Ops whose effects are unknown are left out.
    """
    scope, by_memref = Scope(root), defaultdict[SSAValue, list[Access]](list)
    for group in groups(root):
        if (memref := group.sample.memref) and isinstance(memref.type, MemRefType):
            by_memref[memref].append(group.hull)
    found: dict[SSAValue, tuple[int | None, ...]] = {}
    for memref, hulls in by_memref.items():
        shape = cast(MemRefType, memref.type).get_shape()
        axes = zip(shape, _extents(scope, hulls, len(shape)), strict=True)
        known = ([size for size in sizes if size is not None and size != DYNAMIC_INDEX] for sizes in axes)
        found[memref] = tuple(min(sizes, default=None) for sizes in known)
    return found


def tile_bytes(root: Operation, rounds: Mapping[SSAValue, int]) -> int:
    """A guess, from the subscripts' coefficients, at the bytes that so many rounds of some counters in `root` touch."""
    reach: dict[SSAValue, int] = {}
    for span in (span for op in root.walk() for span in nests.spans(op, Reader())):
        count = min(rounds.get(span.counter, _TYPICAL_ROUNDS), span.max_count or _TYPICAL_ROUNDS)
        reach[span.counter] = (count - 1) * span.step
    boxes: dict[object, int] = {}
    for hull in (group.hull for group in groups(root)):
        if hull.memref and hull.subscripts:
            axes = zip(hull.subscripts, hull.widths, strict=True)
            extents = [
                width + sum(abs(form.coefficient(v) or 1) * reach.get(v, 0) for v in form.values)
                for form, width in axes
            ]
            key = hull.memref, tuple(form - form.offset for form in hull.subscripts)
            boxes[key] = max(boxes.get(key, 0), prod(extents) * element_bytes(hull.memref))
    return sum(boxes.values())


def element_bytes(memref: SSAValue) -> int:
    element = cast(MemRefType, memref.type).element_type
    return -(-bits_of(element) * (lanes_of(element) or 1) // 8)


def _extents(scope: Scope, hulls: Sequence[Access], rank: int) -> list[int | None]:
    if any(hull.subscripts is None for hull in hulls):
        return [None] * rank
    try:
        with budget():
            elements = reduce(isl.Set.union, (scope.access_map(hull, ())[0].range() for hull in hulls)).coalesce()
            if elements.is_empty():
                return [0] * rank
            gaps = isl.Map.from_domain_and_range(elements, elements).deltas().project_out_all_params()
            widest = [number(gaps.dim_max_val(axis)) for axis in range(rank)]
    except isl.Error:
        return [None] * rank
    return [None if gap is None else gap + 1 for gap in widest]
