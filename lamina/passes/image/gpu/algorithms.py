"""What the rewrites share that give a reduction, a scatter or a scan to blocks of cooperating threads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce

from lamina.analysis.algebra import apply, floordiv, minimum, most_points, replace
from lamina.analysis.bounds import is_modest
from lamina.analysis.cost import can_unroll, constant_extent
from lamina.analysis.expr import ZERO, Expr, const, index
from lamina.analysis.reductions import COMBINERS
from lamina.analysis.schedule.loops import Nest
from lamina.analysis.stages import Pipeline, Stage, new_axes, new_stage
from lamina.dialects import labels
from lamina.integers import power_of_two_above
from lamina.passes.image.directing import Directives
from lamina.passes.image.outlining import Site
from lamina.passes.image.rewriting import PipelinePass
from lamina.scalars import MAX_EXTENT
from lamina.target import Device

RADIX = 4  # each level of a tree combines this many values, which halves the barriers of a binary one


class Author:
    """Adds stages with their schedule, unless the module has one for them already, as a printed schedule does."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.device = pipeline, pipeline.device or Device()
        self._labels, self._mentioned = labels.Names(stage.label for stage in pipeline.stages), pipeline.mentioned

    def label(self, owner: str, suffix: str) -> str:
        return self._labels.new(f"{owner}.{suffix}")

    def stage(
        self, site: Site, suffix: str, axes: Mapping[str, Expr] | Sequence[str], value: Callable[..., Expr]
    ) -> Stage:
        """Takes the axes' names, with their extents if it is to have any."""
        extents = [*axes.values()] if isinstance(axes, Mapping) else None
        counters = new_axes([*axes], extents)
        stage = new_stage(self.label(site.label, suffix), counters, value(*counters), extents)
        site.insert(stage)
        return stage

    def is_free(self, made: Stage | str) -> bool:
        return (made.label if isinstance(made, Stage) else made) not in self._mentioned

    def schedule(self, stage: Stage, definition: int = 0, along_with: Stage | None = None) -> Directives:
        return Directives(stage, self.pipeline.directives if self.is_free(along_with or stage) else [], definition)

    def in_one_block(self, host: Stage, members: Sequence[Stage], has_threads: bool) -> None:
        """The threads of the host's blocks take the members' last axes, and its own if it `has_threads`."""
        blocks = loop_names(host)[: -1 if has_threads else None]
        self.schedule(host).compute_root().gpu_blocks(*blocks)
        for member in members:
            self.schedule(member).compute_at(host, blocks[-1])
        for stage in (*members, *[host] * has_threads):
            self.schedule(stage).gpu_threads(loop_names(stage)[-1])


class GpuRewrite(PipelinePass):
    def rewrite(self, pipeline: Pipeline) -> None:
        self.write(Author(pipeline))

    def write(self, author: Author) -> None:
        raise NotImplementedError


def loop_names(stage: Stage, definition: int = 0) -> list[str]:
    return [root.name for root in Nest.plain(stage, definition).roots]


def named(counters: Sequence[Expr], extents: Sequence[Expr]) -> dict[str, Expr]:
    return dict(zip(labels.all_distinct(counter.data.label for counter in counters), extents, strict=True))


def combined(kind: str, parts: Iterable[Expr]) -> Expr:
    return reduce(partial(apply, COMBINERS[kind]), parts)


def is_known_ahead(loop: Expr, site: Site) -> bool:
    """Whether its bounds are at hand before a kernel starts, and its rounds can be numbered along an axis."""
    is_fixed = all(end.free <= site.rounds and not end.arrays for end in loop.args)
    return is_fixed and is_modest(loop) and most_points([loop]) <= MAX_EXTENT + 1


def short_last(loops: Sequence[Expr]) -> list[Expr]:
    """With those such as channels, which bound no other, innermost."""

    def is_short(loop: Expr) -> bool:
        return can_unroll(loop) and all(other is loop or loop not in other.free for other in loops)

    return sorted(loops, key=is_short)


def in_blocks(
    site: Site, loops: Sequence[Expr], counts: Sequence[int], exprs: Sequence[Expr], points: int
) -> tuple[list[Expr], list[Expr], list[Expr]]:
    """Cuts the loops into blocks of about so many points, by sizes alone, and the innermost as seldom as can be.

    Gives the counters of the blocks, the loops within one, and the expressions for those. `counts` are typical.
    """
    cuttable = [axis for axis, loop in enumerate(loops) if is_known_ahead(loop, site)]
    blocks, parts = list[Expr](), [*loops, *exprs]
    for axis in reversed(range(len(loops))):
        loop, extent = parts[axis], constant_extent(loops[axis])
        size = extent or power_of_two_above(counts[axis])
        if axis in cuttable and (extent is None or extent > points):
            size, (lo, hi) = points if axis == cuttable[0] else min(size, points), loop.args
            blocks.insert(0, block := index(f"{loop.data.label}_block", ZERO, floordiv(hi - lo, size)))
            start = lo + size * block
            parts = replace(parts, {loop: index(loop.data.label, start, minimum(start + (size - 1), hi))})
        points = max(points // max(size, 1), 1)
    return blocks or [index("block", ZERO, const(0))], parts[: len(loops)], parts[len(loops) :]
