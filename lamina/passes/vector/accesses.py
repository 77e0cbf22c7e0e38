"""How the loads and stores of a loop move through memory from lane to lane."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from lamina.analysis.expr import terms_of
from lamina.passes import ops
from lamina.passes.lifting import Lifter

MAX_STRIDE = 8
TRANSPOSED_BITS = 128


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
    """The accesses with a small constant stride, but for stores that would leave gaps.

    Where each lane has enough neighbours to fill a short vector, a transpose of those is cheaper than a run.
    """
    stored = {op.operands[-2] for op in accesses if op.name == "memref.store"}
    alike: dict[tuple[int, object], dict[Operation, int]] = defaultdict(dict)
    for op in accesses:
        terms, offset = terms_of(lift(op.operands[-1]))
        stride, memref = terms.get(lift(counter), 0), op.operands[-2]
        others = (leaf for term in terms if term is not lift(counter) for leaf in term.free)
        if 0 < abs(stride) <= MAX_STRIDE and not any(lift.sources[leaf] in varying for leaf in others):
            # A store may come between two loads, and a load between two stores to one element.
            alone = op if (memref in stored if op.results else abs(stride) == 1) else None
            alike[stride, (op.name, op.parent, memref, frozenset(terms.items()), alone)][op] = offset
    runs = [Run(stride, near) for (stride, _), offsets in alike.items() for near in _windows(offsets, abs(stride))]
    return {
        op: run
        for run in runs
        for op in run.offsets
        if (op.results or run.is_dense) and len(run.offsets) * ops.bits_of(op.operands[-2]) < TRANSPOSED_BITS
    }


def _windows(offsets: dict[Operation, int], width: int) -> list[dict[Operation, int]]:
    """Splits the accesses into groups whose offsets differ by less than the width."""
    starts, start = dict[int, int](), min(offsets.values())
    for offset in sorted(offsets.values()):
        start = starts[offset] = offset if offset >= start + width else start
    groups: dict[int, dict[Operation, int]] = defaultdict(dict)
    for op, offset in offsets.items():
        groups[starts[offset]][op] = offset
    return list(groups.values())
