"""Fuses a producer by computing, in each round of its consumer, the part that the round reads."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from math import prod

from xdsl.ir import Operation, SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import accesses
from lamina.analysis.affine.buffers import allocation
from lamina.analysis.affine.dependences import Analysis
from lamina.analysis.affine.lifetimes import reads_only_own_writes
from lamina.analysis.affine.nests import Span
from lamina.analysis.affine.slices import Slice, slices
from lamina.dialects import facts
from lamina.dialects.regions import ops_directly_in
from lamina.dialects.upstream.affine import AccessOp, ForOp, StoreOp
from lamina.passes.loops.building import set_span, simplify_maps
from lamina.passes.loops.unroll import inline_single_round
from lamina.passes.surgery import move, start_of

_TYPICAL_TRIP_COUNT = 100  # where it is not a number


def slice_into(analysis: Analysis, producer: ForOp, consumer: ForOp, tolerance: float) -> bool:
    """Moves the producer to the deepest place in the consumer at which the work grows by no more than that share.

    Whether it did. Each of its independent rounds must then run just once, unless it is harmless to repeat or drop one.
    """
    free = takewhile(lambda loop: nests.step(loop) == 1 and not analysis.carried_by(loop), nests.perfect_band(producer))
    band, sinks = list(free), [meeting.sink for meeting in analysis.conflicts(producer, consumer, (), ())]
    if not (band and sinks):
        return False
    outputs = None if any(sink.writes for sink in sinks) else _repeatable_outputs(analysis, producer)
    may_drop = outputs is not None and all(_is_private(memref, producer, consumer) for memref in outputs)
    whole, rest = _work(producer, {}), _work(consumer, {})
    for part in slices(analysis, band, _loops_around(consumer, [sink.op for sink in sinks])):
        work = _work(producer, dict(zip(band, map(_trips, part.spans), strict=True)))
        total = work * prod(_trips(nests.span(loop)) for loop in part.hosts)
        may_repeat = outputs is not None and total + rest <= (1 + tolerance) * (whole + rest)
        if work < whole and (part.covers or may_drop) and (may_repeat or not part.repeats):
            _move(band, part)
            return True
    return False


def _repeatable_outputs(analysis: Analysis, producer: ForOp) -> list[SSAValue] | None:
    """The memrefs that the producer writes, if it would write the same again. An update in place would not."""
    found = [each for each in accesses(producer) if not (each.memref and _is_scratch(each.memref, producer))]
    outputs = list(dict.fromkeys(each.memref for each in found if each.writes and each.memref))
    if any(each.memref is None for each in found):
        return None
    for memref in outputs:
        is_aliased = any(each.memref is not memref and analysis.may_alias(each.memref, memref) for each in found)
        if is_aliased or not reads_only_own_writes([producer], memref):
            return None
    return outputs


def _is_scratch(memref: SSAValue, loop: ForOp) -> bool:
    return (op := allocation(memref)) is not None and loop.is_ancestor(op)


def _is_private(memref: SSAValue, producer: ForOp, consumer: ForOp) -> bool:
    """Whether nothing ever reads what this execution of the consumer does not."""

    def is_harmless(user: Operation) -> bool:
        if isinstance(user, StoreOp):
            return user.value is not memref
        is_theirs = producer.is_ancestor(user) or consumer.is_ancestor(user)
        return user.name == "memref.dealloc" or (isinstance(user, AccessOp) and is_theirs)

    op = allocation(memref)
    if op is None or op is not memref.owner or not all(is_harmless(use.operation) for use in memref.uses):
        return False
    return op.parent is producer.parent or reads_only_own_writes([producer, consumer], memref)


def _loops_around(consumer: ForOp, held: Sequence[Operation]) -> list[ForOp]:
    """The consumer, and each loop that stands directly in the one before and holds all these ops."""
    loops, inner = list[ForOp](), [consumer]
    while inner:
        loops += inner
        inner = [loop for loop in nests.inner_loops(loops[-1]) if all(map(loop.is_ancestor, held))]
    return loops


def _trips(span: Span) -> int:
    return _TYPICAL_TRIP_COUNT if span.max_count is None else span.max_count


def _work(op: Operation, trips: Mapping[ForOp, int]) -> int:
    """Roughly how many ops run, if some loops have these trip counts in place of their own."""
    if not op.regions:
        return int(op.name not in ("affine.yield", "arith.constant"))
    inside = sum(_work(inner, trips) for inner in ops_directly_in(op))
    return inside * trips.get(op, _trips(nests.span(op))) if isinstance(op, ForOp) else inside


def _move(band: Sequence[ForOp], part: Slice) -> None:
    hosts = part.hosts
    move(band[:1], start_of(hosts[-1].body.block))
    for loop, span in zip(band, part.spans, strict=True):
        set_span(loop, span)
    for loop in reversed(band):
        inline_single_round(loop)
    simplify_maps(hosts[-1])
    for loop in hosts:  # their rounds may now write the same elements
        loop.attributes.pop(facts.PARALLEL, None)
