"""Writes a scalar's ops as the formula that a signature has for an extent."""

from collections.abc import Iterator, Mapping

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from lamina.dialects import facts
from lamina.dialects.image.scalar_ops import ScalarOp
from lamina.dialects.image.types import ELEMENTS
from lamina.scalars import BOOL, F32
from lamina.signature import Extent


def formula(value: SSAValue, known: Mapping[SSAValue, Extent], most_terms: int) -> Extent | None:
    """None if it has more terms, or depends on anything but constants and the `known` values."""

    def written(value: SSAValue, allowance: Iterator[int]) -> Extent | None:
        if next(allowance, None) is None:
            return None
        if isinstance(op := value.owner, ScalarOp):
            operands = [found for each in op.arguments if (found := written(each, allowance)) is not None]
            return [op.OPERATION.name, *operands] if len(operands) == len(op.arguments) else None
        if not isinstance(op, arith.ConstantOp):
            return known.get(value)
        number, type = facts.to_data(op.value), ELEMENTS[value.type]
        return [f"to_{type.name}", int(number) if type is BOOL else number] if type in (BOOL, F32) else number

    return written(value, iter(range(most_terms)))
