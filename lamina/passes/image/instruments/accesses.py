"""Lists the loads and stores of a call."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from lamina.analysis.algebra import apply, floordiv, minimum
from lamina.analysis.expr import ONE, Array, Expr, const, operation
from lamina.dialects import facts
from lamina.passes.image.instruments.probes import ProbedCode, ProbePass
from lamina.passes.image.lowering.buffers import Layout
from lamina.scalars import Element, Values

MAX_ACCESSES = 100_000
_WIDTH = 16  # of an entry: which access it is, the value's bits, and the indices


class Access(NamedTuple):
    verb: str  # `load` or `store`
    array: str
    point: tuple[int, ...]
    value: np.generic
    stage: str  # the one being computed, if any


class _TracedCode(ProbedCode):
    def __init__(self, block: Block, fuses: bool) -> None:
        super().__init__(block, fuses)
        self._count, self._log = self.reserve(), self.reserve((MAX_ACCESSES + 1) * _WIDTH)
        self._accesses: list[tuple[str, str, int, str, str]] = []

    def legend(self) -> Mapping[str, Any]:
        return {"count": self._count, "log": self._log, "accesses": self._accesses}

    def _note(self, verb: str, array: Array, indices: Sequence[Expr], value: Expr) -> None:
        """Entries past the limit all go to one spare place."""
        bits = operation("to_bits", apply("to_f64", value)) if value.type.is_float else apply("to_i64", value)
        entry = self._log + _WIDTH * minimum(self.increase(self._count, ONE) - 1, MAX_ACCESSES)
        point = _unflattened(indices, self.buffers[array].layout)
        for offset, item in enumerate([const(len(self._accesses)), bits, *point]):
            self.record(entry + offset, item)
        self._accesses.append((verb, array.label, len(point), array.element.name, self.part[0]))

    def emit(self, expr: Expr) -> SSAValue:
        value = super().emit(expr)
        if expr.op == "load":
            self._note("load", expr.data, expr.args, self.held(value, expr.type))
        return value

    def store(self, array: Array, indices: Sequence[Expr], value: Expr) -> None:
        super().store(array, indices, value)
        self._note("store", array, indices, value)

    def accumulate(self, array: Array, indices: Sequence[Expr], kind: str, term: Expr) -> None:
        super().accumulate(array, indices, kind, term)
        self._note(kind, array, indices, term)

    def keeps(self, mark: str) -> bool:
        return False


def _unflattened(indices: Sequence[Expr], layout: Layout) -> Sequence[Expr]:
    """The point itself, where pixels and channels run as one flat loop over the last index."""
    if len(indices) < 2 or layout.strides[-1] is not ONE or layout.strides[-2].op == "symbol":
        return indices
    *outer, x, c = indices
    carry = floordiv(c - layout.origins[-1], layout.strides[-2])
    return [*outer, x + carry, c - carry * layout.strides[-2]]


class TracePass(ProbePass):
    """Lowers to `affine` with a log of loads and stores. Tasks and the lanes of vectors run one after another."""

    name = "image-to-traced-affine"
    code = _TracedCode


def read_accesses(module: ModuleOp, readings: Values) -> tuple[list[Access], int]:
    """The first accesses, and how many there were in all."""
    legend, accesses = facts.get(module, facts.PROBES), list[Access]()
    count = int(readings[legend["count"]])
    for entry in readings[legend["log"] :].reshape(-1, _WIDTH)[: min(count, MAX_ACCESSES)]:
        verb, array, rank, type, stage = legend["accesses"][entry[0]]
        element = Element[type]
        value = element.dtype.type(entry[1].view(np.float64) if element.is_float else entry[1])
        accesses.append(Access(verb, array, tuple(entry[2 : 2 + rank].tolist()), value, stage))
    return accesses, count
