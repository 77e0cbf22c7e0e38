"""Which memory an op with unknown effects can reach: any, but for buffers that their function keeps to itself."""

from xdsl.ir import Operation, SSAValue, Use

from lamina.analysis.affine.accesses import Access, accesses
from lamina.analysis.affine.buffers import VIEWS, Aliases, Origin, allocation, is_memref, origins

_ONLY_LOOK = ("memref.dim", "memref.rank", "memref.prefetch", "affine.prefetch", "func.return")


class Reach(Aliases):
    def __init__(self, module: Operation) -> None:
        super().__init__(module)
        self._is_private: dict[Origin, bool] = {}

    def may_share(self, first: Access, second: Access) -> bool:
        """Whether they may touch the same memory, whatever their subscripts."""
        unknown, known = (first, second) if first.memref is None else (second, first)
        if unknown.memref is not None or known.memref is None:
            return self.may_alias(first.memref, second.memref)
        if unknown.op.name == "cf.assert":  # it may be what keeps the other in bounds
            return True
        return unknown.op.name != "vector.print" and not all(map(self._private, origins(known.memref)))

    def _private(self, origin: Origin) -> bool:
        if origin not in self._is_private:
            self._is_private[origin] = isinstance(origin, SSAValue) and bool(allocation(origin)) and _stays(origin)
        return self._is_private[origin]


def _stays(memref: SSAValue) -> bool:
    """Whether it, and every view of it, is only read and written by ops that are known."""
    pending = list(memref.uses)
    while pending:
        use = pending.pop()
        if use.operation.name in VIEWS:
            pending += [later for view in use.operation.results if is_memref(view) for later in view.uses]
        elif not _is_plain(use):
            return False
    return True


def _is_plain(use: Use) -> bool:
    op = use.operation
    if op.regions or (op.name.endswith(".store") and use.index == 0):
        return False
    return op.name in _ONLY_LOOK or any(access.memref is not None for access in accesses(op))
