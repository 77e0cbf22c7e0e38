"""Which write each read of a buffer sees, and so how much of the buffer holds live values at once."""

from collections.abc import Sequence
from functools import reduce
from itertools import takewhile

import islpy as isl
from xdsl.ir import Operation, SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import Access, accesses
from lamina.analysis.affine.distances import number
from lamina.analysis.affine.relations import Scope, budget
from lamina.dialects.upstream.affine import ForOp

_MAX_ACCESSES = 64


def reads_only_own_writes(roots: Sequence[Operation], memref: SSAValue) -> bool:
    """Whether these ops, run in turn, surely write each element before they read it."""
    try:
        with budget():
            flow = _Flow(roots, memref)
            return flow.reads.domain().is_subset(flow.seen.range())
    except (isl.Error, _InexactError):
        return False


def windows(roots: Sequence[Operation], memref: SSAValue) -> list[int | None] | None:
    """A modulus for each axis, or `None` to keep it whole, under which no write lands on a value still to be read.

    The ops hold every access to the memref, and run in turn.
    """
    try:
        with budget():
            flow = _Flow(roots, memref)
        with budget():
            time = flow.writes.get_space().domain()
            meanwhile = flow.seen.apply_range(isl.Map.lex_gt(time)).intersect(isl.Map.lex_lt(time))
            clashes = meanwhile.apply_domain(flow.writes).apply_range(flow.writes).deltas().project_out_all_params()
            moduli: list[int | None] = []
            for axis in range(clashes.dim(isl.dim_type.set)):
                reach = 0 if clashes.is_empty() else number(clashes.union(clashes.neg()).dim_max_val(axis))
                moduli.append(None if reach is None else reach + 1)
                clashes = clashes.fix_val(isl.dim_type.set, axis, isl.Val("0"))  # any others differ along this axis
            return moduli
    except (isl.Error, _InexactError):
        return None


class _InexactError(Exception):
    """Some write may or may not happen, or the accesses are too many to follow."""


class _Flow:
    """Maps from the times of reads and of writes to elements, and from each write to the reads that see it.

    A time alternates positions in the text with counters, and times compare lexicographically.
    """

    def __init__(self, roots: Sequence[Operation], memref: SSAValue) -> None:
        found = [access for root in roots for access in accesses(root) if access.memref is memref]
        if len(found) > _MAX_ACCESSES or not any(access.writes for access in found):
            raise _InexactError
        self._scope = Scope(*roots)
        self._positions = {op: position for position, op in enumerate(op for root in roots for op in root.walk())}
        self._length = 2 * max(len(self._loops(access.op)) for access in found) + 1
        self.writes = reduce(isl.Map.union, (self._timed(access) for access in found if access.writes))
        nothing = isl.Map.empty(self.writes.get_space())
        self.reads = reduce(isl.Map.union, (self._timed(access) for access in found if not access.writes), nothing)
        earlier = isl.Map.lex_gt(self.writes.get_space().domain())
        self.seen = self.reads.apply_range(self.writes.reverse()).intersect(earlier).lexmax().reverse()

    def _loops(self, op: Operation) -> list[ForOp]:
        holders = list(takewhile(self._positions.__contains__, (holder for holder, _ in nests.ancestors(op))))
        if any(holder.name not in ("affine.for", "affine.if", "scf.if") for holder in holders):
            raise _InexactError
        return [holder for holder in reversed(holders) if isinstance(holder, ForOp)]

    def _timed(self, access: Access) -> isl.Map:
        if access.subscripts is None or any(width != 1 for width in access.widths):
            raise _InexactError
        loops = self._loops(access.op)
        elements, is_exact = self._scope.access_map(access, [nests.counter(loop) for loop in loops])
        if not is_exact and (access.writes or not elements.is_single_valued()):
            raise _InexactError
        counters = [f"c{depth}" for depth in range(len(loops))]
        time = [
            part for loop, counter in zip(loops, counters, strict=True) for part in (self._positions[loop], counter)
        ]
        time += [self._positions[access.op], *[0] * (self._length - len(time) - 1)]
        return elements.apply_domain(isl.Map(f"{{ [{', '.join(counters)}] -> [{', '.join(map(str, time))}] }}"))
