"""Calls a mapped program: its parts in order, with the copies and loops between them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lamina.errors import DeviceError, Error
from lamina.runtime import extents, plain
from lamina.runtime.extents import Extents
from lamina.runtime.graphs import memories
from lamina.runtime.graphs.description import WHOLE, Copy, Graph, Loop, Part, Step, walk
from lamina.runtime.graphs.frames import run_on, running
from lamina.runtime.graphs.mappings import COPIES, device_of
from lamina.runtime.graphs.memories import Held, Memory
from lamina.runtime.kernel import Kernel, Plan
from lamina.scalars import Element
from lamina.signature import Extent

_MAX_PLANS = 64


class GraphKernel:
    """`kernels` has one for each part. `whole` gives the program in one piece, which settles what is an error.

    A part computes all of each array that leaves it, so it may meet a fault in an element that no output needs, or one
    fault before another. A call in which a part fails is therefore made again, whole.
    """

    def __init__(self, graph: Graph, kernels: Sequence[Any], whole: Callable[[], Any]) -> None:
        self.graph, self.signature, self._whole = graph, graph.signature, functools.cache(whole)
        self.parts = {id(part): _Part(part, kernel) for part, kernel in zip(graph.parts, kernels, strict=True)}
        copies = [step for step in walk(graph.steps) if isinstance(step, Copy)]
        self.memories = {copy.device: memories.memory_for(copy.device) for copy in copies}
        self.copying_lanes = {self.parts[id(p)].memory: device_of(p.lane) + COPIES for p in graph.parts}
        self.last_uses = _last_uses(graph)
        self.call: Callable[[Sequence[Any], Mapping[str, Any], Any], Any]
        if graph.parts and graph.parts[0].digest == WHOLE:
            self.call = functools.partial(call_on, graph.parts[0].lane, kernels[0])
        else:
            self.call = self._call_plain if self.signature.is_plain else Kernel(self.signature, self._plan).call

    def _plan(self, layouts: Sequence[Any], resolved: Extents) -> Plan:
        parameters, inputs = self.signature.parameters, len(self.signature.parameters)
        scalars = ((p, value) for p, value in zip(parameters, layouts, strict=False) if not p.extents)
        known = {p.name: p.element.reads_as.dtype.type(value) for p, value in scalars}
        known |= dict(zip(self.signature.sizes, map(np.int64, resolved.sizes), strict=True))

        @functools.cache
        def resolve(kernel: Any) -> Extents:
            return Extents(resolved.sizes, [extents.shape_of(output, known) for output in kernel.signature.outputs])

        def run(operands: list[Any]) -> None:
            given, outs = operands[:inputs], operands[inputs:]
            call = _Call(self, [*given, *resolved.sizes], resolve)
            arrays = [each for each in operands if type(each) is np.ndarray]
            for value, out in zip(self.graph.results, outs, strict=True):
                if out is not None and sum(np.may_share_memory(out, other) for other in arrays) <= 1:
                    call.outs[value] = out
            try:
                operands[inputs:] = _delivered(call.results(), outs, given)
            except (Error, MemoryError) as problem:
                if isinstance(problem, DeviceError) or len(self.parts) < 2:
                    raise
                operands[inputs:] = self._again(problem, given, outs)

        return run

    def _again(self, problem: Exception, given: Sequence[Any], outs: Sequence[Any]) -> Sequence[Any]:
        try:
            whole = self._whole()
        except Error:  # as for text whose kernels have been made for their devices
            raise problem from None
        try:
            results = whole.call(given, {}, None)
        except Error as error:
            raise error from None
        return _delivered([*map(np.asarray, results if len(outs) > 1 else [results])], outs, given)

    def _call_plain(self, positional: Sequence[Any], named: Mapping[str, Any], out: Any) -> Any:
        given = plain.checked(self.signature, plain.in_order(self.signature, positional, named, out))
        if plain.shares_memory(self.signature, given):  # so the order of its nodes may matter in ways not foreseen
            return self._whole().call(given, {}, None)
        results = _Call(self, given, None).results()
        return tuple(results) if len(results) > 1 else next(iter(results), None)


def call_on(lane: str, kernel: Any, positional: Sequence[Any], named: Mapping[str, Any], out: Any) -> Any:
    """Calls a program that is in one piece."""
    return run_on(lane, kernel.signature.name, lambda: kernel.call(positional, named, out))


def _delivered(results: Sequence[Any], outs: Sequence[Any], given: Sequence[Any]) -> list[Any]:
    """Each in the caller's array, if there is one, and otherwise in one of its own."""
    taken, own = {*map(id, given)}, list[Any]()
    for result in results:
        own.append(result.astype(result.dtype.newbyteorder("="), order="C") if id(result) in taken else result)
        taken.add(id(result))
    for result, out in zip(own, outs, strict=True):
        if out is not None and out is not result:
            np.copyto(out, result)
    return [result if out is None else out for result, out in zip(own, outs, strict=True)]


