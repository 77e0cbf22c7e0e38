"""Narrowing for code that becomes C: whole words, signed where that fits, and marked where they cannot overflow."""

from xdsl.dialects.arith import IntegerOverflowAttr, IntegerOverflowFlag
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, Operation, SSAValue

from lamina.analysis.expr import Expr, assume, kept_whole, terms_of
from lamina.analysis.ranges import Range
from lamina.dialects import facts
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.vector.narrowing import Narrowing, exact_ranges, fits, is_indices
from lamina.target import MAX_GPU_ELEMENTS

_NO_SIGNED_WRAP = {"overflowFlags": IntegerOverflowAttr([IntegerOverflowFlag.NSW])}
_MAX_DISTANCE = 1 << 24


def as_address(index: Expr) -> Expr:
    """The index of an element on a GPU, whose low 32 bits are all there is to it. Neighbours share all but a number."""
    distance = number if abs(number := terms_of(index)[1]) <= _MAX_DISTANCE else 0
    if fits(index.range, 32):
        return kept_whole(index - distance) + distance
    return assume(index - distance, Range(-_MAX_DISTANCE, MAX_GPU_ELEMENTS + _MAX_DISTANCE)) + distance


class Words(Narrowing):
    def cheapened(self, expr: Expr) -> Expr:
        """The driver knows its own best way to divide."""
        return expr

    def is_signed(self, expr: Expr) -> bool:
        return all(fits(known, self.widths[expr]) for known in exact_ranges(expr))

    def extends_sign(self, known: Range, bits: int) -> bool:
        return known.lo < 0 or (bits >= 32 and fits(known, bits))

    def flags(self, expr: Expr) -> dict[str, Attribute]:
        if expr.op == "mul":
            a, b = (arg.range.magnitude for arg in expr.args)
            reach = max(a * b, a, b)
        else:  # the terms may be added in any order, and negated
            terms, constant = self.terms(expr)
            ends = [(constant, 0), *((c * term.range.lo, c * term.range.hi) for term, c in terms.items())]
            reach = max(sum(max(*pair, 0) for pair in ends), -sum(min(*pair, 0) for pair in ends))
        return dict(_NO_SIGNED_WRAP) if reach < 1 << self.widths[expr] - 1 else {}

    def compute(self, expr: Expr, lanes: int | None) -> SSAValue:
        """States the ranges that show a `min` of a `max` to be a clamp."""
        if expr.op == "min" and any(arg.op == "max" for arg in expr.args):
            for bound in (arg for arg in expr.args if not arg.is_constant):
                if isinstance(op := self.value(bound, self.widths[expr], lanes).owner, Operation):
                    facts.put(op, facts.RANGE, bound.range[:2])
        return super().compute(expr, lanes)


class LaneWords(Words):
    """Of a GPU's vectors."""

    def __init__(self, holder: Operation) -> None:
        self.addresses = {op for op in list(holder.walk()) if is_indices(op, 2) and _join_offset(op)}
        super().__init__(holder, least_bits=32)

    def root_of(self, op: Operation, position: int) -> Expr:
        root = super().root_of(op, position)
        return as_address(root) if op in self.addresses and position == 2 else root


def _join_offset(access: Operation) -> bool:
    """Adds the offset of a gather or a scatter to its indices, if every lane's sum is then that of an element."""
    _, offset, indices, mask, _ = access.operands
    if not constant_of(mask) or ops.bits_of(indices) != 64:
        return False
    at = Cursor(access)
    shared = at.make("vector.broadcast", [at.cast("arith.index_cast", offset, i64)], indices.type)
    access.operands[1], access.operands[2] = at.constant(0, ops.INDEX), at.make("arith.addi", [shared, indices])
    return True
