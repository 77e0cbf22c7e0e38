"""Runs a leaf's instances in loops, with another loop after each barrier.

The barriers and the control flow around them stay outside those loops, with all that they depend on. That is the
*frame*, which runs once for all the instances. Each run of other ops between its own is a *phase*.
"""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from lamina.analysis.affine.accesses import is_pure
from lamina.analysis.affine.buffers import ALLOCATIONS
from lamina.dialects.aliases import WRITTEN
from lamina.dialects.hpvm import AllocOp, BarrierOp, IdOp, NodeOp
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops, surgery
from lamina.passes.gpu.launches import gives_values
from lamina.passes.graphs.leaves.cells import Cells
from lamina.passes.graphs.leaves.grids import body_end, counter_of, nest_over
from lamina.passes.ops import Index, is_buffer
from lamina.passes.plain.code import Code
from lamina.passes.surgery import inputs_of, move, recompute, start_of, substitute

Phase = list[Operation]


class Fission:
    """Of a leaf whose instances all take their place from `ids`. The values in `own` differ between them."""

    def __init__(self, leaf: NodeOp, grid: Sequence[Index], ids: IdOp, own: set[SSAValue], has_thread: bool) -> None:
        self._leaf, self._grid, self._ids, self._own = leaf, grid, ids, own
        self._cells = Cells(leaf, grid, ids.results, has_thread)
        self._frame: set[Operation] = set()
        self._repeatable: set[SSAValue] = set()  # what any phase may compute again for itself
        self._phases: list[Phase] = []

    def run(self) -> list[Operation]:
        """Gives the outermost loop of each phase."""
        self._find_frame()
        self._divide(self._leaf.body.block)
        self._keep_buffers()
        self._keep_values()
        loops = [self._loop_over(phase) for phase in self._phases]
        for op in self._frame:
            if isinstance(op, BarrierOp):
                surgery.erase(op)
        return loops

    def _find_frame(self) -> None:
        leaf = self._leaf
        pending: list[Operation | None] = [op for op in leaf.walk() if isinstance(op, AllocOp | BarrierOp)]
        while pending:
            if (op := pending.pop()) is None or op is leaf or op in self._frame or not leaf.is_ancestor(op):
                continue
            self._frame.add(op)
            ends = [surgery.end_of(block) for region in op.regions for block in region.blocks]
            if op.regions:
                self._carry_in_cells(op, ends)
            needed = (value.owner for user in (op, *ends) for value in user.operands)
            pending += op.parent_op(), *(owner for owner in needed if isinstance(owner, Operation))

    def _carry_in_cells(self, op: Operation, ends: Sequence[Operation]) -> None:
        """What differs between instances goes round and out through memory, and the op passes zeros instead."""
        blocks = [block for region in op.regions for block in region.blocks]
        if op.name == "scf.for":
            passed = [([(op, 3), (ends[0], 0)], [op.results, blocks[0].args[1:]])]
        elif op.name == "scf.if":
            passed = [([(end, 0) for end in ends], [op.results])]
        elif op.name == "scf.while":
            passed = [([(op, 0), (ends[1], 0)], [blocks[0].args]), ([(ends[0], 1)], [op.results, blocks[1].args])]
        else:
            raise InvalidOp(op, "cannot hold a barrier, or decide about one: only `for`, `while` and `if` can")
        for givers, takers in passed:
            for position, values in enumerate(zip(*takers, strict=True)):
                if not self._own.isdisjoint(values):
                    self._carry([(giver, first + position) for giver, first in givers], values)

    def _carry(self, givers: Sequence[tuple[Operation, int]], takers: Sequence[SSAValue]) -> None:
        if is_buffer(takers[0]):
            raise self._cells.refusal(takers[0])
        cell = self._cells.new(takers[-1])
        for giver, position in givers:
            self._cells.store(code := Code(giver), giver.operands[position], cell)
            giver.operands[position] = code.splat(0, takers[0])
        for value in takers:
            following = start_of(value.owner) if isinstance(value.owner, Block) else value.owner.next_op
            assert following
            value.replace_all_uses_with(loaded := self._cells.load(Code(following), cell))
            self._repeatable.add(loaded)
            self._own.add(loaded)

    def _is_common(self, value: SSAValue) -> bool:
        owner = value.owner
        return isinstance(owner, Block) or owner in self._frame or not self._leaf.is_ancestor(owner)

    def _divide(self, block: Block) -> None:
        """A part of the frame goes ahead of the phase that it is in, if it can, and otherwise ends it."""
        phase, has_written = Phase(), False
        for op in list(block.ops)[:-1]:
            is_free = op is not self._ids and is_pure(op) and bool(op.results)
            if is_free and all(map(self._is_common, op.operands)):
                self._frame.add(op)
            if op not in self._frame:
                if is_free and all(
                    self._is_common(v) or v.owner is self._ids or v in self._repeatable for v in op.operands
                ):
                    self._repeatable.update(op.results)
                if op is not self._ids:
                    phase.append(op)
                    has_written |= any(inner.name in (*WRITTEN, "func.call", "cf.assert") for inner in op.walk())
            elif op.regions or isinstance(op, BarrierOp) or (has_written and not (is_free or isinstance(op, AllocOp))):
                self._phases += [phase] if phase else []
                phase, has_written = [], False
                for inner in (inner for region in op.regions for inner in region.blocks):
                    self._divide(inner)
            elif phase:
                move([op], phase[0])
        self._phases += [phase] if phase else []

    def _leaves(self, value: SSAValue, phase: set[Operation]) -> bool:
        block = ops.owner(value).parent
        assert block
        return any(block.find_ancestor_op_in_block(use.operation) not in phase for use in value.uses)

    def _keep_buffers(self) -> None:
        for phase in self._phases:
            members = set(phase)
            for op in [op for op in phase if op.name in ALLOCATIONS and self._leaves(op.results[0], members)]:
                self._cells.take_over(op)
        self._phases = [[op for op in phase if op.parent] for phase in self._phases]

    def _keep_values(self) -> None:
        """Each phase repeats or loads what it needs of the earlier ones."""
        cells: dict[SSAValue, SSAValue] = {}
        for phase in self._phases:
            members = set(phase)
            for value in [result for op in phase for result in op.results if result not in self._repeatable]:
                if self._leaves(value, members):
                    if is_buffer(value):
                        raise self._cells.refusal(value)
                    following = phase[-1].next_op
                    assert following
                    cells[value] = self._cells.new(value)
                    phase.append(store := self._cells.store(Code(following), value, cells[value]))
                    members.add(store)
        for phase in filter(None, self._phases):
            first, members = phase[0], set(phase)
            before, copies = first.prev_op, dict[SSAValue, SSAValue]()
            taken = dict.fromkeys(value for op in phase for value in inputs_of(op) if value.owner not in members)
            copies |= {value: self._cells.load(Code(first), cells[value]) for value in taken if value in cells}
            recompute(taken, first, self._repeatable.__contains__, copies)
            self._repeatable |= {copy for value, copy in copies.items() if value in self._repeatable}
            substitute((inner for op in phase for inner in op.walk()), copies)
            while (added := phase[0].prev_op) and added is not before:
                phase.insert(0, added)
        # A phase that only prepared values for later ones has nothing left to do.
        for phase in self._phases:
            for op in reversed(phase):
                if op.results and self._repeatable.issuperset(op.results) and not gives_values(op):
                    surgery.erase(op)
        self._phases = [left for phase in self._phases if (left := [op for op in phase if op.parent])]

    def _loop_over(self, phase: Phase) -> Operation:
        loops = nest_over(Code(phase[0]), self._grid, "thread")
        move(phase, body_end(loops[0]))
        substitute(loops[0].walk(), dict(zip(self._ids.results, map(counter_of, loops), strict=True)))
        for loop in loops:
            loop.location = self._leaf.location
        return loops[-1]
