"""Fuses a producer by computing, in each round of its consumer, the part that the round reads."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import accesses
from lamina.analysis.affine.buffers import allocation
from lamina.analysis.affine.dependences import Analysis
from lamina.analysis.affine.lifetimes import reads_only_own_writes
from lamina.analysis.affine.nests import Span
from lamina.analysis.affine.slices import Slice, slice_of
from lamina.dialects import facts
from lamina.dialects.upstream.affine import AccessOp, ForOp
from lamina.passes.loops.building import set_span, simplify_maps
from lamina.passes.loops.guards import move
from lamina.passes.loops.unroll import inline_single_round

_TYPICAL_TRIP_COUNT = 100  # where it is not a number


def recompute_within(analysis: Analysis, producer: ForOp, consumer: ForOp, tolerance: float) -> bool:
    """Moves the producer to the deepest place in the consumer at which the work grows by no more than that share.

    Whether it did. Its rounds may then run in any order, more than once or not at all, so all that must be harmless.
    """
    memref = _repeatable_output(analysis, producer, consumer)
    if memref is None:
        return False
    free = takewhile(lambda loop: nests.step(loop) == 1 and not analysis.carried_by(loop), nests.perfect_band(producer))
    band, readers, is_private = (
        list(free),
        _loops_around_reads(consumer, memref),
        _is_private(memref, producer, consumer),
    )
    whole, rest = _work(producer, {}), _work(consumer, {})
    for depth in range(len(readers) if band else 0, 0, -1):
        part = slice_of(band, readers[:depth], memref)
        if part is None or not (is_private or part.covers):
            continue
        work = _work(producer, dict(zip(band, map(_trips, part.spans), strict=True)))
        is_narrower = work < whole
        for loop in readers[:depth]:
            work *= _trips(nests.span(loop))
        if is_narrower and work + rest <= (1 + tolerance) * (whole + rest):
            _move(band, part, readers[:depth])
            return True
    return False


def _repeatable_output(analysis: Analysis, producer: ForOp, consumer: ForOp) -> SSAValue | None:
    """The one memref that the producer writes, if it would write the same at any time during the consumer."""
    found = [each for each in accesses(producer) if not (each.memref and _is_scratch(each.memref, producer))]
    outputs = list(dict.fromkeys(each.memref for each in found if each.writes))
    if len(outputs) != 1 or (memref := outputs[0]) is None:
        return None
    touching = [each for each in (*found, *accesses(consumer)) if analysis.may_alias(each.memref, memref)]
    if any(each.memref is not memref or each.subscripts is None for each in touching):
        return None
    if any(meeting.sink.writes for meeting in analysis.conflicts(producer, consumer, (), ())):
        return None
    # An update in place would be applied once for each time that it is computed.
    return memref if reads_only_own_writes([producer], memref) else None


def _is_scratch(memref: SSAValue, loop: ForOp) -> bool:
    return (op := allocation(memref)) is not None and loop.is_ancestor(op)


def _is_private(memref: SSAValue, producer: ForOp, consumer: ForOp) -> bool:
    """Whether nothing ever reads what this execution of the consumer does not."""
    if (op := allocation(memref)) is not memref.owner or op is None:
        return False
    others = (use.operation for use in memref.uses)
    if not all(
        user.name in ("memref.dealloc", "affine.store")
        or (isinstance(user, AccessOp) and (producer.is_ancestor(user) or consumer.is_ancestor(user)))
        for user in others
    ):
        return False
    return op.parent is producer.parent or reads_only_own_writes([producer, consumer], memref)


def _loops_around_reads(consumer: ForOp, memref: SSAValue) -> list[ForOp]:
    """The consumer, and each loop that stands directly in the one before and holds all its reads of the memref."""
    reads = [access.op for access in accesses(consumer) if access.memref is memref and not access.writes]
    loops: list[ForOp] = []
    inner = [consumer] if reads else []
    while inner:
        loops += inner
        inner = [loop for loop in nests.inner_loops(loops[-1]) if all(map(loop.is_ancestor, reads))]
    return loops


def _trips(span: Span) -> int:
    return _TYPICAL_TRIP_COUNT if span.max_count is None else span.max_count


def _work(op: Operation, trips: Mapping[ForOp, int]) -> int:
    """Roughly how many ops run, if some loops have these trip counts in place of their own."""
    if not op.regions:
        return int(op.name not in ("affine.yield", "arith.constant"))
    inside = sum(_work(inner, trips) for region in op.regions for block in region.blocks for inner in block.ops)
    return inside * trips.get(op, _trips(nests.span(op))) if isinstance(op, ForOp) else inside


def _move(band: Sequence[ForOp], part: Slice, hosts: Sequence[ForOp]) -> None:
    move(band[:1], InsertPoint.at_start(hosts[-1].body.block))
    for loop, span in zip(band, part.spans, strict=True):
        set_span(loop, span)
    for loop in reversed(band):
        inline_single_round(loop)
    simplify_maps(hosts[-1])
    for loop in hosts:  # their rounds may now write the same elements
        loop.attributes.pop(facts.PARALLEL, None)