def _last_uses(graph: Graph) -> list[list[int]]:
    """For each step, the values that nothing needs after it."""
    last: dict[int, int] = {}
    for number, step in enumerate(graph.steps):
        for inner in walk([step]):
            used = [inner.value] if isinstance(inner, Copy) else inner.inputs if isinstance(inner, Part) else inner.next
            last |= dict.fromkeys([*used, *inner.initial] if isinstance(inner, Loop) else used, number)
    dead: list[list[int]] = [[] for _ in graph.steps]
    for value, number in last.items():
        if graph.values[value].is_array and value not in graph.results:
            dead[number].append(value)
    return dead


class _Part:
    def __init__(self, part: Part, kernel: Any) -> None:
        self.kernel, self.memory = kernel, memories.memory_for(part.lane)
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def run(self, operands: list[Any], resolved: Extents | None) -> Sequence[Any]:
        """Its outputs. `operands` ends with a place for each, or None, unless it is a plain function."""
        if self.memory:
            with memories.finished(self.memory):
                return self._run(operands, resolved)
        return self._run(operands, resolved)

    def _run(self, operands: list[Any], resolved: Extents | None) -> Sequence[Any]:
        kernel, outputs = self.kernel, self.kernel.signature.outputs
        if resolved is None:
            results = kernel.call(operands, {}, None)
            return results if len(outputs) > 1 else [results][: len(outputs)]
        first = len(operands) - len(outputs)
        if self.memory:
            for index, shape, output in zip(range(first, len(operands)), resolved.outputs, outputs, strict=True):
                operands[index] = memories.new_array(shape, output.element.dtype, self.memory) if shape else None
            operands = [kernel.as_array("", each) if hasattr(each, "shape") else each for each in operands]
        layouts = ((a.shape, a.strides, a.dtype, a.flags.num) if hasattr(a, "shape") else a is None for a in operands)
        if not (plan := self._plans.get(key := (*layouts, *resolved.sizes, *resolved.outputs))):
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            plan = self._plans[key] = kernel.planner(operands, resolved)
        plan(operands)
        return operands[first:]


class _Call:
    """An array's value is `Held`. A scalar's is a number, or an array with no axes."""

    def __init__(self, kernel: GraphKernel, given: Sequence[Any], resolve: Callable[[Any], Extents] | None) -> None:
        self._kernel, self._graph, self._resolve = kernel, kernel.graph, resolve
        self._values: dict[int, Any] = {}
        self.outs: dict[int, Any] = {}  # the caller's arrays, where a part may write straight into them
        for value, each in enumerate(given):
            self._set(value, each)

    def results(self) -> list[Any]:
        for step, dead in zip(self._graph.steps, self._kernel.last_uses, strict=True):
            self._run(step)
            for value in dead:
                self._values.pop(value, None)
        return [self._get(value, None) for value in self._graph.results]

    def _set(self, value: int, held: Any, place: Memory = None) -> None:
        if self._graph.values[value].is_array:
            if frame := running.frame:
                frame.sizes[value] = held.nbytes
            held = Held(held, place)
        self._values[value] = held

    def _get(self, value: int, place: Memory) -> Any:
        return held.copies[place] if type(held := self._values[value]) is Held else held

    def _run(self, step: Step) -> None:
        if isinstance(step, Part):
            self._run_part(step)
        elif isinstance(step, Loop):
            self._run_loop(step)
        elif (place := self._kernel.memories[step.device]) not in (held := self._values[step.value]).copies:
            lane = self._kernel.copying_lanes[place or next(iter(held.copies))]
            name = f"{self._graph.values[step.value].name} to {step.device}"
            run_on(lane, name, functools.partial(held.bring, place), is_copy=True)

    def _run_part(self, step: Part) -> None:
        part, values = self._kernel.parts[id(step)], self._graph.values
        operands = [self._get(v, part.memory) if values[v].is_array else self._number(v) for v in step.inputs]
        resolved = self._resolve and self._resolve(part.kernel)
        if resolved:
            operands += map(self.outs.get, step.outputs)
        results = run_on(step.lane, step.name, lambda: part.run(operands, resolved))
        for value in step.written:
            self._values[value].written_in(part.memory)
        for value, result in zip(step.outputs, results, strict=True):
            self._set(value, result, part.memory)

    def _number(self, value: int) -> Any:
        held = self._values[value]
        return held.item() if hasattr(held, "item") else held

    def _run_loop(self, loop: Loop) -> None:
        carried, goes_on = [self._values[value] for value in loop.initial], self._evaluate(loop.condition)
        for round in range(self._evaluate(loop.rounds)):
            if not goes_on:
                break
            self._values |= {loop.round: round, **dict(zip(loop.current, carried, strict=True))}
            for step in loop.steps:
                self._run(step)
            carried, goes_on = [self._values[value] for value in loop.next], self._evaluate(loop.next_condition)
        self._values |= dict(zip(loop.final, carried, strict=True))

    def _evaluate(self, formula: Extent) -> int:
        numbers = {name: int(name) for name in extents.names_in([formula])}
        types = {name: Element[self._graph.values[value].element].reads_as.dtype for name, value in numbers.items()}
        known = {name: types[name].type(self._number(value)) for name, value in numbers.items()}
        return int(extents.evaluate(formula, known).item())
