"""Takes a gather's indices apart, so that each lane can add up its own address in scalar registers.

A term that was loaded is then loaded again lane by lane, a constant becomes a displacement, and gathers share the rest.
"""

from typing import Any, NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from lamina.dialects import facts
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops

_MAX_DEPTH = 6
_MAX_TERMS = 2


class Term(NamedTuple):
    vector: SSAValue
    is_signed: bool

    @property
    def load(self) -> Operation | None:
        """The `vector.load` that gave it, if the same elements are there for the rest of its block."""
        op = self.vector.owner
        if not isinstance(op, Operation) or op.name != "vector.load" or not (loop := op.parent_op()):
            return None
        others = (use.operation for use in op.operands[0].uses if not use.operation.name.endswith(("load", "gather")))
        return None if any(map(loop.is_ancestor, others)) else op


def signed_term(vector: SSAValue) -> Term:
    """Zeros are cheaper to extend by, where it cannot be negative."""
    lo, hi = facts.get(vector.owner, facts.RANGE, (-1, -1)) if isinstance(vector.owner, Operation) else (-1, -1)
    return Term(vector, is_signed=lo < 0 or hi >> ops.bits_of(vector) - 1 > 0)


class IndexSum(NamedTuple):
    """In each lane, its constant plus the terms times their factors. Only its low bits need agree with the index."""

    factors: dict[Term, int]
    constants: list[int]

    def plus(self, other: "IndexSum", scale: int = 1) -> "IndexSum":
        factors = self.factors | {term: self.factors.get(term, 0) + scale * c for term, c in other.factors.items()}
        return IndexSum(factors, [a + scale * b for a, b in zip(self.constants, other.constants, strict=True)])

    def fits(self, bits: int) -> bool:
        reach = sum(abs(c) << ops.bits_of(term.vector) - term.is_signed for term, c in self.factors.items())
        return reach + max(map(abs, self.constants)) <= 1 << bits - 1


def index_sum(indices: SSAValue) -> IndexSum | None:
    """None unless that is less work than to take the indices themselves out of their register."""
    found = _taken_apart(indices, _MAX_DEPTH)
    if not found or len(found.factors) > _MAX_TERMS or sum(not term.load for term in found.factors) > 1:
        return None
    # One vector instruction combines two rows of bytes, which lane by lane would crowd the scalar registers.
    return None if sum(ops.bits_of(term.vector) == 8 for term in found.factors) > 1 else found


def _taken_apart(value: SSAValue, depth: int) -> IndexSum | None:
    op, zero = value.owner, IndexSum({}, [0] * (ops.lanes_of(value) or 0))
    if not isinstance(op, Operation) or not depth:
        return None
    match op.name:
        case "arith.constant":
            return IndexSum({}, list(cast(Any, op.properties["value"]).get_values()))
        case "arith.extui" | "arith.extsi" if ops.bits_of(op.operands[0]) > 1:
            return IndexSum({Term(op.operands[0], op.name == "arith.extsi"): 1}, zero.constants)
        case "vector.load":
            return IndexSum({signed_term(value): 1}, zero.constants)
        case "arith.trunci":
            return _taken_apart(op.operands[0], depth - 1)
        case "arith.addi" | "arith.subi":
            a, b = (_taken_apart(operand, depth - 1) for operand in op.operands)
            return a and b and a.plus(b, 1 if op.name == "arith.addi" else -1)
        case "arith.muli" if (factor := constant_of(op.operands[1])) is not None:
            scaled = _taken_apart(op.operands[0], depth - 1)
            return scaled and zero.plus(scaled, factor)
        case _:
            return None
