"""Takes an index apart into the terms that each loop around it adds.

An address is then one step for each term, outermost first, so that each loop inherits a pointer to its row. Left as one
sum, LLVM regroups the terms by how often they occur, and keeps the whole sum in the inner loop.
"""

from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from lamina.dialects.upstream.defining import constant_of
from lamina.integers import wrapped
from lamina.passes import ops

_MAX_TERMS = 12


class Term(NamedTuple):
    value: SSAValue
    is_negated: bool


class Addresses:
    def __init__(self) -> None:
        self._depths: dict[SSAValue | Block, int] = {}

    def terms(self, index: SSAValue) -> tuple[list[Term], int]:
        """Those that vary, outermost first, and a constant."""
        terms, constant, pending = list[Term](), 0, [Term(index, False)]
        while pending:
            value, is_negated = term = pending.pop()
            name = value.owner.name if isinstance(value.owner, Operation) else None
            if (number := constant_of(value)) is not None:
                constant += -int(number) if is_negated else int(number)
            elif name == "arith.index_cast" and ops.bits_of(source := ops.owner(value).operands[0]) == 64:
                pending.append(Term(source, is_negated))
            elif name in ("arith.addi", "arith.subi") and len(terms) + len(pending) < _MAX_TERMS:
                a, b = ops.owner(value).operands
                pending += [Term(b, is_negated != (name == "arith.subi")), Term(a, is_negated)]
            else:
                terms.append(term)
        return sorted(terms, key=lambda term: self._depth(term.value)), wrapped(constant)

    def _depth(self, root: SSAValue) -> int:
        """Of the innermost block that the value cannot leave."""
        depths, pending = self._depths, [root]
        while pending:
            value, owner = pending[-1], pending[-1].owner
            is_pure = isinstance(owner, Operation) and owner.name.startswith("arith.")
            operands = owner.operands if isinstance(owner, Operation) and is_pure and value not in depths else ()
            if missing := [operand for operand in operands if operand not in depths]:
                pending += missing
                continue
            if value not in depths:
                block = owner if isinstance(owner, Block) else owner.parent
                depths[value] = max(map(depths.__getitem__, operands), default=0) if is_pure else self._nesting(block)
            pending.pop()
        return depths[root]

    def _nesting(self, block: Block | None) -> int:
        if block is not None and block not in self._depths:
            self._depths[block] = 1 + self._nesting(block.parent_block())
        return 0 if block is None else self._depths[block]
