"""Cuts a perfect band of loops into tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise, product, repeat

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.affine import nests
from lamina.analysis.affine.dependences import Analysis
from lamina.analysis.affine.footprints import tile_bytes
from lamina.analysis.affine.forms import Form
from lamina.analysis.affine.nests import Span
from lamina.analysis.affine.polyhedra import always_holds
from lamina.dialects import facts
from lamina.dialects.upstream.affine import ForOp, IfOp
from lamina.passes.loops import bands, building
from lamina.passes.loops.building import Declined

_DEFAULT_SIZE = 4
_SIZES_FOR_CACHES = (256, 128, 64, 32, 16, 8)
_MAX_SIZE = (1 << 32) - 1


@dataclass(frozen=True)
class TilePass(ModulePass):
    """Tiles the perfect band at the top of each loop nest, unless a dependence goes backward in one of its loops."""

    name = "affine-loop-tile"

    tile_size: int = 0
    """The rounds of every loop in a tile. With 0, `tile-sizes` or `cache-size` decides."""
    tile_sizes: tuple[int, ...] = ()
    """The rounds of each loop in a tile, outermost first. Any further loops get 4."""
    cache_size: int = 512
    """With no size given, tiles are the largest power of two, from 4 to 256, whose data fit in this many KiB."""
    separate: bool = False
    """Gives full tiles their own copy of the loops, without `min` or `max`, under an `affine.if`."""

    def __post_init__(self) -> None:
        if not all(1 <= size <= _MAX_SIZE for size in (self.tile_size or 1, *self.tile_sizes)):
            raise ValueError(f"expected tile sizes from 1 to {_MAX_SIZE}")
        if self.cache_size < 0:
            raise ValueError("expected a cache size of 0 or more")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        analysis = Analysis(op)
        for loop in nests.outermost_loops(op):
            with building.attempt(loop, "tiled"):
                if not (band := nests.perfect_band(loop)):
                    raise Declined("it carries values in `iter_args`")
                building.require_none(analysis.against_tiling(band))
                _, points = tile(band, self._sizes(band))
                if self.separate:
                    separate_full_tiles(points)

    def _sizes(self, band: Sequence[ForOp]) -> list[int]:
        if not (self.tile_size or self.tile_sizes):
            return sizes_for_cache(band, self.cache_size << 10)
        sizes = repeat(self.tile_size) if self.tile_size else chain(self.tile_sizes, repeat(_DEFAULT_SIZE))
        return [next(sizes) for _ in band]


def sizes_for_cache(band: Sequence[ForOp], cache_bytes: int) -> list[int]:
    """One size for all loops, or less for a loop that it would leave in one piece."""
    counters = [nests.counter(loop) for loop in band]
    fitting = [n for n in _SIZES_FOR_CACHES if tile_bytes(band[0], dict.fromkeys(counters, n)) <= cache_bytes]
    counts = [nests.span(loop).max_count for loop in band]
    return [max((n for n in fitting if count is None or n < count), default=_DEFAULT_SIZE) for count in counts]


def tile(band: Sequence[ForOp], sizes: Sequence[int | None]) -> tuple[list[ForOp], list[ForOp]]:
    """Puts loops over tiles around the band, whose own loops then run over one tile's points. Returns both kinds.

    A loop whose size is `None` stays whole. `Analysis.against_tiling` says whether this is legal.
    """
    building.require_scalar(*band)
    for loop, size in zip(band, sizes, strict=True):
        building.require_room(loop, size or 0)
    tile_loops: list[ForOp] = []
    tiles: list[Span] = []
    points: list[Span] = []
    for loop, size in zip(band, sizes, strict=True):
        span = nests.span(loop)
        if size is not None:
            tile_loops.append(tile_loop := building.new_loop([Form.number(0)], [Form.number(0)], 1, loop))
            origin, whole = nests.counter(tile_loop), bands.hull(span, points)
            origin.name_hint = span.counter.name_hint and f"{span.counter.name_hint}_tile"
            tiles.append(Span(origin, whole.lower, whole.upper, size * span.step))
            start = Form.leaf(origin)
            lower = [start] if whole.lower == span.lower else [bands.on_grid(start, span), *span.lower]
            span = replace(span, lower=lower, upper=[start + size * span.step, *span.upper])
        points.append(span)
    if not tile_loops:
        return [], list(band)
    building.insert(tile_loops[0], band[0])
    for outer, inner in pairwise([*tile_loops, band[0]]):
        building.append(inner, outer.body.block)
    for loop, span in zip([*tile_loops, *band], [*tiles, *points], strict=True):
        building.set_span(loop, span)
    if sizes[0] is not None and facts.PARALLEL in band[0].attributes:
        tile_loops[0].attributes[facts.PARALLEL] = band[0].attributes.pop(facts.PARALLEL)
    return tile_loops, list(band)


def separate_full_tiles(points: Sequence[ForOp]) -> IfOp | None:
    """Puts the point loops in the second branch of an `affine.if`, whose first has a copy with fixed trip counts.

    Does nothing if all tiles are full.
    """
    counters = {nests.counter(loop) for loop in points}
    full: dict[SSAValue, Span] = {}
    conditions: list[Form] = []
    for span in map(nests.span, points):
        ends = [
            (a, b) for a, b in product(span.lower, span.upper) if (b - a).constant and counters.isdisjoint(a.values)
        ]
        if not ends:
            continue
        start, end = min(ends, key=lambda pair: (pair[1] - pair[0]).offset)
        margins = [start - other for other in span.lower] + [other - end for other in span.upper]
        least = [_least(margin, full) for margin in margins]
        if all(counters.isdisjoint(margin.values) for margin in least):
            full[span.counter] = replace(span, lower=[start], upper=[end])
            conditions += least
    needed = [form for form in dict.fromkeys(conditions) if not always_holds(form, points[0])]
    if not needed:
        return None
    branch, copy = building.new_if(needed, points[0]), points[0].clone()
    building.insert(branch, points[0])
    building.append(copy, branch.then_region.block)
    building.append(points[0], branch.else_region.block)
    for loop, twin in zip(points, nests.perfect_band(copy), strict=False):
        if span := full.get(nests.counter(loop)):
            building.set_bounds(twin, span.lower, span.upper)
    return branch


def _least(form: Form, boxes: dict[SSAValue, Span]) -> Form:
    """Its least value over those of the counters that it is linear in."""
    corner = {
        counter: box.lower[0] if form.coefficient(counter) > 0 else box.upper[0] - 1
        for counter, box in boxes.items()
        if form.is_linear_in(counter)
    }
    return form.substitute(corner)
