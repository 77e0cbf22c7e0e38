"""Splits scatters onto a coarser grid into that grid's cells, which are independent."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lamina.analysis.algebra import ceildiv, floordiv, maximum, minimum, replace
from lamina.analysis.bounds import is_modest
from lamina.analysis.cost import LONG_LOOP, rounds
from lamina.analysis.expr import ZERO, Expr, const, index, terms_of
from lamina.analysis.stages import Definition, Pipeline, Stage
from lamina.analysis.typical import typical_definitions
from lamina.analysis.updates import independent_loops, is_rectangular
from lamina.passes.image.outlining import sites
from lamina.passes.image.rewriting import PipelinePass

_WORTH_SPLITTING = 1 << 15  # rounds
_MAX_SIZE = 1 << 16


class SplitCellsPass(PipelinePass):
    """f[y // n, ...] += t for y -> f[cell, ...] += t for cell, for y in that cell.

    Threads can then share out the cells, and each element still gets its updates in the same order. In the innermost
    loop, successive updates go to different cells, so that none waits for the last. On a GPU each cell has a thread.
    """

    name = "image-split-cells"

    def rewrite(self, pipeline: Pipeline) -> None:
        typical = typical_definitions(pipeline)
        for site in sites(pipeline):
            stage, update = site.step, site.definition
            if not isinstance(stage, Stage) or not update or not site.number:
                continue
            counts = [rounds(loop) for loop in typical[update].loops]
            long = [i for i, count in enumerate(counts) if count > LONG_LOOP]
            if not long or math.prod(counts) < _WORTH_SPLITTING or set(long) & set(independent_loops(stage, update)):
                continue
            is_for_gpu = pipeline.target and pipeline.target.gpu
            stage.definitions[site.number] = (_all_outermost if is_for_gpu else _by_rows)(stage, update, long)


def _by_rows(stage: Stage, update: Definition, long: Sequence[int]) -> Definition:
    if long[1:] and (columns := _cells(stage, update, long[-1])):
        update = _interleaved(update, long[-1], columns)
    return _outermost(update, long[0], rows) if (rows := _cells(stage, update, long[0])) else update


def _all_outermost(stage: Stage, update: Definition, long: Sequence[int]) -> Definition:
    depth = len(update.loops)
    for loop in reversed(long):
        if cells := _cells(stage, update, moved := loop + len(update.loops) - depth):
            update = _outermost(update, moved, cells)
    return update


class _Cells(NamedTuple):
    """An index that is `(counter + shift) // size`."""

    quotient: Expr
    shift: int
    size: int


def _cells(stage: Stage, update: Definition, loop: int) -> _Cells | None:
    """An index of the store that divides the loop's counter, and that each read of the stage has too."""
    counter, reads = update.loops[loop], [read for read in update.loads if read.data is stage]
    is_plain = is_modest(counter) and not counter.arrays and is_rectangular(update, loop)
    if not is_plain or any(stage in other.arrays for other in update.loops):
        return None
    for axis, i in enumerate(update.indices):
        whole = terms_of(i)[1]
        if (quotient := i - whole).op == "floordiv" and all(read.args[axis] is i for read in reads):
            shift, size = quotient.args[0] - counter, quotient.args[1]
            if shift.is_constant and size.is_constant and 1 < size.data <= _MAX_SIZE:
                return _Cells(i, shift.data + whole * size.data, size.data)
    return None


def _outermost(update: Definition, loop: int, cells: _Cells) -> Definition:
    """With a loop over the cells around all the others."""
    counter = update.loops[loop]
    (lo, hi), label = counter.args, counter.data.label
    cell = index(f"{label}_cell", *(floordiv(end + cells.shift, cells.size) for end in (lo, hi)))
    start = cell * cells.size - cells.shift
    update = update.with_exprs(replace(update.exprs, {cells.quotient: cell}))
    within = update.over(loop, maximum(start, lo), minimum(start + cells.size - 1, hi))
    return Definition((cell, *within.loops), within.indices, within.value)


def _interleaved(update: Definition, loop: int, cells: _Cells) -> Definition:
    """With the loop in two: over the places within a cell, and inside that over the cells."""
    counter = update.loops[loop]
    (lo, hi), label = counter.args, counter.data.label
    phase = index(f"{label}_phase", ZERO, const(cells.size - 1))
    offset = phase - cells.shift
    cell = index(f"{label}_cell", ceildiv(lo - offset, cells.size), floordiv(hi - offset, cells.size))
    *indices, value = replace(
        [*update.indices, update.value], {cells.quotient: cell, counter: cell * cells.size + offset}
    )
    return Definition((*update.loops[:loop], phase, cell, *update.loops[loop + 1 :]), tuple(indices), value)
