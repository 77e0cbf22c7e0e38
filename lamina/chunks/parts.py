"""Makes a Dask array of one stage: chooses its chunks, and gives each a task that reads only what it needs."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp

from lamina.analysis.expr import Array, Expr
from lamina.analysis.ranges import Range
from lamina.analysis.stages import Check, Grid, Input, Pipeline, Stage
from lamina.chunks import tasks
from lamina.chunks.layers import Blocks, Layer, Source, even_chunks, shape_of
from lamina.chunks.reach import Reach
from lamina.chunks.stores import Region, Unsplittable, module
from lamina.chunks.windows import Window, Windows, stage_within, windowed, windows_of, wrapped_axes
from lamina.chunks.writing import part_text
from lamina.dialects import labels
from lamina.errors import Error
from lamina.scalars import MAX_EXTENT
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
    sources: dict[Array, Source]
    is_long: Callable[[Expr], bool]
    code: Callable[[str], tasks.Code]


def refusal(label: str, reason: str) -> Error:
    name = labels.original(label.removesuffix(".twin"))
    return Unsplittable(f"the program cannot be split into chunks: `{name}` {reason}")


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
        wrapped = wrapped_axes(read for step in self.steps for read in call.reach.reads_of(step))
        self.windows: dict[Array, Windows] = {
            **{
                each: windows_of(each, call.is_long, wrapped[each]) if call.sources[each].array.npartitions > 1 else {}
                for each in self.inputs
            },
            **{each: {} if each.is_whole else windows_of(each, call.is_long) for each in stages},
        }
        self.cuts = [*loops, *self.axes.values()]

    def array(self) -> Any:
        call, count, code = self.call, len(self.loops), self._code()
        scalars, sizes = [call.numbers[s] for s in call.scalars], [call.numbers[s] for s in call.pipeline.sizes]
        lengths = [self._lengths(cut) for cut in self.cuts]
        along = dict(zip(self.axes, lengths[count:], strict=True))
        chunks = [*lengths[:count], *(along.get(axis, (extent,)) for axis, extent in enumerate(self.shape))]
        names = [call.sources[each].array.name for each in self.inputs]
        layer = Layer(labels.original(self.stage.label), (code[1:], scalars, sizes, chunks, names))
        for block in (blocks := Blocks(chunks)):
            own = blocks.region(block)
            spans, shape = [*own[:count], *(own[count + axis] for axis in self.axes)], shape_of(own[count:])
            regions = self._regions(spans)
            self._check(regions, math.prod(shape))
            spans += [region[axis] for each, region in regions.items() for axis in self.windows[each]]
            places = (n for window, span in zip(self._all_windows, spans, strict=True) for n in window.numbers(span))
            reads = (layer.region(call.sources[each], regions[each]) for each in self.inputs)
            layer.add(block, tasks.run, layer.constant(code), scalars, [*sizes, *places, *shape], count, *reads)
        chunks[:count] = [(1,) * len(each) for each in chunks[:count]]
        return layer.array(chunks, self.stage.element.dtype)

    @property
    def _all_windows(self) -> list[Window]:
        return [*self.cuts, *(window for own in self.windows.values() for window in own.values())]

    def _code(self) -> tasks.Code:
        call, local = self.call, windowed(self.steps, self.windows)
        steps, inputs = (cast(Any, [local[each] for each in group]) for group in (self.steps, self.inputs))
        return call.code(part_text(call.module, call.pipeline, steps, inputs, call.scalars, self._all_windows))

    def _regions(self, spans: Sequence[slice]) -> dict[Array, Region]:
        """What is needed of each array, where the cuts lie on these spans."""
        given = {
            size: Range(n, n)
            for cut, span in zip(self.cuts, spans, strict=True)
            for size, n in zip(cut.sizes, cut.numbers(span), strict=True)
        }
        boxes, regions = self.call.reach.boxes(self.steps, given, self.windows), dict[Array, Region]()
        for array, own in self.windows.items():
            extents = [self.call.reach.number(extent) for extent in cast(Grid, array).extents or ()]
            box = boxes.get(array) or [Range(0, 0)] * len(extents)
            regions[array] = tuple(_span(box[axis], n, own.get(axis)) for axis, n in enumerate(extents))
        return regions

    def _lengths(self, cut: Window) -> tuple[int, ...]:
        """The chunks of the input axis that it moves along, or the finest of several; scaled, if it is shorter."""
        extent = self.call.reach.number(cut.extent)
        middles = {each: slice(n := self.call.reach.number(each.extent) // 2, n + 1) for each in self.cuts}
        point, line = (self._regions([*spans.values()]) for spans in (middles, middles | {cut: slice(0, extent)}))
        moved, alike = list[tuple[int, ...]](), list[tuple[int, ...]]()
        for each in self.inputs:
            for chunks, near, far in zip(self.call.sources[each].array.chunks, point[each], line[each], strict=True):
                if sum(chunks) == extent:
                    (alike if near == far else moved).append(chunks)
                elif near != far:
                    scaled = -(-max(chunks) * extent // (far.stop - far.start))
                    moved.append(even_chunks(extent, min(max(chunks), scaled)))
        return max(moved or alike or [even_chunks(extent, _LENGTH)], key=len)

    def _check(self, regions: Mapping[Array, Region], points: int) -> None:
        """Refuses a task that would hold a large share of an image."""
        limit = module("dask.utils").parse_bytes(module("dask.config").get("array.chunk-size"))
        volumes = {array: math.prod(shape_of(region)) for array, region in regions.items()}
        for each in self.inputs:
            array, volume = self.call.sources[each].array, volumes[each]
            if len(self.stage.definitions) > 1 and not self.cuts and array.npartitions > 1 and volume == array.size:
                raise refusal(self.stage.label, f"has updates that must run in order, across all of `{each.label}`")
            if volume * array.itemsize > limit and volume > _MOST_CHUNKS * math.prod(array.chunksize):
                stages = [step for step in self.steps if isinstance(step, Stage) and each in step.reads]
                shape = " x ".join(map(str, shape_of(regions[each])))
                raise refusal(stages[-1].label, f"needs {shape} elements of `{each.label}` for one chunk")
        largest = max((math.prod(source.array.chunksize) for source in self.call.sources.values()), default=0)
        if points * self.stage.element.dtype.itemsize > limit and points > _MOST_CHUNKS * largest:
            raise refusal(self.stage.label, f"must be computed {points} elements at a time")


def _span(needed: Range, extent: int, window: Window | None) -> slice:
    """Where the window lies on an axis, to cover what is needed of it."""
    if not window or (window.is_circular and needed.hi - needed.lo >= extent):
        return slice(0, extent)
    if window.is_circular:
        start = needed.lo if abs(needed.lo) <= MAX_EXTENT else needed.lo % extent
        return slice(start, start + max(needed.hi - needed.lo, 0) + 1)
    start = min(max(needed.lo, 0), max(extent - 1, 0))
    return slice(start, min(max(needed.hi, start) + 1, extent))
