"""How the loads and stores of a loop move through memory from lane to lane."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from lamina.analysis.expr import terms_of
from lamina.passes.lifting import Lifter

_MAX_STRIDE = 8


@dataclass(eq=False)
class Run:
    """Accesses that together touch one stretch of memory: each is `offsets[op] + stride * lane` from a common base."""

    stride: int
    offsets: dict[Operation, int]  # in program order

    @property
    def is_dense(self) -> bool:
        return len(set(self.offsets.values())) == abs(self.stride)

    def positions(self, op: Operation, lanes: int) -> list[int]:
        """Of each lane of an access, from the start of the stretch."""
        start = min(self.offsets.values()) + min(self.stride * (lanes - 1), 0)
        return [self.offsets[op] + self.stride * lane - start for lane in range(lanes)]

    def length(self, lanes: int) -> int:
        return max(self.offsets.values()) - min(self.offsets.values()) + abs(self.stride) * (lanes - 1) + 1


def find_runs(
    accesses: Sequence[Operation], counter: SSAValue, varying: set[SSAValue], lift: Lifter
) -> dict[Operation, Run]:
    """The run of each access that has a small constant stride, but for stores that would leave gaps."""
    stored = {op.operands[-2] for op in accesses if op.name == "memref.store"}
    alike: dict[object, dict[Operation, int]] = defaultdict(dict)
    strides: dict[object, int] = {}
    for op in accesses:
        terms, offset = terms_of(lift(op.operands[-1]))
        stride = terms.pop(lift(counter), 0)
        if 0 < abs(stride) <= _MAX_STRIDE and not any(
            lift.sources[leaf] in varying for term in terms for leaf in term.free
        ):
            memref = op.operands[-2]
            alone = op if op.name == "memref.load" and memref in stored else None  # a store may come between
            key = (op.name, op.parent, memref, stride, frozenset(terms.items()), alone)
            alike[key][op], strides[key] = offset, stride
    runs: dict[Operation, Run] = {}
    for key, offsets in alike.items():
        starts: dict[int, int] = {}
        start = min(offsets.values())
        for offset in sorted(offsets.values()):
            start = starts[offset] = offset if offset >= start + abs(strides[key]) else start
        found = {start: Run(strides[key], {}) for start in starts.values()}
        for op, offset in offsets.items():
            found[starts[offset]].offsets[op] = offset
        runs.update((op, run) for run in found.values() for op in run.offsets if op.results or run.is_dense)
    return runs
