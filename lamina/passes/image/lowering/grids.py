"""Opens the loops in blocks and in threads, as the marked loops that `gpu-map-loops` makes a launch of."""

import dataclasses
import math
from collections.abc import Container, Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from lamina.analysis.algebra import all_of, apply, floordiv, maximum, minimum
from lamina.analysis.bounds import greatest
from lamina.analysis.expr import ONE, ZERO, Expr, assume, const, index
from lamina.analysis.ranges import FULL, Range, hull
from lamina.analysis.schedule.levels import Level
from lamina.analysis.schedule.local_memory import Tile, donors
from lamina.analysis.schedule.loops import Kind, Loop, Nest
from lamina.dialects import facts
from lamina.passes.image.lowering.buffers import Buffer
from lamina.passes.image.lowering.innermost import Innermost
from lamina.passes.image.lowering.nests import Nests
from lamina.passes.image.lowering.patches import Patch, no_greater, patch_of
from lamina.passes.image.lowering.positions import Position
from lamina.passes.image.lowering.producers import Producers, opened_home
from lamina.scalars import I64, Element
from lamina.target import WARP

_AXES = "xyz"
_MAX_TILE = 1 << 12


@dataclass
class _Kernel:
    nest: Nest
    work_group: list[int] = field(default_factory=lambda: [1, 1, 1])
    is_in_thread: bool = False


