"""Gives scatters onto small arrays, such as histograms, private copies on a GPU."""

import math

from lamina.analysis.algebra import apply, maximum, most_points
from lamina.analysis.cost import can_unroll, rounds
from lamina.analysis.expr import Expr, const, index, load
from lamina.analysis.ranges import FULL, Range
from lamina.analysis.reductions import COMBINERS
from lamina.analysis.schedule.dependences import why_not_atomic
from lamina.analysis.stages import Definition, Stage, new_axes
from lamina.analysis.typical import Typical, typical_definitions
from lamina.analysis.updates import accumulation, conditional, independent_loops
from lamina.dialects.directives import MAKES, Directive
from lamina.passes.image.gpu.algorithms import (
    Author,
    GpuRewrite,
    in_blocks,
    is_known_ahead,
    loop_names,
    named,
    short_last,
)
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.structure.rfactor import float_accumulation
from lamina.scalars import I64, Element

_POINTS_PER_ELEMENT = 64  # so that merging a copy costs little beside filling it
_POINTS_PER_BLOCK = range(1 << 14, 1 << 16)
_MANY_ROUNDS = 1 << 12
_FEW_THREADS = 256
_MAX_FLOAT_PARTS = 1 << 24  # elements, at typical sizes


class PrivateScattersPass(GpuRewrite):
    """Has each block accumulate integers in a copy in its local memory, which it then adds to the whole.

    Floats take no atomics, whose order would differ from run to run. They get a copy for each round of the outer loop.
    """

    name = "image-private-scatters"

    def write(self, author: Author) -> None:
        pipeline = author.pipeline
        typical, definitions = Typical(pipeline), typical_definitions(pipeline)
        for site in sites(pipeline):
            stage, update = site.step, site.definition
            if not isinstance(stage, Stage) or not update or not site.number:
                continue
            counts, free = [rounds(loop) for loop in definitions[update].loops], independent_loops(stage, update)
            tied = [loop for axis, loop in enumerate(update.loops) if axis not in free]
            if most_points(tied) < _MANY_ROUNDS or math.prod(counts[axis] for axis in free) >= _FEW_THREADS:
                continue
            if not why_not_atomic(stage, update, author.device):
                _privatize(author, site, stage, update, counts)
            elif not pipeline.strict and float_accumulation(stage, update) and len(tied) > 1:
                outer, extents = update.loops.index(tied[0]), typical.values(stage.extents or ())
                elements = counts[outer] * math.prod(extent.range.hi for extent in extents)
                if elements <= _MAX_FLOAT_PARTS and is_known_ahead(tied[0], site):
                    _factor(author, site, stage, outer)


def _privatize(author: Author, site: Site, stage: Stage, update: Definition, counts: list[int]) -> None:
    (kind, term), extents = accumulation(stage, update) or ("", update.value), stage.extents or ()
    elements = math.prod(extent.range.hi for extent in extents)
    points = min(max(elements * _POINTS_PER_ELEMENT, _POINTS_PER_BLOCK.start), _POINTS_PER_BLOCK.stop)
    loops = short_last(update.loops)
    counts = [counts[update.loops.index(loop)] for loop in loops]
    blocks, loops, (*places, term) = in_blocks(site, loops, counts, [*update.indices, term], points)
    condition, term = conditional(kind, term)
    reach = term.range.magnitude * most_points(loops)
    held = Range(-reach, reach) if kind == "sum" else stage.range
    element = next((each for each in (Element.i32, Element.u32) if held.within(FULL[each])), I64)
    if elements * element.dtype.itemsize > author.device.local_bytes or not _threaded(loops) or not extents:
        return
    idle = const(0 if kind == "sum" else held[kind == "min"])  # it must change nothing that the stage can hold
    shape = named([*blocks, *stage.axes], [*(maximum(block.args[1] + 1, 0) for block in blocks), *extents])
    private = author.stage(site, "private", shape, lambda *_: idle)
    private.range = FULL[I64]  # until it is read back
    old = load(private, (*blocks, *places))
    value = apply("select", condition, apply(COMBINERS[kind], old, term), old)
    private.definitions.append(Definition((*blocks, *loops), old.args, value))

    fresh = [index(block.data.label, *block.args) for block in blocks]
    axes = new_axes(stage.axis_names, extents)
    merged = apply(COMBINERS[kind], load(stage, axes), load(private, (*fresh, *axes)))
    stage.definitions[site.number] = Definition((*fresh, *axes), axes, merged)

    count, names = len(blocks), loop_names(stage, site.number)
    author.schedule(stage, site.number, private).atomic().gpu_blocks(*names[:count]).gpu_threads(*names[count:])
    author.schedule(private).compute_at(stage, names[count - 1]).gpu_threads(*loop_names(private)[count:])
    names, threaded = loop_names(private, 1)[count:], _threaded(loops)
    filling = author.schedule(private, 1).atomic().gpu_threads(*names[threaded.start : threaded.stop])
    for name, loop in zip(names[threaded.stop :], loops[threaded.stop :], strict=True):
        if can_unroll(loop):
            filling.unroll(name)


def _threaded(loops: list[Expr]) -> range:
    """The loops from the first to the last long one, short of any whose bounds depend on another's counter."""
    is_own = [not any(other in loop.free for other in loops if other is not loop) for loop in loops]
    count = [*is_own, False].index(False)
    return range(max((axis + 1 for axis in range(count) if not can_unroll(loops[axis])), default=0))


def _factor(author: Author, site: Site, stage: Stage, loop: int) -> None:
    """Leaves it to `rfactor`, which must come before the directives that a printed schedule has for its result."""
    directives = author.pipeline.directives
    earlier = [each for each in directives if each.name == "rfactor"]
    is_printed = not author.is_free(f"{stage.label}.{MAKES['rfactor']}") and not any(each.place for each in earlier)
    if author.is_free(stage) or is_printed:
        name = loop_names(stage, site.number)[loop]
        directives.insert(
            sum(not each.place for each in earlier), Directive(stage.label, site.number, "rfactor", (name,))
        )
