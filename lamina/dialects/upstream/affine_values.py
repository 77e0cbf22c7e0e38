"""Which values an affine map may take, by upstream's rules.

A symbol keeps its value through the loops of a function: it is defined directly in the function, or computed from
symbols without effects. A dim is a symbol, the counter of an `affine` loop, or an affine function of dims.
"""

from enum import IntEnum

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsolatedFromAbove, is_side_effect_free, is_speculatable

from lamina.dialects.traits import has_trait

_FUNCTIONS_OF_DIMS = ("affine.apply", "affine.delinearize_index", "affine.linearize_index")


class Role(IntEnum):
    """Each may stand for those before it."""

    NONE = 0
    DIM = 1
    SYMBOL = 2


def _is_top_level(block: Block | None) -> bool:
    scope = block.parent_op() if block else None
    return scope is None or has_trait(type(scope), IsolatedFromAbove)


class Roles:
    """Remembers its answers, so a value must not move into a loop while it is in use."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, Role] = {}

    def of(self, value: SSAValue) -> Role:
        if (role := self._known.get(value)) is not None:
            return role
        pending = [value]
        while pending:
            if (current := pending[-1]) not in self._known:
                self._known[current] = Role.NONE  # which ends a cycle in a dead block
                pending += self._sources(current)
            if pending[-1] is current:
                self._known[current] = self._known[current] or self._role(current)
                pending.pop()
        return self._known[value]

    def _sources(self, value: SSAValue) -> list[SSAValue]:
        op = value.owner
        if not isinstance(op, Operation) or _is_top_level(op.parent):
            return []
        return [operand for operand in op.operands if operand not in self._known]

    def _role(self, value: SSAValue) -> Role:
        op = value.owner
        if not isinstance(value.type, IndexType):
            return Role.NONE
        if _is_top_level(op.parent if isinstance(op, Operation) else op):
            return Role.SYMBOL
        if not isinstance(op, Operation):
            loop = op.parent_op()
            is_counter = loop and (
                loop.name == "affine.parallel" or (loop.name == "affine.for" and value is op.args[0])
            )
            return Role.DIM if is_counter else Role.NONE
        least = min((self._known[operand] for operand in op.operands), default=Role.SYMBOL)
        if op.name in _FUNCTIONS_OF_DIMS:
            return least
        if op.name == "memref.dim":
            return Role.SYMBOL if self._has_fixed_sizes(op.operands[0]) else Role.NONE
        is_pure = least is Role.SYMBOL and is_side_effect_free(op) and is_speculatable(op)
        return Role.SYMBOL if is_pure else Role.NONE

    def _has_fixed_sizes(self, memref: SSAValue) -> bool:
        op = memref.owner
        if not isinstance(op, Operation):
            return _is_top_level(op)
        if _is_top_level(op.parent) or op.name == "memref.cast":
            return _is_top_level(op.parent) or self._has_fixed_sizes(op.operands[0])
        sizes = op.operands if op.name == "memref.alloc" else getattr(op, "sizes", None)
        return sizes is not None and all(self.of(size) is Role.SYMBOL for size in sizes)
