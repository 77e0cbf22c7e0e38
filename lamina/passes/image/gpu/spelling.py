"""Writes a GPU's choices as the directives that a user would."""

from collections.abc import Sequence

from lamina.analysis.reductions import bounds_a_reduction
from lamina.analysis.schedule.loops import Nest
from lamina.analysis.stages import Stage
from lamina.dialects.labels import Names
from lamina.passes.image.directing import Directives
from lamina.passes.image.gpu.shapes import Shape, is_costly, word_lanes


def spell(nest: Nest, shape: Shape, written: Directives) -> str | None:
    """Gives the innermost loop over blocks."""
    names = [root.name for root in nest.roots]
    new = Names([*names, *nest.generators()]).new
    if shape.is_one_block or not shape.grid:
        if shape.grid:
            written.gpu_threads(names[shape.grid[0]])
        return None
    if shape.is_atomic:
        written.atomic()
    serial = [name for axis, name in enumerate(names) if axis not in (*shape.grid, *shape.short)]
    if shape.is_flat:
        written.fuse(serial.pop(), names[shape.grid[-1]], fused := new(f"{names[-2]}_{names[-1]}"))
        names[shape.grid[-1]] = fused
    blocks = [new(f"{names[axis]}_block") if axis in shape.threads else names[axis] for axis in shape.grid]
    threads = [names[axis] for axis in shape.grid if axis in shape.threads]
    for axis, block in zip(shape.grid, blocks, strict=True):
        if axis in shape.threads:
            written.split(names[axis], block, names[axis], shape.tile(axis))
    unrolled = [names[axis] for axis in shape.short]
    if shape.rows > 1:
        unrolled.insert(0, new(f"{threads[-2]}_row"))
        written.split(threads[-2], threads[-2], unrolled[0], shape.rows)
    written.reorder(*reversed([*blocks, *threads, *serial, *unrolled])).gpu_blocks(*blocks).gpu_threads(*threads)
    _spell_patch(written, threads[-1], shape.lanes, unrolled)
    return blocks[-1]


def innermost_block(nest: Nest, shape: Shape) -> str | None:
    """The name that `spell` will give it."""
    return spell(nest, shape, Directives(nest.stage, []))


def spell_tile(stage: Stage, short: Sequence[int], written: Directives) -> None:
    """For a stage that the threads of one block compute together."""
    names = [root.name for root in Nest.plain(stage, 0).roots]
    threads, unrolled = [name for axis, name in enumerate(names) if axis not in short], [names[axis] for axis in short]
    if [*threads, *unrolled] != names:
        written.reorder(*reversed([*threads, *unrolled]))
    if threads:
        first = stage.definitions[0]
        is_plain = not bounds_a_reduction(first.loops[names.index(threads[-1])], first.exprs) and not is_costly(first)
        _spell_patch(written.gpu_threads(*threads), threads[-1], word_lanes(stage) if is_plain else 1, unrolled)


def _spell_patch(written: Directives, column: str, lanes: int, unrolled: Sequence[str]) -> None:
    if lanes > 1:
        written.vectorize(column, lanes)
    for name in unrolled:
        written.unroll(name)