@dataclass
class GridNests(Nests):
    """A run of such loops is opened at once, so that nothing comes between them. Each then takes its value in turn."""

    _kernel: _Kernel | None = None

    def __post_init__(self) -> None:
        for nest in (nest for nests in self.schedule.nests.values() for nest in nests if nest.is_atomic):
            if nest.stage.stored_as.dtype.itemsize < Element.i32.dtype.itemsize:  # no device has narrower atomics
                nest.stage.range = hull([nest.stage.range, FULL[Element.i32]])

    def _write_nest(self, position: Position, occupied: Container[Loop], producers: Producers) -> None:
        nest = position.nest
        has_grid = any(map(nest.loops_of, (Kind.block, Kind.thread)))
        with ExitStack() as opened:
            if not self._kernel and nest.loops_of(Kind.thread) and not nest.loops_of(Kind.block):
                _, producers = opened.enter_context(self._blocks(nest, {}, producers))
            if (has_grid or nest.is_atomic) and (patch := patch_of(nest, position.piece, occupied)):
                self._write_loops(position, patch.outer, patch, producers)
            else:
                super()._write_nest(position, occupied, producers)

    def _write_row(self, position: Position, inner: Innermost, producers: Producers) -> None:
        if isinstance(inner, Patch):
            inner.write(self.code, position, self.typical, self.tasks.likely[position.nest.definition])
        else:
            super()._write_row(position, inner, producers)

    def _write_loop(self, position: Position, loops: Sequence[Loop], inner: Innermost, producers: Producers) -> None:
        """A loop whose bounds depend on one before it in the run, as a triangle's do, is left serial."""
        nest, kind = position.nest, position.nest.kind(loops[0])
        is_open = bool(self._kernel and (kind is Kind.block or self._kernel.is_in_thread))
        if self._kernel and kind is Kind.serial and self._is_single(position, loops[0]):
            self._write_settled(position, loops, {loops[0]: ZERO}, inner, producers)
            return
        if kind not in (Kind.block, Kind.thread) or is_open:
            super()._write_loop(position, loops, inner, producers)
            return
        lasts: dict[Loop, Expr] = {}
        for loop in takewhile(lambda loop: nest.kind(loop) is kind, loops):
            position = self._before(position, loop, producers)
            if lasts and not all(end.free <= self.code.fixed for axis in loop.axes for end in position.span(axis)):
                break
            lasts[loop] = position.last(loop)
        with (self._blocks if kind is Kind.block else self._threads)(nest, lasts, producers) as (values, producers):
            self._write_settled(position, loops, values, inner, producers)

    def _is_single(self, position: Position, loop: Loop) -> bool:
        """As is a tile's loop along an axis that the blocks share out whole."""
        return loop in position.nest.roots and greatest(position.last(loop)).range.hi <= 0

    def _write_settled(
        self,
        position: Position,
        loops: Sequence[Loop],
        values: Mapping[Loop, Expr],
        inner: Innermost,
        producers: Producers,
    ) -> None:
        """Goes on from loops that have their values already, as far as one that holds more than the next."""
        code, tests, level = self.code, list[Expr](), None
        with ExitStack() as opened:
            while loops and loops[0] in values and not (level and self.schedule.is_occupied(level)):
                (loop, *loops), outside = loops, position
                last, level = position.last(loop), Level(position.nest, loop)
                counter = index(loop.name, ZERO, minimum(last, values[loop].range.hi))
                opened.enter_context(code.counting(counter, code.value(values[loop])))
                position = position.at(loop, counter)
                tests += no_greater(values[loop], last), position.is_valid(outside)
                for settled in position.settled_by(loop):
                    opened.enter_context(code.settling(settled))

            def write() -> None:
                within = self._write_top(level, position, producers) if level else producers
                if loops and loops[0] in values:
                    self._write_settled(position, loops, values, inner, within)
                else:
                    self._write_loops(position, loops, inner, within)

            code.branch(all_of(tests), write)

    @contextmanager
    def _blocks(
        self, nest: Nest, lasts: Mapping[Loop, Expr], producers: Producers
    ) -> Generator[tuple[dict[Loop, Expr], Producers]]:
        """The last dimension of the grid takes all the loops that are left for it."""
        loops, outside = [*lasts], self.code.fixed
        cut = max(len(loops) - len(_AXES) + 1, 1)
        kernel = self._kernel = _Kernel(nest)
        marks = {facts.KERNEL: nest.title, facts.WORK_GROUP: kernel.work_group}
        shares, values = [loops[:cut], *([loop] for loop in loops[cut:])], dict[Loop, Expr]()
        with ExitStack() as opened:
            for share, axis in zip(shares, reversed(_AXES[: len(shares)]), strict=True):
                counts = {loop: lasts[loop] + 1 for loop in share}
                values |= opened.enter_context(self._marked(counts, "block", {**marks, facts.GPU: f"block.{axis}"}))
                marks = {}
            home = opened.enter_context(opened_home(self.code, is_task=True))
            home.fixed = outside  # every block has room for the largest tile
            yield values, dataclasses.replace(producers, home=home)
        self._kernel = None

    @contextmanager
    def _threads(
        self, nest: Nest, lasts: Mapping[Loop, Expr], producers: Producers
    ) -> Generator[tuple[dict[Loop, Expr], Producers]]:
        """The kernel's own tile is the shape of its work-group, if it can be. Other loops are numbered as one."""
        kernel, device, values = self._kernel, nest.device, dict[Loop, Expr]()
        assert kernel and device
        most = {loop: max(greatest(last + 1).range.hi, 1) for loop, last in lasts.items()}
        # Constant counts are worth some idle threads at the edges.
        counts = {loop: const(most[loop]) if most[loop] <= _MAX_TILE else lasts[loop] + 1 for loop in lasts}
        shape = [nest.most_rounds(loop) or math.inf for loop in lasts]
        with ExitStack() as opened:
            if nest is kernel.nest and len(shape) <= len(_AXES) and math.prod(shape) <= device.work_items:
                kernel.work_group[:] = [*map(int, reversed(shape)), 1, 1][:3]
                for loop, axis in zip(lasts, reversed(_AXES[: len(shape)]), strict=True):
                    marks = {facts.GPU: f"thread.{axis}", facts.ROUNDS: most[loop]}
                    values |= opened.enter_context(self._marked({loop: counts[loop]}, "thread", marks))
            else:
                marks = {facts.GPU: "threads", facts.ROUNDS: min(math.prod(most.values()), FULL[I64].hi)}
                values = opened.enter_context(self._marked(counts, "item", marks))
                wanted = min(-(-math.prod(most.values()) // WARP) * WARP, device.usual_work_items)
                kernel.work_group[0] = max(kernel.work_group[0], wanted // math.prod(kernel.work_group[1:]))
            kernel.is_in_thread = True
            home = opened.enter_context(opened_home(self.code, is_task=True))
            home.fixed = producers.home.fixed
            yield values, dataclasses.replace(producers, home=home)
            kernel.is_in_thread = False

    @contextmanager
    def _marked(self, counts: Mapping[Loop, Expr], noun: str, marks: Mapping[str, Any]) -> Generator[dict[Loop, Expr]]:
        """One loop for all the rounds of these. Gives the value of each."""
        code, loops = self.code, [*counts]
        total = counts[loops[0]] if len(loops) == 1 else math.prod((maximum(n, 0) for n in counts.values()), start=ONE)
        rest = counter = index(loops[0].name if len(loops) == 1 else noun, ZERO, total - 1)
        values: dict[Loop, Expr] = {}
        for loop in reversed(loops[1:]):
            width = maximum(counts[loop], 1)
            values[loop], rest = _digit(apply("mod", rest, width), width), floordiv(rest, width)
        values |= {loop: _digit(rest, counts[loop]) for loop in loops[:1]}
        with code.loop(counter, marks=marks):
            outer, code.grid_depth = code.grid_depth, code.innermost
            yield values
            code.grid_depth = outer

    def _write_stages(self, level: Level, producers: Producers) -> Producers:
        """Within a block, a tile that has been read for the last time passes its local memory on."""
        if self.schedule.scope(level) is not Kind.block:
            return super()._write_stages(level, producers)
        stages = self.schedule.computed_at(level)
        layouts = {stage: producers.layout(stage) for stage in stages if stage not in producers.kept}
        last_read = {array: place for place, stage in enumerate(stages) for array in self.schedule.read_by(stage)}
        for reader in (level.nest.stage, *(stage for stage in self.schedule.inside[level] if stage not in stages)):
            last_read |= dict.fromkeys(reader.reads, len(stages))
        sizes = {stage: each.size.data for stage, each in layouts.items() if each.size and each.size.is_constant}
        is_plain = len(sizes) == len(stages)
        reused = donors([Tile(stage, size, last_read[stage]) for stage, size in sizes.items()]) if is_plain else {}
        for stage in stages:
            if stage in reused:
                self.code.buffers[stage] = Buffer(self.code.buffers[reused[stage]].memref, layouts[stage])
            else:
                producers.allocate(stage)
            self._write_stage(stage, producers)
        return producers


def _digit(value: Expr, count: Expr) -> Expr:
    return assume(value, Range(0, max(count.range.hi - 1, 0)))
