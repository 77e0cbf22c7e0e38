"""Questions that the rules ask about where a value comes from."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from lamina.analysis import ranges
from lamina.analysis.ranges import Range
from lamina.dialects import facts
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.vector.cursor import Cursor
from lamina.scalars import I64


def made_by(value: SSAValue, *names: str) -> Operation | None:
    op = value.owner
    return op if isinstance(op, Operation) and op.name in names else None


def by_constant(value: SSAValue, name: str) -> tuple[SSAValue, float | None]:
    """The first operand and the constant second one, if the value comes from such an op; or else itself and None."""
    op = made_by(value, name)
    number = constant_of(op.operands[1]) if op else None
    return op.operands[0] if op and number is not None else value, number


def picked_from(value: SSAValue) -> SSAValue | None:
    """The one vector of whose lanes the value is a choice, if the mask numbers them as that vector does."""
    op = made_by(value, "vector.shuffle")
    is_pick = op and op.operands[0] is op.operands[1] and max(ops.mask_of(op)) < (ops.lanes_of(op.operands[0]) or 0)
    return op.operands[0] if op and is_pick else None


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


def is_splat(value: SSAValue) -> bool:
    if cast := made_by(value, "arith.extui", "arith.extsi", "arith.trunci"):
        return is_splat(cast.operands[0])
    return constant_of(value) is not None or made_by(value, "vector.broadcast") is not None


def stated_range(value: SSAValue) -> Range | None:
    stated = facts.get(value.owner, facts.RANGE) if isinstance(value.owner, Operation) else None
    return stated and Range(*stated)


def range_of(value: SSAValue) -> Range:
    """As a signed integer. Only an extension is known to be less than its type's."""
    op, full = made_by(value, "arith.extui", "arith.extsi"), _signed(ops.bits_of(value))
    if not op or (bits := ops.bits_of(op.operands[0])) == 1:
        return full
    extended = Range(0, 2**bits - 1) if op.name == "arith.extui" else _signed(bits)
    stated = stated_range(op.operands[0])
    return stated if stated and stated.within(extended) else extended


def _signed(bits: int) -> Range:
    return Range(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def is_short(value: SSAValue) -> bool:
    """Whether the value extends one that 16 signed bits would hold."""
    return range_of(value).within(_signed(16)) and range_of(value) != _signed(ops.bits_of(value))


def as_short(at: Cursor, extended: SSAValue) -> SSAValue:
    """The same extension, to 16 bits."""
    op = ops.owner(extended)
    return at.resize(op.operands[0], 16, signed=op.name == "arith.extsi")


def short_factors(value: SSAValue) -> Sequence[SSAValue] | None:
    """The two shorts of which a value of 32 bits or more is the product. It may have been multiplied in fewer."""
    extension = made_by(value, "arith.extui", "arith.extsi")
    product = made_by(extension.operands[0] if extension else value, "arith.muli")
    if not product or ops.bits_of(value) < 32 or not all(map(is_short, product.operands)):
        return None
    a, b = map(range_of, product.operands)
    exact, bits = ranges.of_operation("mul", I64, I64, [a, b]), ops.bits_of(product.results[0])
    is_unsigned = extension and extension.name == "arith.extui"
    return product.operands if exact.within(Range(0, 2**bits - 1) if is_unsigned else _signed(bits)) else None
