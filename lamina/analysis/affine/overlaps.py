"""Whether two single accesses may touch one element, settled without isl where that is plain to see."""

from xdsl.ir import Operation

from lamina.analysis.affine.accesses import Access
from lamina.analysis.affine.dependences import Analysis, Conflict


def overlap(analysis: Analysis, first: Access, second: Access) -> Conflict | None:
    """Their conflict, if one writes, in one round of the loops that are around both."""
    if not (first.writes or second.writes) or _are_apart(first, second):
        return None
    return conflict(analysis, first.op, second.op) if analysis.may_share(first, second) else None


def conflict(analysis: Analysis, first: Operation, second: Operation) -> Conflict | None:
    return next(analysis.conflicts(first, second, (), ()), None)


def _are_apart(first: Access, second: Access) -> bool:
    if first.memref is not second.memref or first.subscripts is None or second.subscripts is None:
        return False
    axes = zip(first.subscripts, second.subscripts, first.widths, second.widths, strict=True)
    return any(a.terms == b.terms and not -wide < a.offset - b.offset < other_wide for a, b, wide, other_wide in axes)
