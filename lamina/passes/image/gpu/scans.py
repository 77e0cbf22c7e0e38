"""Reshapes scans, whose points wait for each other, so that a GPU has threads to run and reads neighbours together."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile

from lamina.analysis.algebra import (
    all_of,
    apply,
    ceildiv,
    clamp,
    floordiv,
    maximum,
    most_points,
    replace,
    rewrite,
    select,
)
from lamina.analysis.cost import LONG_LOOP, rounds
from lamina.analysis.expr import ONE, ZERO, Expr, const, index, load
from lamina.analysis.ranges import FULL
from lamina.analysis.reductions import COMBINERS, neutral
from lamina.analysis.scans import Scan, scan_of
from lamina.analysis.stages import Definition, Stage, last, new_axes, reclamped, safe_load
from lamina.analysis.typical import typical_definitions
from lamina.analysis.updates import accumulation
from lamina.passes.image.gpu.algorithms import RADIX, Author, GpuRewrite, combined, is_known_ahead, named
from lamina.passes.image.outlining import Site, sites
from lamina.target import WARP

_MANY_ROWS = 2 * WARP  # with fewer, a thread for each row leaves the device idle
_SHORT_SCAN = 64
_LEVELS = 2  # of blocks: one thread scans the totals of the last


class ReshapeScansPass(GpuRewrite):
    """Computes an integer prefix sum, minimum or maximum of few rows in parallel, and scans many rows transposed.

    In the first, each block scans its piece in local memory in a few steps, and the totals of the blocks before it are
    then added. In the second, neighbouring threads take neighbouring elements, as they do in a scan down the columns.
    """

    name = "image-reshape-scans"

    def write(self, author: Author) -> None:
        typical = typical_definitions(author.pipeline)
        for site in (site for site in sites(author.pipeline) if not site.number):
            if isinstance(stage := site.step, Stage):
                counts = [[rounds(loop) for loop in typical[each].loops] for each in stage.definitions[1:]]
                _reshape(author, site, stage, counts)


def _reshape(author: Author, site: Site, stage: Stage, counts: Sequence[Sequence[int]]) -> None:
    """`counts` has the typical rounds of each update's loops. Each change takes the earlier definitions away."""
    for update, likely in list(zip(stage.definitions[1:], counts, strict=True)):
        scan = scan_of(stage, update) if update in stage.definitions else None
        if not scan or most_points([update.loops[scan.loop]]) <= _SHORT_SCAN:
            continue
        number, lengths = stage.definitions.index(update), dict(zip(update.loops, likely, strict=True))
        long = [axis for axis, i in enumerate(update.indices) if axis != scan.axis and lengths.get(i, 0) > LONG_LOOP]
        if math.prod(likely) < _MANY_ROWS * likely[scan.loop]:
            _in_parallel(author, site, stage, number, scan, _LEVELS)
        elif long and long[-1] < scan.axis:
            _turned(author, site, stage, number, scan.axis, long[-1])


def _moved(update: Definition, old: Stage, new: Stage, order: Sequence[int]) -> Definition:
    """The same update of another stage, which has the axes in that order."""

    def rule(expr: Expr) -> Expr:
        return load(new, [expr.args[axis] for axis in order]) if expr.op == "load" and expr.data is old else expr

    moved = update.with_exprs(rewrite(update.exprs, rule))
    return Definition(moved.loops, tuple(moved.indices[axis] for axis in order), moved.value)


def _earlier(author: Author, stage: Stage, number: int) -> Stage:
    """The stage as it is before one of its updates."""
    first, *updates = stage.definitions[:number]
    earlier = dataclasses.replace(stage, label=author.label(stage.label, "unscanned"), exported=False)
    earlier.definitions = [first, *(_moved(each, stage, earlier, range(len(stage.axes))) for each in updates)]
    return earlier


def _restart(stage: Stage, after: int, value: Callable[..., Expr]) -> None:
    """Puts a first definition in the place of all up to that one."""
    axes = new_axes(stage.axis_names, stage.extents)
    stage.definitions[: after + 1] = [Definition(axes, axes, value(*axes))]


