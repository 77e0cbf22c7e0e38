"""Counts the points that each definition computes, the math functions that it calls and the bytes that it holds."""

from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from lamina.analysis.algebra import apply, maximum
from lamina.analysis.expr import ONE, ZERO, Array, Expr
from lamina.dialects import facts
from lamina.passes.image.instruments.probes import NO_PART, Part, ProbedCode, ProbePass
from lamina.passes.image.lowering.buffers import Buffer, Layout
from lamina.passes.scalar_code import MATH_OPS
from lamina.scalars import Values

_STORE, _START = "store", "start"


@dataclass
class Counts:
    """What one call did. A point counts each time that it is computed, as where the last vector of a row overlaps."""

    evaluations: Counter[Part] = field(default_factory=Counter[Part])
    rounds: dict[str, int] = field(default_factory=dict[str, int])  # how often each stage was needed: 1, or by `repeat`
    math_calls: Counter[str] = field(default_factory=Counter[str])
    stored_bytes: dict[str, int] = field(default_factory=dict[str, int])  # of each stage's largest buffer
    folds: dict[str, Mapping[int, int]] = field(default_factory=dict[str, Mapping[int, int]])  # sizes, by axis
    peak_bytes: int = 0  # of all the buffers that exist at once, with one task running


class _CountedCode(ProbedCode):
    """Counts the runs of each block that holds something of interest, in a slot for each lane."""

    def __init__(self, block: Block, fuses: bool) -> None:
        super().__init__(block, fuses)
        self._live, self._peak = self.reserve(), self.reserve()
        self._blocks: dict[Block, dict[str, Any]] = {}
        self._buffers: dict[SSAValue, dict[str, Any]] = {}
        self._root_events: list[tuple[str, Part]] = []
        self._vectors: list[tuple[int, Expr, int]] = []  # the depth, counter and lanes of the open vector loop

    def legend(self) -> Mapping[str, Any]:
        return {"peak": self._peak, "blocks": [*self._blocks.values()], "buffers": [*self._buffers.values()]}

    def _events(self) -> list[tuple[str, Part]]:
        """What happens at each run of the innermost block."""
        if (block := self._scopes[-1].block) not in self._blocks:
            counter, lanes = next((v[1:] for v in self._vectors if v[0] <= self.innermost), (ZERO, 1))
            self._blocks[block] = {"slot": (slot := self.reserve(lanes)), "lanes": lanes, "events": []}
            self.increase(slot + apply("mod", counter, lanes), ONE)
        return self._blocks[block]["events"]

    @contextmanager
    def computing(self, stage: Array, number: int) -> Generator[None]:
        if self.part == NO_PART:
            self._root_events = self._events()
        self._root_events.append((_START, (stage.label, number)))
        with super().computing(stage, number):
            yield

    def emit(self, expr: Expr) -> SSAValue:
        if expr.op in MATH_OPS:
            self._events().append((expr.op, self.part))
        return super().emit(expr)

    def store(self, array: Array, indices: Sequence[Expr], value: Expr) -> None:
        self._events().append((_STORE, self.part))
        self._buffers.get(self.buffers[array].memref, {})["stage"] = array.label
        super().store(array, indices, value)

    def accumulate(self, array: Array, indices: Sequence[Expr], kind: str, term: Expr) -> None:
        self._events().append((_STORE, self.part))
        super().accumulate(array, indices, kind, term)

    def allocate(self, layout: Layout) -> Buffer:
        buffer, slot = super().allocate(layout), self.reserve()
        folds = [(axis, self.reserve()) for axis in layout.folds]
        for axis, fold_slot in folds:
            self._raise_to(fold_slot, layout.folds[axis])
        self._buffers[buffer.memref] = {"slot": slot, "folds": folds}
        self._raise_to(slot, _bytes(layout))
        self._raise_to(self._peak, self.increase(self._live, _bytes(layout)))
        return buffer

    def free(self, buffer: Buffer) -> None:
        self.increase(self._live, -_bytes(buffer.layout))
        super().free(buffer)

    def _raise_to(self, slot: int, value: Expr) -> None:
        self.record(slot, maximum(self.reading(slot), value))

    def keeps(self, mark: str) -> bool:
        return mark != facts.PARALLEL

    @contextmanager
    def around_body(self, counter: Expr, marks: Mapping[str, Any]) -> Generator[None]:
        outer = self._vectors
        if facts.VECTORIZE in marks:
            self._vectors = [(self.innermost, counter, marks[facts.VECTORIZE])]
        yield
        self._vectors = outer


def _bytes(layout: Layout) -> Expr:
    return (layout.size or ZERO) * layout.element.dtype.itemsize


class CountPass(ProbePass):
    """Lowers to `affine` with counters of evaluations and of storage. Tasks are cut as usual, and run in turn."""

    name = "image-to-counted-affine"
    code = _CountedCode


def read_counts(module: ModuleOp, readings: Values) -> Counts:
    legend = facts.get(module, facts.PROBES)
    counts = Counts(peak_bytes=int(readings[legend["peak"]]))
    for block in legend["blocks"]:
        runs = int(readings[block["slot"] :][: block["lanes"]].sum())
        for event, (stage, number) in block["events"]:
            if event == _STORE:
                counts.evaluations[stage, number] += runs
            elif event == _START:
                counts.rounds[stage] = runs
            else:
                counts.math_calls[event] += runs
    for buffer in legend["buffers"]:
        if stage := buffer.get("stage"):
            counts.folds[stage] = {axis: int(readings[slot]) for axis, slot in buffer["folds"]}
            counts.stored_bytes[stage] = max(counts.stored_bytes.get(stage, 0), int(readings[buffer["slot"]]))
    return counts
