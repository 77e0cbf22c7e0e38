"""Values that a loop only accumulates into, so that its rounds may be combined in any order."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue, Use

from lamina.dialects.upstream.affine import ForOp

_COMMUTATIVE = "addf mulf maximumf minimumf maxnumf minnumf addi muli maxsi minsi maxui minui andi ori xori"

# By an op's name and the position of the accumulator among its operands.
KINDS = {(f"arith.{kind}", position): kind for kind in _COMMUTATIVE.split() for position in (0, 1)} | {
    ("arith.subf", 0): "addf",
    ("arith.subi", 0): "addi",
    ("math.fma", 2): "addf",
}


@dataclass(frozen=True)
class Reduction:
    """`kind` names the `arith` op that joins two partial results."""

    kind: str
    accumulator: SSAValue  # the carried argument
    combiners: tuple[Operation, ...]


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
