"""Chooses which loop nests to fuse, and how."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.affine.accesses import accesses
from lamina.analysis.affine.dependences import Analysis
from lamina.analysis.affine.overlaps import conflict
from lamina.dialects.regions import blocks_of
from lamina.dialects.upstream.affine import ForOp
from lamina.passes.loops.building import Declined, require_scalar
from lamina.passes.loops.guards import lift
from lamina.passes.loops.merging import merge, plan_merge
from lamina.passes.loops.shrinking import shrink
from lamina.passes.loops.slicing import slice_into
from lamina.passes.remarks import remark
from lamina.passes.surgery import move

# These keep the time linear in the number of nests.
_MAX_LOOK_BACK = 16
_MAX_NESTS = 64
_MAX_OPS = 2000


@dataclass(frozen=True)
class AffineLoopFusionPass(ModulePass):
    """Fuses a nest with one that reads what it writes, or that reads the same, as deeply as dependences allow.

    Loops are merged round for round, one running some rounds ahead if need be. Failing that, each round of the consumer
    computes the slice of the producer that it reads. A local buffer then shrinks to the part that is live at once.
    """

    name = "affine-loop-fusion"

    compute_tolerance: float = 0.3
    """The share of extra work that computing a slice more than once may add."""
    fast_mem_space: int = 0
    """The memory space for shrunk buffers that are within `local-buf-threshold`."""
    local_buf_threshold: int = 0
    """In KiB."""
    maximal: bool = False
    """Slices as deeply as is legal, whatever the extra work."""
    mode: Literal["greedy", "producer", "sibling"] = "greedy"
    """Whether to fuse producers with consumers, nests that read the same memref, or both."""

    def __post_init__(self) -> None:
        if not (self.compute_tolerance >= 0 and self.fast_mem_space >= 0 and self.local_buf_threshold >= 0):
            raise ValueError("expected `compute-tolerance`, `fast-mem-space` and `local-buf-threshold` to be 0 or more")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        tolerance = float("inf") if self.maximal else self.compute_tolerance
        fuser = _Fuser(Analysis(op), tolerance, producers=self.mode != "sibling", siblings=self.mode != "producer")
        fuser.fuse_under(op)
        for branch in reversed(fuser.guards):  # out of the loops that were not merged after all
            lift(branch)
        for memref in fuser.passed:
            shrink(memref, self.fast_mem_space, 1024 * self.local_buf_threshold)


class _Fuser:
    def __init__(self, analysis: Analysis, tolerance: float, producers: bool, siblings: bool) -> None:
        self._analysis, self._tolerance, self._producers, self._siblings = analysis, tolerance, producers, siblings
        self._absorbed = Counter[ForOp]()  # how many other nests each holds
        self.guards: list[Operation] = []
        self.passed: dict[SSAValue, None] = {}  # the memrefs that now go from a producer to a consumer in one loop

    def fuse_under(self, root: Operation) -> None:
        """From the outside in: once two loops are one, the loops that they held are neighbours."""
        for block in blocks_of(root):
            for loop in [op for op in block.ops if isinstance(op, ForOp)]:
                fused: ForOp | None = loop
                while fused:
                    fused = self._absorb_one(fused)
            for op in list(block.ops):
                self.fuse_under(op)

    def _absorb_one(self, second: ForOp) -> ForOp | None:
        """Fuses the nearest earlier nest that can be, or else says why the nearest related one cannot."""
        reasons: list[Declined] = []
        read = _memrefs(second, writes=False)
        touched = read + _memrefs(second, writes=True)
        for first in _earlier_loops(second):
            passed = [memref for memref in _memrefs(first, writes=True) if memref in touched]
            is_sibling = not passed and any(memref in read for memref in _memrefs(first, writes=False))
            if (passed and self._producers) or (is_sibling and self._siblings):
                try:
                    fused = self._fuse(first, second, is_sibling)
                except Declined as reason:
                    reasons.append(reason)
                    continue
                self.passed |= dict.fromkeys(passed)
                return fused
        if reasons:
            remark(second, f"not fused with an earlier nest: {reasons[0]}")
        return None

    def _fuse(self, first: ForOp, second: ForOp, is_sibling: bool) -> ForOp:
        absorbed = self._absorbed[first] + self._absorbed[second] + 1
        if absorbed >= _MAX_NESTS or sum(1 for loop in (first, second) for _ in loop.walk()) > _MAX_OPS:
            raise Declined(f"together they would hold more than {_MAX_NESTS} nests or {_MAX_OPS} ops")
        require_scalar(*(op for loop in (first, second) for op in loop.walk() if isinstance(op, ForOp)))
        followers = self._followers(first, second)
        fused = self._fused(first, second, is_sibling)
        self._absorbed[fused] = absorbed
        assert fused.next_op
        move(followers, fused.next_op)
        return fused

    def _fused(self, first: ForOp, second: ForOp, is_sibling: bool) -> ForOp:
        """In the second's place. A merge without guards is best, then a slice that is cheap enough, then any merge."""
        try:
            plan = plan_merge(self._analysis, first, second)
        except Declined:
            if is_sibling or not slice_into(self._analysis, first, second, self._tolerance):
                raise
            return second
        if plan.needs_guards and is_sibling:
            raise Declined("their bounds differ")
        if plan.needs_guards and slice_into(self._analysis, first, second, self._tolerance):
            return second
        return merge(plan, self.guards)

    def _followers(self, first: ForOp, second: ForOp) -> list[Operation]:
        """The ops between the two that must stay after the first, and so will follow the fused nest."""
        followers: list[Operation] = []
        op = first.next_op
        while op and op is not second:
            if any(self._dependence(leader, op) for leader in (first, *followers)):
                if found := self._dependence(op, second):
                    raise Declined(f"`{op.name}` must run between them: {found}")
                followers.append(op)
            op = op.next_op
        if _uses_result(second, first):
            raise Declined("it uses the other's result")
        return followers

    def _dependence(self, earlier: Operation, later: Operation) -> object:
        if _uses_result(later, earlier):
            return "its result is used"
        return accesses(later) and conflict(self._analysis, earlier, later)


def _earlier_loops(loop: ForOp) -> Iterator[ForOp]:
    """Nearest first."""
    op, count = loop.prev_op, 0
    while op and count < _MAX_LOOK_BACK:
        if isinstance(op, ForOp):
            count += 1
            yield op
        op = op.prev_op


def _memrefs(loop: ForOp, writes: bool) -> list[SSAValue]:
    return list(dict.fromkeys(each.memref for each in accesses(loop) if each.memref and each.writes == writes))


def _uses_result(user: Operation, maker: Operation) -> bool:
    return any(user.is_ancestor(use.operation) for result in maker.results for use in result.uses)
