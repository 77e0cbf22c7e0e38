"""What the vectorizers share: a copy of a loop's body in which each value that differs between rounds is a vector."""

from collections import ChainMap
from collections.abc import Hashable, Iterable, Sequence
from functools import cache

from xdsl.dialects.builtin import VectorType, i1, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.dialects import facts
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.lifting import Lifter

_MAX_SPLIT_DEPTH = 8  # of sums and products in an address


def varying_values(arguments: Iterable[SSAValue], body: Block) -> set[SSAValue]:
    """The values that may differ where these do. An inner loop's counter does not, and what it carries does."""
    varying = set(arguments)
    for op in body.walk():
        if op.regions:
            varying.update(op.results, op.regions[0].block.args[1:])
        elif not varying.isdisjoint(op.operands):
            varying.update(op.results)
    return varying


@cache
def vector_of(element: Attribute, shape: tuple[int, ...]) -> Attribute:
    """The lanes of an index are `i64`."""
    return VectorType(i64 if element == ops.INDEX else element, shape)


class Widening:
    """Adds ops at `at`. A value of the old body has a scalar, which is that of lane 0, or a vector, or both.

    A subclass says what becomes of each op, and above all of loads and stores.
    """

    def __init__(self, loop: Operation, shape: tuple[int, ...], varying: set[SSAValue]) -> None:
        self.shape, self.varying = shape, varying
        self.scalars: dict[SSAValue, SSAValue] = {}
        self.vectors: ChainMap[Hashable, SSAValue] = ChainMap()  # by block, so that each dominates its uses
        self.at = Cursor(loop)

    def widen_block(self, block: Block) -> None:
        raise NotImplementedError

    def scalar(self, value: SSAValue) -> SSAValue:
        return self.scalars.get(value, value)

    def wide_scalar(self, value: SSAValue) -> SSAValue:
        scalar = self.scalar(value)
        return self.at.make("arith.index_cast", [scalar], i64) if value.type == ops.INDEX else scalar

    def vector_type(self, value: SSAValue) -> Attribute:
        return vector_of(value.type, self.shape)

    def vector(self, value: SSAValue) -> SSAValue:
        if value not in self.vectors:
            is_dense = len(self.shape) == 1 and ops.bits_of(value) <= 64  # no dense constant has wider lanes
            if is_dense and (number := constant_of(self.scalar(value))) is not None:
                made = self.at.constant(number, i64 if value.type == ops.INDEX else value.type, *self.shape)
            else:
                made = self.at.make("vector.broadcast", [self.wide_scalar(value)], self.vector_type(value))
            self.vectors[value] = made
        return self.vectors[value]

    def counted(self, counter: SSAValue, steps: SSAValue) -> SSAValue:
        """A counter in every lane, given how far each is from lane 0."""
        return self.at.make(
            "arith.addi", [self.at.make("vector.broadcast", [self.wide_scalar(counter)], steps.type), steps]
        )

    def copy(self, op: Operation, operands: Sequence[SSAValue], result: Attribute) -> SSAValue:
        new = op.create(operands=operands, result_types=[result], properties=op.properties, attributes=op.attributes)
        return self.at.add(new).results[0]

    def elementwise(self, op: Operation) -> SSAValue:
        operands, type = [self.vector(value) for value in op.operands], self.vector_type(op.results[0])
        if not op.name.startswith("arith.index_cast"):
            return self.copy(op, operands, type)
        old, new = ops.bits_of(op.operands[0]), ops.bits_of(op.results[0])
        name = "trunci" if new < old else "extui" if op.name.endswith("ui") else "extsi"
        return operands[0] if new == old else self.at.make(f"arith.{name}", operands, type)

    def open_block(self, old: Block) -> Block:
        """Moves into a new block, in which a loop's counter stays a scalar and its carried values are vectors."""
        block = Block(arg_types=[*old.arg_types[:1], *map(self.vector_type, old.args[1:])])
        self.at = Cursor(block)
        self.vectors = self.vectors.new_child(dict(zip(old.args[1:], block.args[1:], strict=True)))
        for before, after in zip(old.args[:1], block.args, strict=False):
            self.scalars[before], after.name_hint = after, before.name_hint
        return block

    def widened(self, old: Block) -> Block:
        """A new block for a nested one."""
        outside, vectors, block = self.at, self.vectors, self.open_block(old)
        self.widen_block(old)
        self.at, self.vectors = outside, vectors
        return block


class LoopWidening(Widening):
    """Of an `scf.for` over flat buffers, with the lanes that `lamina.vectorize` gives it."""

    def __init__(self, loop: Operation, lift: Lifter, varying: set[SSAValue]) -> None:
        self.loop, self.lift, self.body = loop, lift, loop.regions[0].block
        self.lanes: int = facts.get(loop, facts.VECTORIZE)
        super().__init__(loop, (self.lanes,), varying)
        self.steps = self.at.constant(range(self.lanes), i64, self.lanes)
        facts.put(ops.owner(self.steps), facts.RANGE, (0, self.lanes - 1))

    def scattered(self, index: SSAValue) -> list[SSAValue]:
        """The offset, the indices and the mask of a gather or a scatter."""
        shared, own = self.split(index, _MAX_SPLIT_DEPTH)
        return [self.at.make("arith.index_cast", [shared], ops.INDEX), own, self.at.constant(1, i1, self.lanes)]

    def split(self, value: SSAValue, depth: int) -> tuple[SSAValue, SSAValue]:
        """An integer as a scalar that all lanes share plus a vector, which neighbours have in common."""
        at, op = self.at, value.owner
        if value is self.body.args[0]:
            return self.wide_scalar(value), self.steps
        if value not in self.varying:
            return self.wide_scalar(value), at.constant(0, i64, self.lanes)
        if depth and isinstance(op, Operation) and facts.RANGE not in op.attributes:
            if op.name == "arith.index_cast" and ops.bits_of(op.operands[0]) == 64:
                return self.split(op.operands[0], depth)
            if op.name in ("arith.addi", "arith.subi"):
                a, b = (self.split(operand, depth - 1) for operand in op.operands)
                return at.make(op.name, [a[0], b[0]]), at.make(op.name, [a[1], b[1]])
            if op.name == "arith.muli" and not self.varying.issuperset(op.operands):
                factor, rest = sorted(op.operands, key=self.varying.__contains__)
                a, b = self.split(rest, depth - 1), (self.wide_scalar(factor), self.vector(factor))
                return at.make(op.name, [a[0], b[0]]), at.make(op.name, [a[1], b[1]])
        return at.constant(0, i64), self.vector(value)
