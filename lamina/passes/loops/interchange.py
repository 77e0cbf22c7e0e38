"""Changes the order of the loops in a perfect band."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import Access
from lamina.analysis.affine.dependences import Analysis, first_within, reversals
from lamina.analysis.affine.footprints import element_bytes
from lamina.analysis.affine.groups import groups
from lamina.dialects import facts
from lamina.dialects.upstream.affine import ForOp
from lamina.passes.loops import bands, building
from lamina.target import CACHE_LINE_BYTES


@dataclass(frozen=True)
class InterchangePass(ModulePass):
    """Reorders the loops of each perfect band, unless that would reverse a dependence.

    By default it takes the legal order that is nearest to the one that touches the fewest cache lines.
    """

    name = "affine-loop-interchange"

    permutation: tuple[int, ...] = ()
    """For each depth, outermost first, the depth that its loop comes from. Shorter bands are left alone."""

    def __post_init__(self) -> None:
        if sorted(self.permutation) != list(range(len(self.permutation))):
            raise ValueError(f"expected each of the numbers from 0 to {len(self.permutation) - 1} once")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        analysis = Analysis(op)
        for band in [band for band in perfect_bands(op) if len(band) >= max(len(self.permutation), 2)]:
            with building.attempt(band[0], "interchanged"):
                wanted = list(self.permutation or order_for_locality(band))
                order = wanted if self.permutation else nearest_legal_order(analysis, band, wanted)
                if self.permutation or order == sorted(order):
                    building.require_none(analysis.against_permutation(band, wanted))
                permute(band[: len(order)], order)


def perfect_bands(root: Operation) -> Iterator[list[ForOp]]:
    """The longest ones, at any depth."""
    for loop in nests.outermost_loops(root):
        if band := nests.perfect_band(loop):
            yield band
        yield from perfect_bands(band[-1] if band else loop)


def order_for_locality(band: Sequence[ForOp]) -> list[int]:
    """The loops by how many new cache lines a round of theirs touches, most first. Loops over tiles stay outside."""
    samples = [group.sample for group in groups(band[-1])]
    in_bounds = {value for loop in band for value in nests.span(loop).values}

    def lines(depth: int) -> float:
        counter, step = nests.counter(band[depth]), nests.step(band[depth])
        total = sum(_lines_per_round(access, counter, step) for access in samples)
        return inf if not total and counter in in_bounds else total

    return sorted(range(len(band)), key=lines, reverse=True)


def _lines_per_round(access: Access, counter: SSAValue, step: int) -> float:
    subscripts = access.subscripts or ()
    axis = next((axis for axis, form in enumerate(subscripts) if counter in form.values), None)
    if axis is None or access.memref is None:
        return 0
    if further_in := len(subscripts) - 1 - axis:
        return 1 + further_in / 64  # of two axes that both miss, the outer one goes outside
    stride = abs(subscripts[axis].coefficient(counter) or 1) * step
    return min(stride * element_bytes(access.memref) / CACHE_LINE_BYTES, 1)


def nearest_legal_order(analysis: Analysis, band: Sequence[ForOp], wanted: Sequence[int]) -> list[int]:
    """At each depth, the first of the wanted loops that may go there. The outermost one left always may."""
    dependences = [] if list(wanted) == sorted(wanted) else list(analysis.dependences(band[0], every_pair=False))
    order: list[int] = []
    while left := [depth for depth in wanted if depth not in order]:
        legal = (depth for depth in left if not first_within(dependences, reversals([*order, depth])[-1:]))
        order.append(next(legal, min(left)))
    return order


def permute(band: Sequence[ForOp], order: Sequence[int]) -> list[ForOp]:
    """Makes `band[order[k]]` the `k`th loop. `Analysis.against_permutation` says whether this is legal."""
    loops = [band[depth] for depth in order]
    if loops == list(band):
        return loops
    building.require_scalar(*band)
    spans = bands.reordered([nests.span(loop) for loop in loops])
    body = nests.body_ops(band[-1])
    for loop in band[1:]:
        loop.detach()
    if loops[0] is not band[0]:
        building.insert(loops[0], band[0])
    for outer, inner in pairwise(loops):
        building.append(inner, outer.body.block)
    for op in body:
        building.append(op, loops[-1].body.block)
    for depth, (loop, span) in enumerate(zip(loops, spans, strict=True)):
        building.set_span(loop, span)
        if not set(order[:depth]).issuperset(range(order[depth])):  # it may now carry what those loops did
            loop.attributes.pop(facts.PARALLEL, None)
    return loops
