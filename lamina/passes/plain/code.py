"""What the passes for plain functions build with: folded index arithmetic, loops, conditionals and assertions."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, FileLineColLoc, MemRefType, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.dialects.upstream.defining import constant_of
from lamina.errors import pointing_at
from lamina.passes import ops
from lamina.passes.vector.cursor import Cursor

Index = int | SSAValue


class Code(Cursor):
    """Adds ops before an op, whose location they take, or at the end of a block."""

    def __init__(self, origin: Operation, block: Block | None = None) -> None:
        super().__init__(block or origin)
        self.origin = origin

    def add(self, op: Operation) -> Operation:
        op.location = self.origin.location
        return super().add(op)

    def index(self, index: Index) -> SSAValue:
        return self.constant(index, ops.INDEX) if isinstance(index, int) else index

    def sum(self, *terms: Index) -> Index:
        return self._folded("arith.addi", terms, sum(term for term in terms if isinstance(term, int)), 0)

    def product(self, *factors: Index) -> Index:
        number = reduce(int.__mul__, (factor for factor in factors if isinstance(factor, int)), 1)
        return self._folded("arith.muli", factors, number, 1) if number else 0

    def _folded(self, name: str, operands: Sequence[Index], number: int, neutral: int) -> Index:
        number = (number + 2**63) % 2**64 - 2**63
        if not (values := [operand for operand in operands if not isinstance(operand, int)]):
            return number
        return self.chain(name, values if number == neutral else [*values, self.index(number)])

    def chain(self, name: str, values: Iterable[SSAValue]) -> SSAValue:
        return reduce(lambda a, b: self.make(name, [a, b]), values)

    def test(self, predicate: str, a: Index, b: Index) -> SSAValue:
        return self.compare(predicate, self.index(a), self.index(b))

    def extent(self, memref: SSAValue, axis: int) -> Index:
        static = shape_of(memref)[axis]
        return self.make("memref.dim", [memref, self.index(axis)]) if static == DYNAMIC_INDEX else static

    def loop(
        self,
        bounds: tuple[Index, Index, Index],
        body: Callable[..., Sequence[SSAValue] | None],
        initial: Sequence[SSAValue] = (),
    ) -> Sequence[SSAValue]:
        """An `scf.for` from a start to a stop by a step. `body(code, counter, *carried)` gives the next values."""
        types = [value.type for value in initial]
        block = self._block([ops.INDEX, *types], body)
        return self.add(ops.with_blocks("scf.for", [*map(self.index, bounds), *initial], types, block)).results

    def when(
        self,
        condition: SSAValue,
        body: Callable[["Code"], Sequence[SSAValue] | None],
        otherwise: Sequence[SSAValue] = (),
    ) -> Sequence[SSAValue]:
        """An `scf.if` that gives what `body(code)` does, or else `otherwise`."""
        blocks = self._block([], body), self._block([], lambda _: otherwise)
        return self.add(ops.with_blocks("scf.if", [condition], [value.type for value in otherwise], *blocks)).results

    def _block(self, types: Sequence[Attribute], body: Callable[..., Sequence[SSAValue] | None]) -> Block:
        inside = Code(self.origin, block := Block(arg_types=types))
        inside.add(ops.create("scf.yield", body(inside, *block.args) or ()))
        return block

    def require(self, condition: SSAValue, cause: str, culprit: Operation | None = None) -> None:
        """Fails the call unless the condition holds, with an error at the culprit, by default the origin."""
        self.add(ops.create("cf.assert", [condition], msg=StringAttr(message_at(culprit or self.origin, cause))))


def message_at(op: Operation, cause: str) -> str:
    """A diagnostic that points at the op, or else at the nearest op around it whose place is known."""
    while not isinstance(at := op.location, FileLineColLoc):
        if not (parent := op.parent_op()):
            return cause
        op = parent
    return pointing_at(cause, at.filename.data, at.line.data, at.column.data)


def folded(value: SSAValue) -> Index:
    number = constant_of(value)
    return value if number is None else int(number)


def is_memref(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType)


def shape_of(memref: SSAValue) -> tuple[int, ...]:
    return cast(MemRefType, memref.type).get_shape()


def name_of(memref: SSAValue) -> str:
    """For a message."""
    return f"`%{memref.name_hint}`" if memref.name_hint else f"a `{memref.type}`"


def mixed(static: Iterable[int], dynamic: Iterable[SSAValue]) -> list[Index]:
    """The list that upstream writes as numbers, with a mark for each place that an operand fills."""
    operands = iter(dynamic)
    return [folded(next(operands)) if number == DYNAMIC_INDEX else number for number in static]


def replace(op: Operation, results: Sequence[SSAValue] = ()) -> None:
    """Erases an op whose replacement has been added."""
    for old, new in zip(op.results, results, strict=True):
        old.replace_all_uses_with(new)
    op.detach()
    op.erase()
