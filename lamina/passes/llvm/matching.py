"""Questions that the rules ask about where a value comes from."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from lamina.analysis import ranges
from lamina.analysis.ranges import Range
from lamina.dialects import facts
from lamina.dialects.upstream import combining_kind
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.ops import made_by
from lamina.scalars import I64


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


def unextended(at: Cursor, extended: SSAValue, bits: int) -> SSAValue:
    """The same extension, to fewer bits."""
    op = ops.owner(extended)
    return at.resize(op.operands[0], bits, signed=op.name == "arith.extsi")


def as_short(at: Cursor, extended: SSAValue) -> SSAValue:
    return unextended(at, extended, 16)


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


def is_only_summed(value: SSAValue) -> bool:
    """Whether a loop only wants the total of all its lanes in all rounds."""
    while (user := value.get_user_of_unique_use()) and user.name == "arith.addi":
        value = user.results[0]
    loop = user.parent_op() if user and user.name == "scf.yield" else None
    if not loop or loop.name != "scf.for" or len(loop.results) != 1 or not loop.regions[0].block.args[1].has_one_use():
        return False
    total = loop.results[0].get_user_of_unique_use()
    return total is not None and total.name == "vector.reduction" and total.properties["kind"] == combining_kind("add")


def float_bound(value: SSAValue, upper: bool) -> tuple[SSAValue, float | None]:
    """v and the constant k, if the value is `v if v < k else k`, or for a lower bound `v if k < v else k`."""
    choice = made_by(value, "arith.select")
    test = made_by(choice.operands[0], "arith.cmpf") if choice else None
    if not choice or not test or ops.predicate_of(test) != "olt":
        return value, None
    inner, bound = test.operands if upper else reversed(test.operands)
    number = constant_of(bound)
    is_bound = number is not None and choice.operands[1] is inner and constant_of(choice.operands[2]) == number
    return (inner, number) if is_bound else (value, None)


class ScaledProduct(NamedTuple):
    """`a * b >> shift`, with half of the last place added first if it `rounds`."""

    a: SSAValue
    b: SSAValue
    shift: int
    rounds: bool


def scaled_product(value: SSAValue) -> ScaledProduct | None:
    if not (shift := made_by(value, "arith.shrui", "arith.shrsi")):
        return None
    (rest, half), bits = by_constant(shift.operands[0], "arith.addi"), constant_of(shift.operands[1])
    if not bits or half not in (None, 1 << bits - 1) or not (product := made_by(rest, "arith.muli")):
        return None
    return ScaledProduct(product.operands[0], product.operands[1], int(bits), rounds=bool(half))
