"""Values and elements that a loop only accumulates into, so that its rounds may be combined in any order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue, Use

from lamina.analysis.affine.accesses import accesses
from lamina.analysis.affine.dependences import Analysis
from lamina.analysis.affine.distances import POSITIVE
from lamina.analysis.affine.forms import forms_of
from lamina.dialects.upstream.affine import ForOp, LoadOp, StoreOp

_COMMUTATIVE = "addf mulf maximumf minimumf maxnumf minnumf addi muli maxsi minsi maxui minui andi ori xori"

# By an op's name and the position of the accumulator among its operands.
KINDS = {(f"arith.{kind}", position): kind for kind in _COMMUTATIVE.split() for position in (0, 1)} | {
    ("arith.subf", 0): "addf",
    ("arith.subi", 0): "addi",
    ("math.fma", 2): "addf",
}


@dataclass(frozen=True)
class Reduction:
    """`kind` names the `arith` op that joins two partial results. A reduction in memory has a load and a store."""

    kind: str
    accumulator: SSAValue  # the carried argument, or what the load gives
    combiners: tuple[Operation, ...]
    store: StoreOp | None = None


class _Chain(NamedTuple):
    kinds: frozenset[str]
    combiners: tuple[Operation, ...]
    end: Use


def carried_reduction(loop: ForOp, position: int) -> Reduction | None:
    """What one of the loop's `iter_args` is, if it is a reduction."""
    if (chain := _yielded_chain(loop, position)) and len(chain.kinds) == 1:
        return Reduction(min(chain.kinds), loop.body.block.args[1 + position], chain.combiners)
    return None


def carried_reductions(loop: ForOp) -> list[Reduction] | None:
    """One for each of the loop's `iter_args`, if all are reductions."""
    found = [each for position in range(len(loop.inits)) if (each := carried_reduction(loop, position))]
    return found if len(found) == len(loop.inits) else None


def only_reductions(analysis: Analysis, loop: ForOp) -> list[Reduction] | None:
    """The reductions that the loop carries, in values or in memory, if it carries nothing else."""
    if (carried := carried_reductions(loop)) is None:
        return None
    if not analysis.carried_by(loop):
        return carried
    updates = {op: each for each in _updates(analysis, loop) for op in (each.accumulator.owner, each.store)}
    found: dict[Reduction, None] = {}
    for dependence in analysis.dependences(loop):
        if dependence.may_be({0: POSITIVE}):
            source, sink = updates.get(dependence.source.op), updates.get(dependence.sink.op)
            if not (source and sink and source.kind == sink.kind and source.accumulator.type == sink.accumulator.type):
                return None
            found |= {source: None, sink: None}
    return carried + list(found)


def _chain(value: SSAValue) -> _Chain | None:
    """Follows a value that nothing else looks at through the ops, and the inner loops, that accumulate into it."""
    block = value.owner.parent if isinstance(value.owner, Operation) else value.owner
    kinds, combiners = set[str](), list[Operation]()
    while (use := value.get_unique_use()) and (user := use.operation).parent is block:
        if kind := KINDS.get((user.name, use.index)):
            kinds.add(kind)
            combiners.append(user)
            value = user.results[0]
        elif isinstance(user, ForOp) and (position := use.index - len(user.operands) + len(user.inits)) >= 0:
            if not (inner := _yielded_chain(user, position)):
                return None
            kinds |= inner.kinds
            combiners += inner.combiners
            value = user.results[position]
        else:
            return _Chain(frozenset(kinds), tuple(combiners), use)
    return None


def _yielded_chain(loop: ForOp, position: int) -> _Chain | None:
    chain = _chain(loop.body.block.args[1 + position])
    return chain if chain and (chain.end.operation, chain.end.index) == (loop.body.block.last_op, position) else None


def _updates(analysis: Analysis, loop: ForOp) -> Iterator[Reduction]:
    """Each load whose value is combined and stored back, with no other store to its memref between."""
    for load in loop.walk():
        if not (isinstance(load, LoadOp) and (chain := _chain(load.result)) and len(chain.kinds) == 1):
            continue
        store = chain.end.operation
        if not isinstance(store, StoreOp) or store.memref is not load.memref:
            continue
        writes = (access for op in _between(load, store) for access in accesses(op) if access.writes)
        is_same_element = forms_of(load.map, load.indices) == forms_of(store.map, store.indices)
        if is_same_element and not any(analysis.may_alias(access.memref, load.memref) for access in writes):
            yield Reduction(min(chain.kinds), load.result, chain.combiners, store)


def _between(first: Operation, last: Operation) -> Iterator[Operation]:
    while first.next_op and (first := first.next_op) is not last:
        yield first
