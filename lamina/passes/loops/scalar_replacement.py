"""Replaces trips through memory by the values that make them."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.analysis.affine.accesses import Access, accesses
from lamina.analysis.affine.buffers import ALLOCATIONS
from lamina.analysis.affine.dependences import Analysis, Conflict
from lamina.analysis.affine.overlaps import overlap
from lamina.dialects.regions import blocks_of
from lamina.passes.remarks import remark

_LOADS = ("affine.load", "affine.vector_load")
_STORES = ("affine.store", "affine.vector_store")
_BRANCHES = ("affine.if", "scf.if")
_LOOPS = ("affine.for", "affine.parallel", "scf.for", "scf.while")
_MAX_REACH = 1024  # a value is not followed past more accesses than this, which keeps the time linear


class AffineScalarReplacementPass(ModulePass):
    """Forwards stores to loads, and removes repeated loads, overwritten stores and buffers that nothing reads."""

    name = "affine-scalrep"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        replace_scalars(Analysis(op), op)


def replace_scalars(analysis: Analysis, root: Operation) -> None:
    replacer = _Replacer(analysis, root)
    replacer.forward_within(root, ChainMap())
    for block in [block for op in root.walk() for block in blocks_of(op)]:
        replacer.erase_overwritten(block)
    for op in [op for op in root.walk() if op.name in ALLOCATIONS]:
        _erase_if_unread(op)


class _Known(NamedTuple):
    """What an access left in an element or found there, and how many accesses had been logged by then."""

    access: Access
    value: SSAValue
    since: int


def _value(op: Operation) -> SSAValue:
    return op.results[0] if op.name in _LOADS else op.operands[0]


def _element(access: Access) -> object:
    """Equal for accesses to the same element as the same type."""
    return access.memref, access.subscripts, access.widths, _value(access.op).type


class _Replacer:
    def __init__(self, analysis: Analysis, root: Operation) -> None:
        self._analysis = analysis
        self._writes: list[Access] = []  # each that may have run so far, in order
        self._accesses: dict[Operation, list[Access]] = defaultdict(list)
        for access in accesses(root):
            self._accesses[access.op].append(access)

    def _inside(self, root: Operation) -> Iterable[Access]:
        return (access for op in root.walk() for access in self._accesses.get(op, ()))

    def _first_overlap(self, access: Access, others: Iterable[Access]) -> Conflict | None:
        return next(filter(None, (overlap(self._analysis, access, other) for other in others)), None)

    def forward_within(self, holder: Operation, known: ChainMap[object, _Known]) -> None:
        if holder.name in _LOOPS:  # an earlier round may have made any of its writes
            self._writes += [access for access in self._inside(holder) if access.writes]
        elif holder.name not in _BRANCHES:
            known = ChainMap()
        for block in blocks_of(holder):
            here = known.new_child()
            for op in list(block.ops):
                self._writes += [access for access in self._accesses.get(op, ()) if access.writes]
                if op.name in (*_LOADS, *_STORES):
                    self._forward(self._accesses[op][0], here)
                elif op.regions:
                    self.forward_within(op, here)

    def _forward(self, access: Access, known: ChainMap[object, _Known]) -> None:
        op, element = access.op, _element(access)
        if not access.writes and (last := known.get(element)) and len(self._writes) - last.since <= _MAX_REACH:
            if not (found := self._first_overlap(last.access, self._writes[last.since :])):
                known[element] = last._replace(since=len(self._writes))
                self._replace(op, last.value)
                return
            remark(op, f"not replaced by an earlier value, which may be overwritten: {found}")
        known[element] = _Known(access, _value(op), len(self._writes))

    def _replace(self, load: Operation, value: SSAValue) -> None:
        del self._accesses[load]
        Rewriter.replace_op(load, [], [value])

    def erase_overwritten(self, block: Block) -> None:
        reads: list[Access] = []
        stores: dict[object, tuple[Access, int]] = {}
        for op in list(block.ops):
            if op.name not in _STORES:  # an op with unknown effects may read, too
                reads += [access for access in self._inside(op) if access.op.name not in _STORES]
                continue
            (access,) = self._accesses[op]
            last, since = stores.get(_element(access), (None, 0))
            if last and len(reads) - since <= _MAX_REACH and not self._first_overlap(last, reads[since:]):
                del self._accesses[last.op]
                Rewriter.erase_op(last.op)
            stores[_element(access)] = access, len(reads)


def _erase_if_unread(allocation: Operation) -> None:
    uses = list(allocation.results[0].uses)
    if all(
        use.operation.name == "memref.dealloc" or (use.operation.name in _STORES and use.index == 1) for use in uses
    ):
        for op in (*(use.operation for use in uses), allocation):
            Rewriter.erase_op(op)
