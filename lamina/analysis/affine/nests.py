"""The shape of loop nests: counters, bounds, conditions, trip counts and perfect bands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineConstraintKind, AffineMap

from lamina.analysis.affine.forms import Form, Reader, forms_of
from lamina.dialects.regions import ops_directly_in
from lamina.dialects.upstream.affine import ForOp, IfOp, ParallelOp


@dataclass(frozen=True)
class Span:
    """A counter that steps from the greatest of `lower` up to, and short of, the least of `upper`."""

    counter: SSAValue
    lower: Sequence[Form]
    upper: Sequence[Form]
    step: int

    @property
    def constraints(self) -> list[Form]:
        """The forms that the bounds keep at zero or above."""
        own = Form.leaf(self.counter)
        return [own - bound for bound in self.lower] + [bound - own - 1 for bound in self.upper]

    @property
    def count(self) -> int | None:
        """The number of rounds, if that is the same number every time."""
        return self.max_count if self.max_count == 0 or None not in self._counts else None

    @property
    def max_count(self) -> int | None:
        """A number that the rounds never exceed, as a tile's size is."""
        return min((count for count in self._counts if count is not None), default=None)

    @property
    def _counts(self) -> list[int | None]:
        gaps = [(end - start).constant for start in self.lower for end in self.upper]
        return [None if gap is None else max(-(-gap // self.step), 0) for gap in gaps]

    @property
    def values(self) -> set[SSAValue]:
        """Those that the bounds depend on."""
        return {value for bound in (*self.lower, *self.upper) for value in bound.values}


def counter(loop: ForOp) -> SSAValue:
    return loop.body.block.args[0]


def step(loop: ForOp) -> int:
    return loop.step.value.data


def lower(loop: ForOp) -> list[Form]:
    return forms_of(loop.lower_map, loop.lower_operands)


def upper(loop: ForOp) -> list[Form]:
    return forms_of(loop.upper_map, loop.upper_operands)


def span(loop: ForOp) -> Span:
    return Span(counter(loop), lower(loop), upper(loop), step(loop))


def spans(op: Operation, reader: Reader) -> list[Span]:
    """The counters of any kind of loop. The step of an `scf.for` is 1 unless it is a known number."""
    if isinstance(op, ForOp):
        starts, ends = reader.results(op.lower_map, op.lower_operands), reader.results(op.upper_map, op.upper_operands)
        return [Span(counter(op), starts, ends, step(op))]
    if isinstance(op, ParallelOp):
        lowers = [reader.results(map, op.lower_operands) for map in op.lower_maps]
        uppers = [reader.results(map, op.upper_operands) for map in op.upper_maps]
        return list(map(Span, op.body.block.args, lowers, uppers, op.steps))
    if op.name == "scf.for" and isinstance(op.operands[0].type, IndexType) and "unsignedCmp" not in op.properties:
        start, end, stride = map(reader.value, op.operands[:3])
        return [Span(op.regions[0].block.args[0], [start], [end], max(stride.constant or 1, 1))]
    return []


def condition(branch: IfOp, reader: Reader) -> list[Form]:
    """The forms that are all zero or above just where an `affine.if` takes its first branch."""
    held = branch.condition.data
    forms: list[Form] = []
    for each in held.constraints:
        lhs, rhs = reader.results(AffineMap(held.num_dims, held.num_symbols, (each.lhs, each.rhs)), branch.operands)
        forms += [] if each.kind is AffineConstraintKind.le else [lhs - rhs]
        forms += [] if each.kind is AffineConstraintKind.ge else [rhs - lhs]
    return forms


def trip_count(loop: ForOp) -> int | None:
    return span(loop).count


def body_ops(loop: Operation) -> list[Operation]:
    """Without the terminator."""
    return list(loop.regions[0].block.ops)[:-1]


def perfect_band(loop: ForOp) -> list[ForOp]:
    """The loop, and each loop that is the whole body of the one before. None of them carries values."""
    band: list[ForOp] = []
    inside: Sequence[Operation] = [loop]
    while len(inside) == 1 and isinstance(only := inside[0], ForOp) and not only.inits:
        band.append(only)
        inside = body_ops(only)
    return band


def outermost_loops(root: Operation) -> list[ForOp]:
    """The `affine.for` loops under `root` that have no other between them and it."""
    found: list[ForOp] = []
    for op in ops_directly_in(root):
        found += [op] if isinstance(op, ForOp) else outermost_loops(op)
    return found


def inner_loops(loop: ForOp) -> list[ForOp]:
    """The loops that stand directly in its body."""
    return [op for op in loop.body.block.ops if isinstance(op, ForOp)]


def is_innermost(loop: ForOp) -> bool:
    return not any(isinstance(op, ForOp) for op in loop.body.walk())


def ancestors(op: Operation) -> Iterator[tuple[Operation, Block]]:
    """Each op around this one, from the inside out, with the block of it that leads here."""
    while (block := op.parent) and (holder := block.parent_op()):
        yield holder, block
        op = holder


def loops_around(op: Operation) -> list[ForOp]:
    """Outermost first."""
    return [holder for holder, _ in ancestors(op) if isinstance(holder, ForOp)][::-1]


def is_inside(value: SSAValue, op: Operation) -> bool:
    """Whether the value is defined in one of the op's regions."""
    return value.owner is not op and op.is_ancestor(value.owner)
