"""Questions that the rules ask about where a value comes from."""

from xdsl.ir import Operation, SSAValue

from lamina.analysis.ranges import Range
from lamina.dialects import facts
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.vector.cursor import Cursor


def made_by(value: SSAValue, *names: str) -> Operation | None:
    op = value.owner
    return op if isinstance(op, Operation) and op.name in names else None


def by_constant(value: SSAValue, name: str) -> tuple[SSAValue, float | None]:
    """The first operand and the constant second one, if the value comes from such an op; or else itself and None."""
    op = made_by(value, name)
    number = constant_of(op.operands[1]) if op else None
    return op.operands[0] if op and number is not None else value, number


def picked_from(value: SSAValue) -> SSAValue | None:
    """The one vector of whose lanes the value is a choice."""
    op = made_by(value, "vector.shuffle")
    return op.operands[0] if op and op.operands[0] is op.operands[1] else None


def shuffled_load(value: SSAValue) -> Operation | None:
    """The `vector.load`, if the value is a choice of its lanes."""
    source = picked_from(value)
    return made_by(source, "vector.load") if source else None


def parts_of(value: SSAValue) -> list[SSAValue]:
    """The vectors that were put end to end to make it."""
    op = made_by(value, "vector.shuffle")
    if op and ops.mask_of(op) == tuple(range(sum(ops.lanes_of(operand) or 0 for operand in op.operands))):
        return [part for operand in op.operands for part in parts_of(operand)]
    return [value]


def stated_range(value: SSAValue) -> Range | None:
    stated = facts.get(value.owner, facts.RANGE) if isinstance(value.owner, Operation) else None
    return stated and Range(*stated)


def unextended(value: SSAValue) -> tuple[SSAValue, Range] | None:
    """The narrower integer that the value extends, and its range."""
    if not (op := made_by(value, "arith.extui", "arith.extsi")) or (bits := ops.bits_of(op.operands[0])) == 1:
        return None
    full = Range(0, 2**bits - 1) if op.name == "arith.extui" else Range(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    stated = stated_range(op.operands[0])
    return op.operands[0], stated if stated and stated.within(full) else full


def half_width(at: Cursor, extended: SSAValue) -> SSAValue:
    """The same extension, to half as many bits."""
    op = ops.owner(extended)
    return at.resize(op.operands[0], ops.bits_of(extended) // 2, signed=op.name == "arith.extsi")


def is_short(value: SSAValue) -> bool:
    """Whether the value extends one that 16 signed bits would hold."""
    found = unextended(value)
    return found is not None and found[1].within(Range(-(2**15), 2**15 - 1))
