"""What the passes for plain functions build with: folded index arithmetic, loops, conditionals and assertions."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, FileLineColLoc, FunctionType, MemRefType, StringAttr, f64, i1, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind
from xdsl.rewriter import Rewriter

from lamina.analysis.affine.forms import Atom, Form
from lamina.dialects.regions import values_of
from lamina.dialects.upstream import combining_kind
from lamina.dialects.upstream.defining import SEGMENT_SIZES, segment_sizes
from lamina.dialects.verify.invalid import message_at
from lamina.integers import wrapped
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.ops import Index, number_or_value

_TERMS = {
    AffineBinaryOpKind.Mul: "arith.muli",
    AffineBinaryOpKind.FloorDiv: "arith.floordivsi",
    AffineBinaryOpKind.CeilDiv: "arith.ceildivsi",
}


class Code(Cursor):
    """Adds ops before an op, whose location they take, or at the end of a block."""

    def __init__(self, origin: Operation, block: Block | None = None) -> None:
        super().__init__(block or origin)
        self.origin = origin

    def add(self, op: Operation) -> Operation:
        location = op.location if isinstance(op.location, FileLineColLoc) else self.origin.location
        super().add(op).location = location
        return op

    def splat(self, value: float, like: SSAValue) -> SSAValue:
        """A dense constant cannot hold lanes of more than 64 bits."""
        if ops.bits_of(like) <= 64 or not ops.lanes_of(like):
            return super().splat(value, like)
        return self.make("vector.broadcast", [self.constant(value, ops.element_of(like))], like.type)

    def on_stack(self, element: Attribute, *shape: int) -> SSAValue:
        return self.make("memref.alloca", [], MemRefType(element, shape), **{SEGMENT_SIZES: segment_sizes(0, 0)})

    def negated(self, condition: SSAValue) -> SSAValue:
        return self.make("arith.xori", [condition, self.splat(1, condition)])

    def in_all_lanes(self, condition: SSAValue) -> SSAValue:
        if not ops.lanes_of(condition):
            return condition
        return self.make("vector.reduction", [condition], i1, kind=combining_kind("and"))

    def index(self, index: Index) -> SSAValue:
        return self.constant(index, ops.INDEX) if isinstance(index, int) else index

    def real(self, *factors: Index) -> SSAValue:
        """Their product as an `f64`, which cannot wrap, and is exact at the size of any memref."""
        wholes = (self.cast("arith.index_cast", self.index(factor), i64) for factor in factors)
        return self.chain("arith.mulf", (self.cast("arith.sitofp", whole, f64) for whole in wholes))

    def sum(self, *terms: Index) -> Index:
        return self._folded("arith.addi", terms, sum(term for term in terms if isinstance(term, int)), 0)

    def product(self, *factors: Index) -> Index:
        number = reduce(int.__mul__, (factor for factor in factors if isinstance(factor, int)), 1)
        return self._folded("arith.muli", factors, number, 1) if number else 0

    def _folded(self, name: str, operands: Sequence[Index], number: int, neutral: int) -> Index:
        number = wrapped(number)
        if not (values := [operand for operand in operands if not isinstance(operand, int)]):
            return number
        return self.chain(name, values if number == neutral else [*values, self.index(number)])

    def chain(self, name: str, values: Iterable[SSAValue]) -> SSAValue:
        return reduce(lambda a, b: self.make(name, [a, b]), values)

    def test(self, predicate: str, a: Index, b: Index) -> SSAValue:
        return self.compare(predicate, self.index(a), self.index(b))

    def evaluate(self, form: Form) -> Index:
        return self.sum(*(self.product(self._atom(atom), factor) for atom, factor in form.terms.items()), form.offset)

    def _atom(self, atom: Atom) -> Index:
        if isinstance(atom, SSAValue):
            return atom if atom.type == ops.INDEX else self.cast("arith.index_cast", atom, ops.INDEX)
        a, b = self.index(self.evaluate(atom.lhs)), self.index(self.evaluate(atom.rhs))
        if atom.kind is AffineBinaryOpKind.Mod:
            return self.sum(a, self.product(self.make("arith.floordivsi", [a, b]), b, -1))
        return self.make(_TERMS[atom.kind], [a, b])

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
        blocks = self._block([], body), Block()
        Code(self.origin, blocks[1]).add(ops.create("scf.yield", otherwise))
        return self.add(ops.with_blocks("scf.if", [condition], [value.type for value in otherwise], *blocks)).results

    def _block(self, types: Sequence[Attribute], body: Callable[..., Sequence[SSAValue] | None]) -> Block:
        inside = Code(self.origin, block := Block(arg_types=types))
        inside.add(ops.create("scf.yield", body(inside, *block.args) or ()))
        return block

    def require(self, condition: SSAValue, cause: str, culprit: Operation | None = None) -> None:
        """Fails the call unless the condition holds, with an error at the culprit, by default the origin."""
        self.add(ops.create("cf.assert", [condition], msg=StringAttr(message_at(culprit or self.origin, cause))))


def as_memref(type: Attribute) -> MemRefType | None:
    return cast(MemRefType, type) if isinstance(type, MemRefType) else None


def shape_of(memref: SSAValue) -> tuple[int, ...]:
    return cast(MemRefType, memref.type).get_shape()


def name_of(memref: SSAValue) -> str:
    """For a message."""
    return f"`%{memref.name_hint}`" if memref.name_hint else f"a `{memref.type}`"


def mixed(static: Iterable[int], dynamic: Iterable[SSAValue]) -> list[Index]:
    """The list that upstream writes as numbers, with a mark for each place that an operand fills."""
    operands = iter(dynamic)
    return [number_or_value(next(operands)) if number == DYNAMIC_INDEX else number for number in static]


def inline_block(code: Code, block: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
    """Moves the block's ops to the code, all but its terminator, whose operands it gives."""
    for old, new in zip(block.args, arguments, strict=True):
        new.name_hint = new.name_hint or old.name_hint
        old.replace_all_uses_with(new)
    *body, end = block.ops
    for op in body:
        code.add(block.detach_op(op))
    return list(end.operands)


def retyped(value: SSAValue, type: Attribute) -> SSAValue:
    return value if type == value.type else Rewriter.replace_value_with_new_type(value, type)


def change_types(op: Operation, changed: Callable[[Attribute], Attribute]) -> None:
    """Of the values that the op defines, and of a function."""
    for value in values_of(op):
        retyped(value, changed(value.type))
    if isinstance(op, func.FuncOp):
        inputs, outputs = ([*map(changed, types)] for types in (op.function_type.inputs, op.function_type.outputs))
        op.function_type = FunctionType.from_lists(inputs, outputs)


def replace(op: Operation, results: Sequence[SSAValue] = ()) -> None:
    """Erases an op whose replacement has been added."""
    for old, new in zip(op.results, results, strict=True):
        new.name_hint = new.name_hint or old.name_hint
        old.replace_all_uses_with(new)
    op.detach()
    op.erase()
