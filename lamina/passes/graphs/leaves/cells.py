"""Memory for what each instance of a leaf keeps across a barrier."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from lamina.dialects import facts
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops, surgery
from lamina.passes.graphs.leaves.grids import allocate, counts_of
from lamina.passes.ops import Index, is_buffer
from lamina.passes.plain.code import Code, name_of, shape_of

_BUFFER_POSITIONS = {"memref.load": 0, "memref.store": 1, "memref.atomic_rmw": 1}


class Cells:
    """Neighbours along x are neighbours in memory, for the sake of vectors.

    If each instance `has_thread` of its own on a GPU, a cell is that thread's private memory instead.
    """

    def __init__(self, leaf: Operation, grid: Sequence[Index], ids: Sequence[SSAValue], has_thread: bool) -> None:
        self._leaf, self._has_thread = leaf, has_thread
        self._grid, self._ids = ((), ()) if has_thread else (grid, ids)

    def new(self, like: SSAValue) -> SSAValue:
        """For a scalar, or for the contents of a buffer."""
        shape = shape_of(like) if is_buffer(like) else ()
        if ops.lanes_of(like) or DYNAMIC_INDEX in shape:
            raise self.refusal(like)
        counts = counts_of(code := Code(self._leaf), self._grid)
        cell = allocate(code, ops.element_of(like), [*counts[:0:-1], *shape, *counts[:1]])
        cell.name_hint = like.name_hint
        facts.put(ops.owner(cell), *((facts.SHARED, False) if self._has_thread else (facts.CELL, True)))
        return cell

    def refusal(self, value: SSAValue) -> InvalidOp:
        what = "scalars, and buffers of constant size that only loads, stores and atomics use"
        name = name_of(value) if is_buffer(value) else f"a `{value.type}`"
        culprit = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
        return InvalidOp(culprit or self._leaf, f"cannot keep {name} across a barrier: an instance keeps {what}")

    def _place(self, indices: Sequence[SSAValue] = ()) -> list[SSAValue]:
        return [*self._ids[:0:-1], *indices, *self._ids[:1]]

    def load(self, code: Code, cell: SSAValue) -> SSAValue:
        return code.make("memref.load", [cell, *self._place()], ops.element_of(cell))

    def store(self, code: Code, value: SSAValue, cell: SSAValue) -> Operation:
        return code.add(ops.create("memref.store", [value, cell, *self._place()]))

    def take_over(self, allocation: Operation) -> None:
        """Moves an instance's own buffer into a cell."""
        cell = self.new(buffer := allocation.results[0])
        for use in list(buffer.uses):
            op, position = use.operation, use.index
            if op.name == "memref.dealloc":
                surgery.erase(op)
            elif _BUFFER_POSITIONS.get(op.name) == position:
                op.operands = [*op.operands[:position], cell, *self._place(op.operands[position + 1 :])]
            else:
                raise self.refusal(buffer)
        surgery.erase(allocation)