def _turned(author: Author, site: Site, stage: Stage, number: int, along: int, across: int) -> None:
    order = [{along: across, across: along}.get(axis, axis) for axis in range(len(stage.axes))]
    scans = list(takewhile(lambda each: (s := scan_of(stage, each)) and s.axis == along, stage.definitions[number:]))
    site.insert(earlier := _earlier(author, stage, number))
    extents = named([stage.axes[axis] for axis in order], [(stage.extents or ())[axis] for axis in order])
    turned = author.stage(site, "turned", extents, lambda *axes: load(earlier, [axes[axis] for axis in order]))
    turned.element, turned.range = stage.element, stage.range
    turned.definitions += (_moved(each, stage, turned, order) for each in scans)
    _restart(stage, number + len(scans) - 1, lambda *axes: load(turned, [axes[axis] for axis in order]))


def _in_parallel(author: Author, site: Site, stage: Stage, number: int, scan: Scan, levels: int) -> None:
    update, earlier = stage.definitions[number], _earlier(author, stage, number)
    counter, place, own = update.loops[scan.loop], update.indices[scan.axis], load(stage, update.indices)
    behind = tuple(replace(update.indices, {counter: counter - 1}))
    (value,) = replace([update.value], {own: load(earlier, own.args)})
    found = accumulation(stage, Definition(update.loops, behind, value))
    if not found or not all(is_known_ahead(loop, site) for loop in update.loops):
        return
    site.insert(earlier)
    (kind, term), (lo, hi), threads = found, counter.args, author.device.usual_work_items
    rows = [axis for axis in range(len(stage.axes)) if axis != scan.axis]
    extents, final = stage.extents or (), maximum(hi - lo, 0)
    counters = [*(stage.axes[axis] for axis in rows), *new_axes(["block", "thread"], None)]
    shape = named(counters, [*(extents[axis] for axis in rows), ceildiv(final + 1, threads), const(threads)])

    def at(row: Sequence[Expr], round: Expr) -> dict[Expr, Expr]:
        return {update.indices[axis]: i for axis, i in zip(rows, row, strict=True)} | {counter: lo + round}

    def widened(level: Stage, reach: int, *axes: Expr) -> Expr:
        *block, thread = axes
        gaps = range(0, min(RADIX * reach, threads), reach)
        parts = [load(level, (*block, maximum(thread - gap, 0))) for gap in gaps]
        return combined(
            kind, (select(apply("le", gap, thread), p, neutral(kind, p)) for gap, p in zip(gaps, parts, strict=True))
        )

    def terms(*axes: Expr) -> Expr:
        return reclamped(replace([term], at(axes[:-2], axes[-2] * threads + axes[-1]))[0])

    steps, reach = [author.stage(site, "terms", shape, terms)], 1
    while reach < threads:
        steps.append(author.stage(site, "prefix", shape, partial(widened, steps[-1], reach)))
        reach *= RADIX
    author.in_one_block(steps[-1], steps[:-1], has_threads=True)
    totals = _totals(author, site, steps[-1], kind, levels) if most_points([counter]) > threads else None

    def scanned(*axes: Expr) -> Expr:
        row, round = [axes[axis] for axis in rows], scan.step * (axes[scan.axis] - place + scan.step * counter) - lo
        is_inside = all_of(
            apply("le", *pair) for loop, i in at(row, round).items() for pair in ((loop.args[0], i), (i, loop.args[1]))
        )
        block, thread = floordiv(clamp(round, 0, final), threads), apply("mod", clamp(round, 0, final), threads)
        start = safe_load(earlier, replace(behind, at(row, ZERO)))
        parts = [start, safe_load(steps[-1], (*row, block, thread))]
        if totals:
            before = safe_load(totals, (*row, block - 1))
            parts.append(select(apply("lt", 0, block), before, neutral(kind, before)))
        return select(is_inside, combined(kind, parts), load(earlier, axes))

    _restart(stage, number, scanned)


def _totals(author: Author, site: Site, pieces: Stage, kind: str, levels: int) -> Stage:
    """Of each block and all those before it."""
    *extents, threads = pieces.extents or [ONE]
    totals = author.stage(site, "totals", named(pieces.axes[:-1], extents), lambda *a: load(pieces, (*a, threads - 1)))
    totals.range = FULL[totals.element]
    *rows, block = new_axes(totals.axis_names, extents)
    loops = (*rows, block := index(block.data.label, ONE, last(extents[-1])))
    value = apply(COMBINERS[kind], load(totals, (*rows, block - 1)), load(totals, loops))
    totals.definitions.append(Definition(loops, loops, value))
    if levels > 1 and most_points([block]) > _SHORT_SCAN and (scan := scan_of(totals, totals.definitions[1])):
        _in_parallel(author, Site(totals, site.steps, site.rounds), totals, 1, scan, levels - 1)
    return totals
