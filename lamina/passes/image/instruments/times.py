"""Times each definition by the processor's cycle counter."""

from collections import defaultdict
from collections.abc import Generator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, i64
from xdsl.ir import Block, Operation

from lamina.analysis.algebra import apply
from lamina.analysis.expr import ZERO, Array, Expr
from lamina.dialects import facts
from lamina.passes.image.instruments.probes import NO_PART, Part, ProbedCode, ProbePass
from lamina.scalars import Values

# Tasks that run at once add to different cache lines. The odd count keeps the spans of one task in different sets.
_TASKS, _SLOTS_PER_TASK = 257, 8


class _TimedCode(ProbedCode):
    """Times nested spans: the call, each definition, and each parallel loop both from outside and in its tasks."""

    def __init__(self, block: Block, fuses: bool) -> None:
        super().__init__(block, fuses)
        self._spans: list[dict[str, Any]] = []
        self._parent, self._task = -1, ZERO
        self._call = ExitStack()
        self._call.enter_context(self._timed())

    def legend(self) -> Mapping[str, Any]:
        return {"spans": self._spans}

    def _clock(self) -> Expr:
        return self.held(self.make("llvm.call_intrinsic", [], i64, intrin=StringAttr("llvm.readcyclecounter")))

    @contextmanager
    def _timed(self, is_task: bool = False) -> Generator[None]:
        slot, outer, self._parent = self.reserve(_TASKS * _SLOTS_PER_TASK), self._parent, len(self._spans)
        self._spans.append({"slot": slot, "part": self.part, "parent": outer, "is_task": is_task})
        start = self._clock()
        yield
        self.increase(slot + _SLOTS_PER_TASK * apply("mod", self._task, _TASKS), self._clock() - start)
        self._parent = outer

    def add(self, op: Operation) -> Operation:
        if isinstance(op, func.ReturnOp):
            self._call.close()
        return super().add(op)

    @contextmanager
    def computing(self, stage: Array, number: int) -> Generator[None]:
        with super().computing(stage, number), self._timed():
            yield

    def _starts_tasks(self, marks: Mapping[str, Any]) -> bool:
        return facts.PARALLEL in marks and self._task is ZERO

    def around_loop(self, marks: Mapping[str, Any]) -> AbstractContextManager[None]:
        return self._timed() if self._starts_tasks(marks) else nullcontext()

    def around_body(self, counter: Expr, marks: Mapping[str, Any]) -> AbstractContextManager[None]:
        return self._timed_task(counter) if self._starts_tasks(marks) else nullcontext()

    @contextmanager
    def _timed_task(self, counter: Expr) -> Generator[None]:
        self._task = counter
        with self._timed(is_task=True):
            yield
        self._task = ZERO


class TimePass(ProbePass):
    """Lowers to `affine` with a reading of the cycle counter before and after each definition's loops."""

    name = "image-to-timed-affine"
    code = _TimedCode


def read_shares(module: ModuleOp, readings: Values) -> dict[Part, float]:
    """Each definition's share of the calls' time. A parallel loop's is divided as the time of its tasks is."""
    spans = facts.get(module, facts.PROBES)["spans"]
    ticks = [max(int(readings[span["slot"] :][: _TASKS * _SLOTS_PER_TASK].sum()), 1) for span in spans]
    inclusive, shares = [1.0], defaultdict[Part, float](float, {NO_PART: 1.0})
    for span, own in zip(spans[1:], ticks[1:], strict=True):
        parent: int = span["parent"]
        inclusive.append(inclusive[parent] * (1 if span["is_task"] else own / ticks[parent]))
        shares[tuple(span["part"])] += inclusive[-1]
        shares[tuple(spans[parent]["part"])] -= inclusive[-1]
    return {part: max(share, 0) for part, share in shares.items()}
