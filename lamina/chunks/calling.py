"""Cuts a pipeline into parts wherever a value depends on many chunks, and gives a lazy array for each output."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from lamina import compiler
from lamina.analysis.algebra import rewrite
from lamina.analysis.bounds import Footprints, Interval
from lamina.analysis.expr import ONE, ZERO, Array, Expr, load, loads_in, postorder
from lamina.analysis.reader import read_pipeline
from lamina.analysis.reductions import COMBINERS, neutral
from lamina.analysis.stages import Check, Input, Repeat, Stage, copy_of, new_stage, safe_load
from lamina.chunks import merging, stores, tasks
from lamina.chunks.layers import Source
from lamina.chunks.parts import Call, Part, refusal
from lamina.chunks.reach import Reach
from lamina.chunks.windows import as_remainder, wrapped_axes
from lamina.dialects import facts
from lamina.passes.hpvm.merge_nodes import MergeNodesPass
from lamina.passes.image.check_reads import CheckReadsPass
from lamina.runtime import arguments, extents
from lamina.runtime.artifact import Request
from lamina.scalars import MAX_EXTENT

# An axis that is no longer stays whole in every chunk, as channels and bins do.
_SHORT_CONSTANT, _SHORT = 256, 16


def call(request: Request, positional: Sequence[Any], named: Mapping[str, Any], compile: Callable[..., Any]) -> Any:
    module = compiler.settled(request)
    signature = facts.signature(module)
    if signature.is_plain or signature.is_network or facts.get(module, facts.LEVEL) not in ("image", "hpvm"):
        raise refusal(signature.name, "is not a pipeline of stages alone, at the `image` or `hpvm` level")
    values = arguments.in_order(signature, positional, named)
    for n, (parameter, value) in enumerate(zip(signature.parameters, values, strict=True)):
        if not parameter.extents:
            values[n] = arguments.scalar_reader(parameter)(value)
        elif stores.is_lazy(value):
            values[n] = stores.as_dask(value)
            # This refuses a masked array.
            arguments.as_array(parameter.name, stores.module("dask.array.utils").meta_from_array(values[n]))
        else:
            values[n] = arguments.as_array(parameter.name, value)
    sizes = extents.resolve(signature, values, [None] * len(signature.outputs)).sizes
    compiler.run_passes(module, [*compiler.passes_for(module, "hpvm", "cpu"), MergeNodesPass(), CheckReadsPass()])
    with np.errstate(all="ignore"):
        results = _Splitter(module, [*values, *sizes], lambda text: tasks.Code(compile, text, request.target)).outputs()
    return tuple(results) if len(results) > 1 else next(iter(results), None)


class _Splitter:
    """Goes through the steps in order. What becomes a part is an input of the steps after it."""

    def __init__(self, module: ModuleOp, values: Sequence[Any], code: Callable[[str], tasks.Code]) -> None:
        self.pipeline = pipeline = read_pipeline(module)
        given = list(zip(pipeline.arguments, values, strict=True))
        parameters = zip(pipeline.arguments, facts.signature(module).parameters, strict=False)
        scalars = {each: parameter for each, parameter in parameters if isinstance(each, Expr)}
        numbers = {e: e.type.dtype.type(value).item() for e, value in given if isinstance(e, Expr)}
        arrays: dict[Array, Any] = {each: value for each, value in given if isinstance(each, Input)}
        tables = {each: value for each, value in arrays.items() if not arguments.is_chunked(value)}
        arrays |= {each: stores.module("dask.array").from_array(value, chunks=-1) for each, value in tables.items()}
        self.chunked = {
            extent
            for each, array in arrays.items()
            for extent, blocks in zip(cast(Input, each).extents or (), array.numblocks, strict=True)
            if blocks > 1 and extent.range.hi > _SHORT_CONSTANT
        }
        self.reach, sources = Reach(numbers, tables), {each: Source(array) for each, array in arrays.items()}
        self.call = Call(module, pipeline, scalars, numbers, self.reach, sources, self._is_long, code)
        self.done: list[Stage | Check] = []
        self.replaced: dict[Array, Array] = {}
        self.scalars: set[Array] = set()  # the inputs that stand for one
        self.merged: dict[Expr, Expr] = {}
        self.bounds: dict[Expr, Interval] = {}  # of the axes of stages, as far as they are read
        self.wrapped: dict[Array, set[int]] = {}

    def outputs(self) -> list[Any]:
        steps, footprints = list[Stage | Check](), Footprints()
        for step in self.pipeline.steps:
            if isinstance(step, Repeat):
                raise refusal(next((c.final.label for c in step.carried), "repeat"), "is carried by a `repeat`")
            if not isinstance(step, Stage | Check):
                raise refusal(step.label, "is a network's kernel")
            steps.append(step)
        for step in reversed(steps):
            if isinstance(step, Check):
                footprints.add(loads_in([step.condition]))
            elif (box := footprints.box(step)) is not None:
                footprints.add_stage(step, box)
                self.bounds |= zip(step.axes, box, strict=True)
        self.wrapped = wrapped_axes(read for step in steps for read in self.reach.reads_of(step))
        for step in steps:
            if isinstance(step, Check):
                self.done.append(Check(self._rewritten([step.condition], "assert", None)[0], step.error))
            else:
                self._add_stage(step)
        return [self._output(self.replaced[output]) for output in self.pipeline.outputs]

    def _output(self, array: Array) -> Any:
        """A check that follows the stage may read it, and then a copy comes last."""
        place = self.done.index(array) if isinstance(array, Stage) else None
        if place is None or any(isinstance(step, Check) for step in self.done[place:]):
            return Part(self.call, self.done, self._copy(array), []).array()
        return Part(self.call, self.done[:place], cast(Stage, array), []).array()

    def _copy(self, array: Array) -> Stage:
        if array in self.scalars:
            return new_stage(array.label, (), load(array, [ZERO]), element=array.element)
        return copy_of(cast(Stage, array), f"{array.label}.copy")

    def _add_stage(self, old: Stage) -> None:
        stage = self.replaced[old] = dataclasses.replace(old, definitions=[], exported=False)
        for definition in old.definitions:
            if stage.definitions and any(map(self._is_empty, definition.loops)):
                continue
            definition = definition.with_exprs(self._rewritten(definition.exprs, old.label, stage))
            if stage.definitions and (
                partial := merging.of_update(stage, definition, self._spans_chunks, self.pipeline.strict)
            ):
                definition = merging.combining(stage, partial.kind, self._merged(partial))
            stage.definitions.append(definition)
        loops = (loop for update in stage.definitions[1:] for loop in update.loops)
        long = {axis for axis, extent in enumerate(stage.extents or ()) if self._is_long(extent)}
        # Only an input's window can be circular.
        if long & self.wrapped[old] or (stage.is_whole and (long or any(map(self._spans_chunks, loops)))):
            self.replaced[old] = self._input(stage, Part(self.call, self.done, stage, []).array())
        else:
            self.done.append(stage)

    def _rewritten(self, exprs: Sequence[Expr], label: str, updated: Stage | None) -> list[Expr]:
        def rule(e: Expr) -> Expr:
            if e.op == "load":
                array = self.replaced.get(e.data) or e.data
                if isinstance(array, Input):
                    return load(array, [*map(as_remainder, e.args or [ZERO], array.extents or ())])
                return load(array, e.args)
            if e.op == "reduce" and e.data in COMBINERS and updated not in e.arrays:
                return self.merged.get(e) or self.merged.setdefault(e, self._reduced(e, label))
            return e

        return rewrite(exprs, rule)

    def _reduced(self, reduce: Expr, label: str) -> Expr:
        """A read of its merged result, if it runs across the chunks."""
        if not (loops := [loop for loop in reduce.args[2:] if self._spans_chunks(loop)]):
            return reduce
        counters = sorted(reduce.free, key=lambda counter: counter.key)
        if any(map(self._is_empty, (*loops, *counters))):  # as are those of a check that is not in doubt
            return neutral(reduce.data, reduce.args[0])
        free = {counter: self.bounds.get(counter) or Interval(*counter.args) for counter in counters}
        for lo, hi in free.values():
            if (
                lo.free
                or hi.free
                or lo.arrays
                or hi.arrays
                or self.reach.number(hi) - self.reach.number(lo) >= MAX_EXTENT
            ):
                return reduce
        read = self._merged(merging.of_reduction(label, reduce, loops, free))
        return read([counter - bounds.lo for counter, bounds in free.items()])

    def _merged(self, partial: merging.Partial) -> Callable[[Sequence[Expr]], Expr]:
        shares = Part(self.call, self.done, partial.stage, partial.windows).array()
        total = getattr(shares, partial.kind)(axis=tuple(range(len(partial.windows))))
        array = self._input(partial.stage, total)
        return lambda indices: safe_load(array, indices or [ZERO])

    def _input(self, stage: Stage, array: Any) -> Input:
        """A scalar becomes an array of one element."""
        made = Input(stage.label, stage.element, stage.range, stage.extents or (ONE,), 0)
        self.call.sources[made] = Source(array if array.ndim else array[None])
        self.scalars |= set() if array.ndim else {made}
        return made

    def _grows(self, extent: Expr) -> bool:
        """Whether it is made from the length of an axis that is chunked."""
        if extent.is_constant:
            return any(each.is_constant and extent.data > each.data // 2 for each in self.chunked)
        return any(e in self.chunked and not e.is_constant for e in postorder([extent]))

    def _is_long(self, extent: Expr) -> bool:
        return self._grows(extent) or self.reach.number(extent) > (_SHORT_CONSTANT if extent.is_constant else _SHORT)

    def _spans_chunks(self, loop: Expr) -> bool:
        return not any(end.free or end.arrays for end in loop.args) and self._grows(Interval(*loop.args).extent)

    def _is_empty(self, loop: Expr) -> bool:
        return self.reach.span(loop.args[1], {}).hi < self.reach.span(loop.args[0], {}).lo
