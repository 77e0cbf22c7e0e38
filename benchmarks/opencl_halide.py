"""Hand schedules of the Halide programs for an OpenCL device.

A `Tile` gives a program the usual GPU schedule, with stencils fused through local memory. `in_strips` gives it its CPU
schedule, with a work-group for each parallel task, which is what suits a CPU device if Halide can compile it.
"""

from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest import mock

import halide as hl

import halide_peers
from halide_peers import GUARD, ROUND_UP, c, k, x, xi, y, yo, z
from harness import HalideProgram

block_x, block_y, lane = map(hl.Var, ("block_x", "block_y", "lane"))
strip, column = map(hl.RVar, ("strip", "column"))
SHIFT = hl.TailStrategy.ShiftInwards
_BINS_A_GROUP = 64


class Tile(NamedTuple):
    """The threads of a block, and the pixels of each thread."""

    width: int
    height: int
    lanes: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}x{self.lanes}"

    def root(self, stage: hl.Func) -> hl.Func:
        """A kernel of its own."""
        tail = ROUND_UP if stage.has_update_definition() else SHIFT if self.lanes > 1 else GUARD
        stage.compute_root().split(x, block_x, x, self.width * self.lanes, tail).split(
            y, block_y, y, self.height, GUARD
        )
        return self._threads(stage.reorder(x, y, block_x, block_y)).gpu_blocks(block_x, block_y)

    def shared(self, consumer: hl.Func, *stages: hl.Func) -> None:
        """In the local memory of the consumer's blocks."""
        for stage in stages:
            self._threads(stage.compute_at(consumer, block_x))

    def columns(self, update: hl.Stage, *inner: Any) -> hl.Stage:
        """A thread for each vector of columns, which runs the inner loops. The lanes must divide the width."""
        update.split(x, x, lane, self.lanes, ROUND_UP).split(x, block_x, x, self.width, GUARD)
        update.reorder(lane, *inner, x, block_x).gpu_threads(x).gpu_blocks(block_x)
        return update.vectorize(lane) if self.lanes > 1 else update

    def _threads(self, stage: hl.Func) -> hl.Func:
        if self.lanes > 1:
            stage.split(x, x, lane, self.lanes, ROUND_UP).vectorize(lane)
        return stage.gpu_threads(x, y)


def _line(stage: Any, axis: Any = k, threads: int = _BINS_A_GROUP) -> Any:
    return stage.gpu_tile(axis, block_x, axis, threads, GUARD)


def _single(*stages: hl.Func) -> None:
    for stage in stages:
        for step in (stage.compute_root(), *map(stage.update, range(stage.num_update_definitions()))):
            step.gpu_single_thread()


def _counted(tile: Tile, counts: hl.Func, r: hl.RDom, *channel: hl.Var) -> None:
    """A histogram for each strip of rows, to which its block's threads add atomically unless there is but one."""
    partial = counts.compute_root().update().split(r.y, strip, r.y, 8 * tile.height, GUARD).rfactor(strip, yo)
    _line(partial.compute_root().reorder(*channel, k, yo)).gpu_blocks(yo)
    if tile.lanes == 1:
        update = partial.update().atomic().split(r.x, r.x, column, tile.width * tile.height, GUARD)
        update.reorder(*channel, r.x, r.y, column, yo).gpu_blocks(yo).gpu_threads(column)
    else:
        update = partial.update().reorder(*channel, r.x, r.y, yo).gpu_blocks(yo)
    for axis in channel:
        update.unroll(axis)
    _line(counts)
    _line(counts.update())


def gray(tile: Tile, out: hl.Func) -> None:
    tile.root(out)


def gamma(tile: Tile, out: hl.Func, curve: hl.Func) -> None:
    _line(curve.compute_root())
    tile.root(out)


def blur(tile: Tile, out: hl.Func, across: hl.Func) -> None:
    tile.shared(tile.root(out), across)


box = blur


def histogram(tile: Tile, out: hl.Func, counts: hl.Func, r: hl.RDom) -> None:
    _counted(tile, counts, r, c)
    _line(out)


def equalize(tile: Tile, out: hl.Func, counts: hl.Func, r: hl.RDom, below: hl.Func, curve: hl.Func) -> None:
    _counted(tile, counts, r)
    _single(below)
    gamma(tile, out, curve)


def waves(tile: Tile, out: hl.Func, wave: hl.Func) -> None:
    tile.shared(tile.root(out), wave)


def unsharp(tile: Tile, out: hl.Func, luma: hl.Func, down: hl.Func, gain: hl.Func) -> None:
    tile.root(luma)
    tile.root(down)  # whose clamped columns would make a block's share a whole row
    tile.root(out).unroll(c)
    gain.compute_at(out, x).vectorize(x) if tile.lanes > 1 else gain.compute_at(out, x)


def harris(tile: Tile, out: hl.Func, gx: hl.Func, gy: hl.Func) -> None:
    tile.shared(tile.root(out), gx, gy)


