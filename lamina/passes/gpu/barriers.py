"""Finds where the threads of a block must wait for each other."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from lamina.dialects import facts
from lamina.dialects.regions import blocks_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.gpu.launches import Access, accesses, gives_values, written_by
from lamina.passes.surgery import end_of

Accesses = frozenset[Access]

# What the first thread does alone needs no barrier before or after what else it does alone.
_BY_FIRST = {"read": "first reads", "write": "first writes"}
_HARMLESS = [{"read", "first reads"}, {"first reads", "first writes"}]


def place_barriers(body: Block, is_thread_loop: Callable[[Operation], bool]) -> None:
    """`body` is a block's code, whose thread loops are still loops."""
    _Barriers(is_thread_loop).separate(body)


def _conflict(earlier: Accesses, later: Accesses) -> bool:
    return any(a.buffer is b.buffer and _must_be_ordered(a, b) for a in earlier for b in later)


def _is_private(buffer: SSAValue) -> bool:
    return isinstance(buffer.owner, Operation) and facts.get(buffer.owner, facts.SHARED) is False


def _must_be_ordered(a: Access, b: Access) -> bool:
    return a.kind == "write" if a.kind == b.kind else {a.kind, b.kind} not in _HARMLESS


def _goes_on_after_barrier(block: Block) -> bool:
    """After a barrier that might have been skipped, PoCL 3 has all threads branch as the first does, until another."""
    return any(map(_is_barrier, block.walk())) and not _is_barrier(end_of(block).prev_op)


def _is_barrier(op: Operation | None) -> bool:
    return op is not None and op.name == "gpu.barrier"


@dataclass
class _Barriers:
    is_thread_loop: Callable[[Operation], bool]

    def separate(self, block: Block) -> tuple[Accesses, Accesses]:
        """Gives the accesses that may come before the block's first barrier, and those after its last."""
        first, pending, has_waited = Accesses(), Accesses(), False
        for op in list(block.ops):
            leading, trailing = self._ends(op)
            if _conflict(pending, leading):
                Cursor(op).add(ops.create("gpu.barrier", []))
                pending, has_waited = Accesses(), True
            first, pending = first if has_waited else first | leading, pending | trailing
        return first, pending

    def _ends(self, op: Operation) -> tuple[Accesses, Accesses]:
        if self.is_thread_loop(op):
            own = {result for inner in op.walk() if inner.name == "memref.alloc" for result in inner.results}
            shared = Accesses(each for each in accesses(op) if each.buffer not in own and not _is_private(each.buffer))
            return shared, shared
        if not any(map(self.is_thread_loop, op.walk())) and not (gives_values(op) and op.regions and written_by(op)):
            kinds = _BY_FIRST if written_by(op) else {}
            made = Accesses(Access(buffer, kinds.get(kind, kind)) for buffer, kind in accesses(op))
            return made, made
        ends = {block: self.separate(block) for block in blocks_of(op)}
        leading, trailing = Accesses().union(*(first for first, _ in ends.values())), Accesses()
        for block, (_, last) in ends.items():
            meets_next_round = op.name != "scf.if" and _conflict(last, leading)
            if meets_next_round or _goes_on_after_barrier(block):
                Cursor(end_of(block)).add(ops.create("gpu.barrier", []))
            else:
                trailing |= last
        return leading, trailing
