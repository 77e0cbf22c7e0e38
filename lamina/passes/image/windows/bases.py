"""Bounds the reads of a resampling, so that the stage between its two passes can be stored."""

from collections import defaultdict

from lamina.analysis.algebra import clamp, replace
from lamina.analysis.bounds import Interval, interval, rises_with, union
from lamina.analysis.expr import Expr, const, index, load, terms_of
from lamina.analysis.stages import Grid, Pipeline, Stage, is_pure_load
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass

_WIDE = 2**16
_FAR = 2**40
_MARGINS = (1, 16)  # how far beyond an array a stage that reads it may go on changing


class ClampBasesPass(PipelinePass):
    """f[base(x) + j] -> f[clamp(base(x)) + j], where the base could be anything and `f` has a flat border.

    The clamp leaves the taps side by side.
    """

    name = "image-clamp-bases"

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in sites(pipeline):
            if site.definition:
                _clamp_bases(site, [read for read in site.definition.loads if is_pure_load(read)])


def _clamp_bases(site: Site, reads: list[Expr]) -> None:
    taps: dict[tuple[Stage, int, Expr], list[Expr]] = defaultdict(list)
    for read in (read for read in reads if read.data.extents is None):
        for axis, i in enumerate(read.args):
            if (base := _wide_base(i, site)) is not None:
                taps[read.data, axis, base].append(i)
    clamped: dict[tuple[Stage, int, Expr], Expr] = {}
    for (stage, axis, base), indices in taps.items():
        if changing := _changing_part(stage, axis):
            reach = union(interval(i - base) for i in indices)
            bounded = clamp(base, changing.lo - reach.hi, changing.hi - reach.lo)
            clamped |= {(stage, axis, i): i - base + bounded for i in indices}

    def rule(e: Expr) -> Expr:
        return load(e.data, (clamped.get((e.data, *at), at[1]) for at in enumerate(e.args))) if is_pure_load(e) else e

    if clamped:
        site.rewrite(rule)


def _wide_base(i: Expr, site: Site) -> Expr | None:
    """The one term that moves with a loop, unless bounds inference can follow it. What is left must be small."""
    match [term for term in terms_of(i)[0] if not term.free.isdisjoint(site.loops)]:
        case [base] if len(base.free) == 1 and not rises_with(base, *base.free) and base.range.magnitude < _FAR:
            is_wide = any(end.is_constant and abs(end.data) > _WIDE for end in interval(base))
            return (
                base
                if is_wide and (i - base).free.isdisjoint(base.free) and (i - base).range.magnitude < _FAR
                else None
            )
        case _:
            return None


def _changing_part(stage: Stage, axis: int) -> Interval | None:
    """Beyond each end of this, the stage has the value that it has at that end."""
    first, counter = stage.definitions[0], stage.axes[axis]
    extents = (
        extent
        for read in first.loads
        if isinstance(read.data, Grid) and read.data.extents
        for i, extent in zip(read.args, read.data.extents, strict=True)
        if counter in i.free
    )
    if (extent := next(extents, None)) is None:
        return None
    for margin in _MARGINS:
        part = Interval(const(-margin), extent + margin - 1)
        sides = index("before", const(-4 * _FAR), part.lo), index("after", part.hi, const(4 * _FAR))
        if all(side not in replace([first.value], {counter: side})[0].free for side in sides):
            return part
    return None
