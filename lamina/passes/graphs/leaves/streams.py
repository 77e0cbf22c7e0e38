"""Prefetches the rows that a leaf's instances walk along.

A processor's own prefetcher follows few streams, and starts each anew at every page.
"""

from xdsl.ir import Operation, SSAValue

from lamina.analysis.expr import Expr, terms_of
from lamina.dialects.upstream.memref import PrefetchOp
from lamina.passes import ops
from lamina.passes.gpu.launches import Indices, origin
from lamina.passes.graphs.leaves.grids import counter_of
from lamina.passes.graphs.leaves.unrolling import constant_rounds
from lamina.passes.lifting import Lifter
from lamina.target import CACHE_LINE_BYTES, Target

_BYTES_UNDER_WAY = 16 << 10  # in all streams, which the first cache must hold until they are used
_FARTHEST_BYTES = 4 << 10
_FOLLOWED = 8  # streams, by the processor itself

Terms = dict[Expr, int]


def prefetch_streams(instances: Operation, kernel: Operation, target: Target) -> None:
    """Accesses that differ by a constant are one stream. A leaf with hints of its own is left to them."""
    if any(op.name == "memref.prefetch" for op in instances.walk()):
        return
    lift, streams = Lifter(), dict[tuple[SSAValue, frozenset[tuple[Expr, int]]], Operation]()
    for op in (op for op in instances.walk() if op.name in ("memref.load", "memref.store")):
        buffer, terms = origin(op.operands[-2]), terms_of(lift(op.operands[-1]))[0]
        if not kernel.is_ancestor(buffer.owner) and _is_stream(op, terms, instances, lift):
            streams.setdefault((buffer, frozenset(terms.items())), op)
    if len(streams) <= _FOLLOWED and target.vector_bytes < CACHE_LINE_BYTES:  # asking twice for a line would cost more
        return
    for op in streams.values():
        (buffer, index), code = op.operands[-2:], Indices(op)
        ahead = min(_BYTES_UNDER_WAY // len(streams), _FARTHEST_BYTES) * 8 // max(ops.bits_of(buffer), 8)
        code.add(PrefetchOp.of(buffer, code.value(code.plus(index, ahead))))


def _is_stream(access: Operation, terms: Terms, instances: Operation, lift: Lifter) -> bool:
    """Instances lie side by side in a long row; or in a short one, and an instance's loop goes on to the next."""
    loop, row = access.parent_op(), constant_rounds(instances)
    if terms.get(lift(counter_of(instances))) != 1 or not loop or loop.name != "scf.for":
        return False
    if loop is instances:
        return row is None or len(row) * ops.bits_of(access.operands[-2]) >= 8 * _FARTHEST_BYTES
    return row is not None and constant_rounds(loop) is None and terms.get(lift(counter_of(loop))) == len(row)
