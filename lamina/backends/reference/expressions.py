"""The values of pure ops.

A stage without extents is computed at just the points that are read. A read of a new point does not recurse: it notes
the point and gives a pending value, and the reader is tried again once the point is known. So all the reads of a stage
are served together, and a chain of stages can be any length.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects.arith import ConstantOp
from xdsl.ir import Operation, SSAValue

from lamina.backends.reference.arrays import Bounded, Unbounded
from lamina.backends.reference.loops import Loop, filtered
from lamina.backends.reference.reductions import combine
from lamina.backends.reference.values import SOUND, Scope, Value, choose, fails, merged
from lamina.dialects import facts
from lamina.dialects.image import ELEMENTS, FilterOp, RangeOp, ReadOp, ReduceOp, ScalarOp, StageOp
from lamina.errors import Error
from lamina.scalars import Values


class Expressions:
    """Evaluates ops over `arrays`, which holds the latest array that each name was given."""

    def __init__(self, strict_fp: bool) -> None:
        self.arrays: dict[SSAValue, Bounded | Unbounded] = {}
        self._strict_fp = strict_fp
        self._wanted: dict[Unbounded, list[bytes]] = {}

    def define(self, op: Operation, scope: Scope) -> None:
        """Adds the op's result to the scope."""
        value = self._settled(lambda: self._value(op, scope))
        scope[op.results[0]] = value

    def elements(self, op: StageOp, scope: Scope, indices: Sequence[Values]) -> Value:
        """A stage's values at some points."""
        return self._settled(lambda: self._elements(op, scope, indices))

    def _settled(self, attempt: Callable[[], Value]) -> Value:
        while (value := attempt()).is_pending:
            self._compute_wanted()
        self._wanted.clear()
        return value

    def _compute_wanted(self) -> None:
        """Goes from the last stage to the first to learn the points, and back to compute them."""
        waiting: list[tuple[Unbounded, list[bytes]]] = []
        while self._wanted or waiting:
            if self._wanted:
                stage = max(self._wanted, key=lambda stage: stage.serial)
                keys = stage.unknown(self._wanted.pop(stage))
            else:
                stage, keys = waiting.pop()
            value = self._elements(stage.op, stage.scope, stage.indices(keys))
            if value.is_pending:
                waiting.append((stage, keys))
            else:
                stage.remember(keys, value)

    def _elements(self, op: StageOp, scope: Scope, indices: Sequence[Values]) -> Value:
        inner = scope.branch(np.zeros(len(indices[0]) if indices else 1, np.int64))
        inner.values.update(zip(op.body.block.args, map(Value, indices), strict=True))
        *body, end = op.body.block.ops
        for step in body:
            inner[step.results[0]] = self._value(step, inner)
        return inner[end.operands[0]].spread(inner.count)

    def _value(self, op: Operation, scope: Scope) -> Value:
        match op:
            case ConstantOp():
                return Value(np.array(facts.to_data(cast(Any, op).value), ELEMENTS[op.result.type].dtype))
            case ScalarOp() if op.OPERATION.name == "select":
                condition, chosen, otherwise = (scope[operand] for operand in op.operands)
                data, fault = choose(condition.data, chosen, otherwise)
                return Value(data, np.where(condition.fault == SOUND, fault, condition.fault))
            case ScalarOp():
                operands = [scope[operand] for operand in op.operands]
                return Value(op.OPERATION(*(v.data for v in operands)), merged(*(v.fault for v in operands)))
            case ReadOp():
                return self._read(op, scope)
            case ReduceOp():
                return self._reduce(op, scope)
            case _:
                raise Error(f"the `reference` target cannot run `{op.name}`; it takes the `image` and `hpvm` levels")

    def _read(self, op: ReadOp, scope: Scope) -> Value:
        array = self.arrays[op.array]
        indices = [scope[index].data for index in op.indices]
        index_fault = merged(scope.fault, *(scope[index].fault for index in op.indices))
        if isinstance(array, Unbounded):
            value = self._read_unbounded(array, indices, np.broadcast_to(index_fault == SOUND, scope.count))
        elif op.fill:
            value = choose(array.excludes(indices), scope[op.fill], array.read(indices, None))
        else:
            data, fault = array.read(indices, op.border)
            missing = np.array(array.data.size == 0) if op.border else array.excludes(indices)
            value = Value(data, np.where(missing, fails(missing, op.error), fault))
        return Value(value.data, np.where(index_fault == SOUND, value.fault, index_fault))

    def _read_unbounded(self, stage: Unbounded, indices: Sequence[Values], live: Values) -> Value:
        """Only the `live` lanes are looked up: an index that failed could be any number."""
        found, pending = stage.read([np.broadcast_to(index, live.shape)[live] for index in indices])
        if pending:
            self._wanted.setdefault(stage, []).extend(pending)
        value = Value(np.zeros(live.shape, found.data.dtype), np.full(live.shape, SOUND))
        value.data[live], value.fault[live] = found
        return value

    def _reduce(self, op: ReduceOp, scope: Scope) -> Value:
        owners = np.arange(scope.count)
        inner, position = scope.branch(owners), Value(np.array(0))
        *body, end = op.body.block.ops
        for step in body:
            if isinstance(step, RangeOp):
                inner = Loop(step, inner).all_steps()
                owners, position = owners[inner.origins], inner[step.result]
            elif isinstance(step, FilterOp):
                inner = filtered(step, inner)
                owners, position = owners[inner.origins], position.take(inner.origins)
            else:
                inner[step.results[0]] = self._value(step, inner)
        data, fault = inner[end.operands[0]]
        terms = Value(data, np.where(inner.fault == SOUND, fault, inner.fault)).spread(inner.count)
        return combine(op, terms, position.spread(inner.count).data, owners, scope.count, self._strict_fp)
