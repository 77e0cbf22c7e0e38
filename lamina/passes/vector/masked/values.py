"""Arithmetic and tests in masked lanes."""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.analysis.affine.guarantees import may_fault
from lamina.analysis.expr import may_overflow
from lamina.analysis.ranges import FULL
from lamina.dialects.upstream import combining_kind
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.lifting import Lifter
from lamina.passes.vector.widening import LoopWidening
from lamina.scalars import Element

_MIRRORED = {"sgt": "slt", "sge": "sle"}
_MAX_STRIDE = 1 << 32


class MaskedValues(LoopWidening):
    """`mask` has the lanes that are on, or is None if all are. Code that touches memory runs only if at least one is.

    `strides` has the indices that step evenly from lane to lane. Those have a scalar too.
    """

    def __init__(self, loop: Operation, lift: Lifter, varying: set[SSAValue]) -> None:
        super().__init__(loop, lift, varying)
        self.mask: SSAValue | None = None
        self.strides: dict[SSAValue, int] = {self.body.args[0]: 1}

    def stride(self, value: SSAValue) -> int | None:
        return self.strides.get(value) if value in self.varying else 0

    def compute(self, op: Operation) -> None:
        """An op with one result and no effect."""
        result = op.results[0]
        if result in self.varying:
            self.vectors[result] = self._compared(op) if op.name == "arith.cmpi" else self._computed(op)
            if (stride := self._stride_of(op)) is None or abs(stride) > _MAX_STRIDE:
                return
            self.strides[result] = stride
        self.scalars[result] = self.copy(op, [*map(self.scalar, op.operands)], result.type)

    def _stride_of(self, op: Operation) -> int | None:
        strides = [stride for value in op.operands if (stride := self.stride(value)) is not None]
        if len(strides) < len(op.operands) or {ops.bits_of(value) for value in (*op.operands, *op.results)} != {64}:
            return None
        factor = next((n for value in op.operands if (n := constant_of(value)) is not None), None)
        if op.name == "arith.muli" and factor is not None:
            return factor * sum(strides)
        if op.name == "arith.subi":
            return strides[0] - strides[1]
        return sum(strides) if op.name in ("arith.addi", "arith.index_cast") else None

    def _computed(self, op: Operation) -> SSAValue:
        if self.mask is None or not may_fault(op):
            return self.elementwise(op)
        a, b = map(self.vector, op.operands)
        return self.copy(op, [a, self.at.make("arith.select", [self.mask, b, self.at.splat(1, b)])], a.type)

    def _compared(self, op: Operation) -> SSAValue:
        """In a form whose lanes can be narrowed."""
        (a, b), predicate, at = op.operands, ops.predicate_of(op), self.at
        if self.stride(a) == 1 and b not in self.varying and (prefix := self._within_ends(predicate, a, b)):
            return prefix
        if predicate in _MIRRORED:
            return at.compare(_MIRRORED[predicate], self.vector(b), self.vector(a))
        is_check = predicate == "ult" and b not in self.varying and ops.bits_of(a) == 64
        if not (is_check and self.lift(a).range.within(FULL[Element.i32])):
            return self.elementwise(op)
        limit = at.resize(at.make("arith.minui", [self.wide_scalar(b), at.constant(1 << 31, i64)]), 32)
        limits = at.make("vector.broadcast", [limit], ops.shaped(i32, self.lanes))
        return at.compare("ult", at.resize(self.vector(a), 32), limits)

    def _within_ends(self, predicate: str, a: SSAValue, b: SSAValue) -> SSAValue | None:
        """For lanes that count up, from how many of them lie below each end, which is scalar work."""
        at, first = self.at, self.wide_scalar(a)

        def below(end: SSAValue) -> SSAValue:
            count = at.make("arith.minui", [at.make("arith.subi", [end, first]), at.constant(self.lanes, i64)])
            count = at.make("arith.select", [at.compare("slt", first, end), count, at.constant(0, i64)])
            steps = at.constant(range(self.lanes), i32, self.lanes)
            return at.compare("slt", steps, at.make("vector.broadcast", [at.resize(count, 32)], steps.type))

        if predicate == "slt" and not may_overflow(self.lift(a)):
            return below(self.wide_scalar(b))
        if predicate == "ult" and self.lift(b).range.lo >= 0:
            return at.make("arith.andi", [below(self.wide_scalar(b)), self.negated(below(at.constant(0, i64)))])
        return None

    def in_all_lanes(self, condition: SSAValue) -> SSAValue | None:
        """Whether it holds in every lane, on or not, if the first and the last decide that."""
        if condition not in self.varying:
            return self.scalar(condition)
        if not isinstance(op := condition.owner, Operation):
            return None
        if op.name == "arith.andi":
            a, b = map(self.in_all_lanes, op.operands)
            return a and b and self.at.make(op.name, [a, b])
        if op.name != "arith.cmpi" or any(self.stride(v) is None or v.type != ops.INDEX for v in op.operands):
            return None
        if (predicate := ops.predicate_of(op)) == "ult":
            is_monotonic = op.operands[1] not in self.varying and self.lift(op.operands[1]).range.lo >= 0
        else:
            is_monotonic = predicate[0] == "s" and not any(may_overflow(self.lift(value)) for value in op.operands)
        if not is_monotonic:
            return None
        firsts = [*map(self.scalar, op.operands)]
        lasts = [self.at.offset(self.scalar(v), (self.stride(v) or 0) * (self.lanes - 1)) for v in op.operands]
        return self.at.make("arith.andi", [self.at.compare(predicate, *firsts), self.at.compare(predicate, *lasts)])

    def reduced(self, kind: str, vector: SSAValue) -> SSAValue:
        return self.at.make("vector.reduction", [vector], ops.element_of(vector), kind=combining_kind(kind))

    def negated(self, condition: SSAValue) -> SSAValue:
        return self.at.make("arith.xori", [condition, self.at.splat(1, condition)])

    def where(self, condition: SSAValue) -> SSAValue:
        """The lanes that are on, and in which it holds."""
        return condition if self.mask is None else self.at.make("arith.andi", [self.mask, condition])

    def lanes_on(self) -> SSAValue:
        return self.mask or self.at.constant(1, i1, self.lanes)

    def blended(self, new: SSAValue, old: SSAValue) -> SSAValue:
        return new if self.mask is None else self.at.make("arith.select", [self.mask, new, old])

    @contextmanager
    def inside(self, block: Block, mask: SSAValue | None) -> Generator[None]:
        outside = self.at, self.vectors, self.mask
        self.at, self.vectors, self.mask = Cursor(block), self.vectors.new_child(), mask
        self.at.location = outside[0].location
        yield
        self.at, self.vectors, self.mask = outside

    def block(
        self, types: Sequence[Attribute], fill: Callable[..., Sequence[SSAValue]], end: str = "scf.yield"
    ) -> Block:
        """`fill` takes its arguments, and gives what it passes on."""
        with self.inside(block := Block(arg_types=types), self.mask):
            passed = fill(*block.args)
            self.at.add(ops.create(end, passed))
        return block

    def either(
        self, condition: SSAValue, first: Callable[[], Sequence[SSAValue]], second: Callable[[], Sequence[SSAValue]]
    ) -> Sequence[SSAValue]:
        blocks = self.block([], first), self.block([], second)
        assert blocks[0].last_op
        return self.at.add(ops.with_blocks("scf.if", [condition], blocks[0].last_op.operand_types, *blocks)).results
