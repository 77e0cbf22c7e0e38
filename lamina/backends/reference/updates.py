"""Updates. A loop runs one step at a time, unless running its steps together plainly gives the same array."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation, SSAValue

from lamina.backends.reference.arrays import Bounded
from lamina.backends.reference.expressions import Expressions
from lamina.backends.reference.loops import Loop, filtered
from lamina.backends.reference.values import Scope, fails, require
from lamina.dialects.image import FilterOp, RangeOp, ReadOp, ScalarOp, StoreOp, UpdateOp

_ACCUMULATIONS: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}


class Update:
    """One run of an `image.update`."""

    def __init__(self, op: UpdateOp, source: Bounded, expressions: Expressions) -> None:
        self._expressions = expressions
        self._array = expressions.arrays[op.body.block.args[0]] = Bounded(source.data.copy(), source.fault.copy())
        *self._body, store = op.body.block.ops
        assert isinstance(store, StoreOp)
        self._store = store
        self._reads = [use.operation for use in op.body.block.args[0].uses if isinstance(use.operation, ReadOp)]
        self._accumulation = self._find_accumulation()

    def run(self, scope: Scope) -> Bounded:
        self._run(self._body, scope.branch(np.arange(1)))
        return self._array

    def _find_accumulation(self) -> tuple[np.ufunc, SSAValue] | None:
        """The operation and term of `f[i] = f[i] + term`, if the update looks at `f` nowhere else."""
        combined = self._store.value.owner
        if not isinstance(combined, ScalarOp) or combined.OPERATION.name not in _ACCUMULATIONS or len(self._reads) != 1:
            return None
        (read,), (old, term) = self._reads, combined.operands
        if old is not read.result or tuple(read.indices) != tuple(self._store.indices):
            return None
        if not (old.has_one_use() and combined.result.has_one_use()):
            return None
        if any(isinstance(op, RangeOp) for op in self._body[self._body.index(read) :]):
            return None
        return _ACCUMULATIONS[combined.OPERATION.name], term

    def _together(self, op: RangeOp, loop: Loop) -> Scope | None:
        """All the loop's steps as lanes, if no step's work depends on another's."""
        if self._accumulation or not self._reads:
            return loop.all_steps()
        for axis, extent in enumerate(self._array.data.shape):
            if all(access.indices[axis] is op.result for access in (self._store, *self._reads)):
                # Each step has a slice of the array to itself, unless a border leads it to another.
                steps = loop.all_steps()
                index = steps[op.result].data
                return steps if ((index >= 0) & (index < extent)).all() else None
        return None

    def _run(self, ops: Sequence[Operation], scope: Scope) -> None:
        for position, op in enumerate(ops):
            if isinstance(op, RangeOp):
                loop = Loop(op, scope)
                require(loop.fault)
                together = self._together(op, loop)
                for steps in [together] if together else loop.each_step():
                    self._run(ops[position + 1 :], steps)
                return
            if isinstance(op, FilterOp):
                scope = filtered(op, scope)
                require(scope.fault)
            else:
                self._expressions.define(op, scope)
        if scope.count:
            self._write(scope)

    def _write(self, scope: Scope) -> None:
        indices = [scope[index].spread(scope.count).needed() for index in self._store.indices]
        require(fails(self._array.excludes(indices), self._store.error))
        if not self._array.data.size:  # a clamped store goes to the element 0 that an empty axis is taken to have
            return
        places = np.broadcast_to(np.ravel_multi_index(indices, self._array.data.shape) if indices else 0, scope.count)
        data, fault = (part.reshape(-1) for part in self._array)
        # Either way, NumPy takes repeated places in order.
        if self._accumulation:
            operation, term = self._accumulation
            terms = scope[term].spread(scope.count)
            operation.at(data, places, terms.data)
            np.minimum.at(fault, places, terms.fault)
        else:
            data[places], fault[places] = scope[self._store.value]
