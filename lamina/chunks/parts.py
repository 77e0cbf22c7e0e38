"""Makes a Dask array of one stage: chooses its chunks, and gives each a task that reads only what it needs."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp

from lamina.analysis.expr import Array, Expr
from lamina.analysis.ranges import Range
from lamina.analysis.stages import Check, Grid, Input, Pipeline, Stage
from lamina.chunks import tasks
from lamina.chunks.reach import Box, Reach
from lamina.chunks.windows import Window, Windows, stage_within, windowed, windows_of
from lamina.chunks.writing import part_text
from lamina.dialects import labels
from lamina.errors import Error, diagnostic
from lamina.signature import Parameter

_LENGTH = 2048  # of a chunk, along an axis that follows no input
_MOST_CHUNKS = 16  # that a region may be as large as, if it is also larger than Dask's `array.chunk-size`


class Call(NamedTuple):
    """What all the parts of one call share. `sources` grows as parts are made."""

    module: ModuleOp
    pipeline: Pipeline
    scalars: Mapping[Expr, Parameter]
    numbers: Mapping[Expr, float]
    reach: Reach
    sources: dict[Array, tasks.Source]
    is_long: Callable[[Expr], bool]
    code: Callable[[str], tasks.Code]


def refusal(label: str, reason: str) -> Error:
    cause = f"the program cannot be split into chunks: `{labels.original(label)}` {reason}"
    return Error(diagnostic(cause, help="call it on NumPy arrays, or on a Dask array's blocks with `map_blocks`"))


class Part:
    """Computes `stage`, with the earlier steps that it needs. The result has a leading axis for each of `loops`."""

    def __init__(self, call: Call, earlier: Sequence[Stage | Check], stage: Stage, loops: Sequence[Window]) -> None:
        self.call, self.loops, self.axes = call, loops, windows_of(stage, call.is_long)
        self.shape = [call.reach.number(extent) for extent in stage.extents or ()]
        self.stage = stage_within(stage, self.axes)
        self.stage.exported = True
        needed = Pipeline([], None, [*earlier, self.stage]).needed
        self.steps = [*(step for step in earlier if isinstance(step, Check) or step in needed), self.stage]
        self.inputs = [cast(Input, array) for array in call.sources if array in needed]
        stages = [step for step in self.steps[:-1] if isinstance(step, Stage)]
        self.windows: dict[Array, Windows] = {
            **{a: windows_of(a, call.is_long) if call.sources[a].array.npartitions > 1 else {} for a in self.inputs},
            **{each: {} if each.is_whole else windows_of(each, call.is_long) for each in stages},
        }
        self.cuts = [*loops, *self.axes.values()]

    def array(self) -> Any:
        call, spec, count = self.call, tasks.module("dask.task_spec"), len(self.loops)
        local = windowed(self.steps, self.windows)
        steps, inputs = ([local[each] for each in group] for group in (self.steps, self.inputs))
        windows = [*self.cuts, *(window for own in self.windows.values() for window in own.values())]
        code = call.code(
            part_text(call.module, call.pipeline, cast(Any, steps), cast(Any, inputs), call.scalars, windows)
        )
        scalars, sizes = [call.numbers[s] for s in call.scalars], [call.numbers[s] for s in call.pipeline.sizes]
        lengths = [self._lengths(cut) for cut in self.cuts]
        along = dict(zip(self.axes, lengths[count:], strict=True))
        chunks = [*lengths[:count], *(along.get(axis, (extent,)) for axis, extent in enumerate(self.shape))]
        arrays = [call.sources[each].array for each in self.inputs]
        token = tasks.module("dask.base").tokenize(code[1:], scalars, sizes, chunks, [each.name for each in arrays])
        name = f"{labels.original(self.stage.label)}-{token}"
        layer = {(code_key := f"code-{token}"): spec.DataNode(code_key, code)}
        starts = [[0, *itertools.accumulate(each)] for each in chunks]
        cut_axes = [*range(count), *(count + axis for axis in self.axes)]
        for block in itertools.product(*(range(len(each)) for each in chunks)):
            spans = [(starts[axis][block[axis]], chunks[axis][block[axis]]) for axis in cut_axes]
            shape = [chunks[axis][block[axis]] for axis in range(count, len(chunks))]
            regions = self._regions(spans)
            self._check(regions, math.prod(shape))
            spans += [(r[a].start, r[a].stop - r[a].start) for each, r in regions.items() for a in self.windows[each]]
            numbers = [*sizes, *itertools.chain(*spans), *shape]
            reads = (call.sources[each].task(regions[each]) for each in self.inputs)
            key: Any = (name, *block)
            layer[key] = spec.Task(key, tasks.run, spec.TaskRef(code_key), scalars, numbers, count, *reads)
        graph = tasks.module("dask.highlevelgraph").HighLevelGraph.from_collections(name, layer, arrays)
        for each in arrays:  # a task may refer to the store behind an array
            graph.dependencies[name] |= {key for key in each.dask.layers if key == f"original-{each.name}"}
        chunks[:count] = [(1,) * len(each) for each in chunks[:count]]
        return tasks.module("dask.array").Array(graph, name, tuple(chunks), dtype=self.stage.element.dtype)

    def _boxes(self, spans: Sequence[tuple[int, int]]) -> dict[Array, Box]:
        given = {
            e: Range(n, n)
            for cut, span in zip(self.cuts, spans, strict=True)
            for e, n in zip(cut[:2], span, strict=True)
        }
        return self.call.reach.boxes(self.steps, given, self.windows)

    def _regions(self, spans: Sequence[tuple[int, int]]) -> dict[Array, tasks.Region]:
        boxes, regions = self._boxes(spans), dict[Array, tasks.Region]()
        for array, own in self.windows.items():
            extents = [self.call.reach.number(extent) for extent in cast(Grid, array).extents or ()]
            box = boxes.get(array) or [Range(0, 0)] * len(extents)
            regions[array] = tuple(_clipped(box[a], n) if a in own else slice(0, n) for a, n in enumerate(extents))
        return regions

    def _lengths(self, cut: Window) -> tuple[int, ...]:
        """The chunks of the input axis that it moves along, or the finest of several; scaled, if it is shorter."""
        extent, middles = (
            self.call.reach.number(cut.extent),
            [(self.call.reach.number(c.extent) // 2, 1) for c in self.cuts],
        )
        point = self._regions(middles)
        line = self._regions(
            [(0, extent) if c is cut else middle for c, middle in zip(self.cuts, middles, strict=True)]
        )
        moved, alike = list[tuple[int, ...]](), list[tuple[int, ...]]()
        for each in self.inputs:
            for chunks, near, far in zip(self.call.sources[each].array.chunks, point[each], line[each], strict=True):
                if sum(chunks) == extent:
                    (alike if near == far else moved).append(chunks)
                elif near != far:
                    moved.append(_even(extent, min(max(chunks), -(-max(chunks) * extent // (far.stop - far.start)))))
        return max(moved or alike or [_even(extent, _LENGTH)], key=len)

    def _check(self, regions: Mapping[Array, tasks.Region], points: int) -> None:
        """Refuses a task that would hold a large share of an image."""
        limit = tasks.module("dask.utils").parse_bytes(tasks.module("dask.config").get("array.chunk-size"))
        volumes = {array: math.prod(span.stop - span.start for span in region) for array, region in regions.items()}
        for each in self.inputs:
            array, volume = self.call.sources[each].array, volumes[each]
            if len(self.stage.definitions) > 1 and not self.cuts and array.npartitions > 1 and volume == array.size:
                raise refusal(self.stage.label, f"has updates that must run in order, across all of `{each.label}`")
            if volume * array.itemsize > limit and volume > _MOST_CHUNKS * math.prod(array.chunksize):
                stages = [step for step in self.steps if isinstance(step, Stage) and each in step.reads]
                shape = " x ".join(str(span.stop - span.start) for span in regions[each])
                raise refusal(stages[-1].label, f"needs {shape} elements of `{each.label}` for one chunk")
        largest = max((math.prod(source.array.chunksize) for source in self.call.sources.values()), default=0)
        if points * self.stage.element.dtype.itemsize > limit and points > _MOST_CHUNKS * largest:
            raise refusal(self.stage.label, f"must be computed {points} elements at a time")


def _clipped(span: Range, extent: int) -> slice:
    start = min(max(span.lo, 0), max(extent - 1, 0))
    return slice(start, min(max(span.hi, start) + 1, extent))


def _even(extent: int, length: int) -> tuple[int, ...]:
    return tuple(min(length, extent - start) for start in range(0, extent, max(length, 1))) or (0,)