def edges(
    tile: Tile, out: hl.Func, down: hl.Func, blurred: hl.Func, peak: hl.Func, r: hl.RDom, rising: hl.Func
) -> None:
    tile.shared(tile.root(blurred), down)
    tile.root(rising)
    tile.root(out)
    rows = peak.update().split(r.y, strip, r.y, 4 * tile.height, GUARD).rfactor([(r.x, x), (strip, y)])
    tile.root(rows)
    tile.columns(rows.update(), r.y).gpu_blocks(y)
    columns = peak.update().rfactor(r.x, x)
    _line(columns.compute_root(), x)
    _line(columns.update(), x)
    _single(peak)


def camera(tile: Tile, out: hl.Func, clean: hl.Func, level: hl.Func, curve: hl.Func) -> None:
    _line(curve.compute_root())
    tile.shared(tile.root(out).unroll(c), clean)


def stencil_chain(tile: Tile, out: hl.Func, heat: list[hl.Func]) -> None:
    """Two steps to a kernel."""
    for first, second in zip(heat[1::2], [*heat[2::2], out], strict=True):
        tile.shared(tile.root(second), first)


def iir_blur(tile: Tile, out: hl.Func, columns: hl.Func, turned: hl.Func, rows: hl.Func) -> None:
    for scan in (columns, rows):
        scan.compute_root()
        for update in map(scan.update, range(3)):
            tile.columns(update)
    for transposed in (turned, out):
        tile._replace(width=16 // tile.lanes, height=16).root(transposed)


def bilateral_grid(tile: Tile, out: hl.Func, grid: hl.Func, r: hl.RDom, bz: hl.Func, bx: hl.Func, by: hl.Func) -> None:
    cells = tile._replace(lanes=1)
    cells.root(bz).vectorize(z, 2)
    grid.compute_at(bz, block_x).gpu_threads(x, y).update().unroll(r.x).gpu_threads(x, y)
    for stage in (bx, by):
        cells.root(stage).vectorize(z, 8 if tile.lanes > 1 else 2, ROUND_UP)
    tile.root(out)


def local_laplacian(tile: Tile, out: hl.Func, remap: hl.Func, pyramid: list[tuple[hl.Func, ...]]) -> None:
    _line(remap.compute_root(), z)
    for copies, *planes in pyramid:
        tile._replace(lanes=1).root(copies).bound(k, 0, 8).vectorize(k, 8 if tile.lanes > 1 else 4)
        for plane in planes:
            tile.root(plane)
    tile.root(out)


def kmeans(tile: Tile, out: hl.Func, rounds: list[tuple[hl.Func, ...]], r: hl.RDom, rows: hl.RDom) -> None:
    """A thread sums a column of a band of rows, and then of all the bands."""
    for labels, columns, sums, centers in rounds:
        tile.root(columns.reorder(k, x, y)).bound(k, 0, 8).unroll(k)
        tile.columns(columns.update(), k, rows).unroll(k).gpu_blocks(y)
        labels.compute_at(columns, rows)
        totals = sums.update().rfactor(r.x, xi).compute_root().reorder_storage(xi, k)
        for step in (totals.reorder(xi, k), totals.update().reorder(r.y, xi, k)):
            _line(step, xi).gpu_blocks(k)
        if tile.lanes > 1:
            labels.vectorize(x, tile.lanes, ROUND_UP)
        _line(centers.compute_root(), threads=8)
        sums.compute_at(centers, k)
    tile.root(out)


def mutual_information(
    tile: Tile, out: hl.Func, counts: hl.Func, r: hl.RDom, margins: tuple[hl.Func, ...], sums: tuple[hl.Func, ...]
) -> None:
    _counted(tile, counts, r)
    for margin in margins:
        _line(margin.compute_root())
    _single(*sums, out)


def in_strips(program: HalideProgram, vectorizes: bool, local_bytes: int) -> None:
    """The stages that its CPU schedule leaves on one thread stay on the host. The driver may vectorize scalar loops."""
    with ExitStack() as patches:
        tile = (128, 64) if local_bytes >= 1 << 20 else (64, 48)  # a larger one would not fit PoCL's local memory
        patches.enter_context(mock.patch.multiple(halide_peers, BYTES=16, SHORTS=16, FLOATS=16, CHAIN_TILE=tile))
        for kind in (hl.Func, hl.Stage):
            patches.enter_context(mock.patch.object(kind, "parallel", kind.gpu_blocks))
            if not vectorizes:
                patches.enter_context(mock.patch.object(kind, "vectorize", lambda stage, *_: stage))
        program.schedule()


def apply(schedule: Tile | str, name: str, program: HalideProgram, local_bytes: int) -> None:
    if isinstance(schedule, Tile):
        globals()[name](schedule, program.output, **program.stages)
    else:
        in_strips(program, schedule == "strips", local_bytes)
