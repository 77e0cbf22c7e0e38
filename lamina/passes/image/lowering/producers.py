"""What is known, inside some open loops, of the stages that are computed further in: their boxes and their storage."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from lamina.analysis.bounds import Box, Fixed, Footprints
from lamina.analysis.expr import Expr
from lamina.analysis.schedule.levels import Level, Schedule
from lamina.analysis.schedule.loops import Kind
from lamina.analysis.stages import Definition, Stage
from lamina.analysis.typical import Typical
from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.image.lowering.buffers import Buffer, Layout
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.passes.image.lowering.positions import Position
from lamina.passes.image.lowering.storage import check_bounded, layout_of
from lamina.passes.image.lowering.windows import Slide, Window, slide


@dataclass
class Home:
    """Where the storage of inner stages is allocated, once: around a whole nest, or around one task."""

    depth: int
    fixed: Fixed
    is_task: bool
    buffers: list[Buffer] = field(default_factory=list[Buffer])


@contextmanager
def opened_home(code: LoopCode, is_task: bool) -> Generator[Home]:
    home = Home(code.innermost, code.fixed, is_task)
    yield home
    for buffer in home.buffers:
        code.free(buffer)


@dataclass(frozen=True)
class Producers:
    code: LoopCode
    schedule: Schedule
    typical: Typical
    whole: Mapping[Stage, Box]  # all that the call needs
    home: Home
    boxes: Mapping[Stage, Box]  # what is still to be computed inside the open loops
    kept: frozenset[Stage] = frozenset()  # those that have storage already, since a loop further out slides them
    runs_from: Mapping[Stage, Expr] = field(default_factory=dict[Stage, Expr])  # as in their windows

    def layout(self, stage: Stage, window: Window | None = None) -> Layout:
        check_bounded(self.schedule, stage, self.whole[stage], self.typical)
        return layout_of(self.schedule, stage, self.boxes[stage], self.whole[stage], self.home.fixed, window)

    def allocate(self, stage: Stage, window: Window | None = None) -> None:
        """Gives a stage storage for its box, unless it has some that is to be kept."""
        if stage in self.kept:
            return
        layout = self.layout(stage, window)
        with self.code.at_depth(self.home.depth):
            buffer = self.code.buffers[stage] = self.code.allocate(layout)
        ops.name_after(buffer.memref, stage.label)
        if self.schedule.placements[stage].memory == "heap":
            facts.put(ops.owner(buffer.memref), facts.HEAP, True)
        self.home.buffers.append(buffer)

    def before(self, level: Level, position: Position) -> tuple[Producers, Slide | None]:
        """Plans a loop that is about to open, and gives storage to the stages that begin to slide along it."""
        outlives = (self.schedule.outlives(stage, level) for stage in self.schedule.inside[level])
        if not position.leads(level.loop) or not any(outlives):
            return self, None
        outside, may_lead = self.narrowed(level, position.piece), level.nest.kind(level.loop) is Kind.serial
        sliding = slide(self.schedule, position, level, outside.boxes, self.code.fixed, may_lead)
        windows = sliding.windows if sliding else {}
        for stage, window in reversed(windows.items()):
            outside.allocate(stage, window)
        starts = {s: w.runs_from for s, w in windows.items() if w.runs_from and self.kept.isdisjoint([s, *s.reads])}
        return replace(outside, kept=self.kept.union(windows), runs_from={**self.runs_from, **starts}), sliding

    def narrowed(self, level: Level, piece: Definition, windows: Mapping[Stage, Window] = {}) -> Producers:
        """With the boxes that a piece of the host needs. None grows: its producers were computed for it as it was."""
        footprints, boxes, stages = Footprints(), dict(self.boxes), self.schedule.inside[level]
        footprints.add(piece.loads)
        for stage in reversed(stages):
            box, bounds = list(boxes[stage]), self.schedule.placements[stage].bounds
            if window := windows.get(stage):
                box[window.axis] = window.fresh
            else:
                for axis, need in footprints.along_pure_axes(stage, self.code.fixed).items():
                    box[axis] = box[axis] if axis in bounds else need.intersection(box[axis])
            boxes[stage] = tuple(box)
            if len(windows) < len(stages):
                footprints.add_stage(stage, boxes[stage])
        return replace(self, boxes=boxes)
