"""The `hpvm` dialect: a program as a dataflow graph. SSA values are its edges."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Block, Dialect, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator

from lamina.dialects.image import ArrayType


@irdl_op_definition
class RepeatOp(IRDLOperation):
    """Runs its block up to `count` times, while a condition holds: first `condition`, then the one from `hpvm.next`.

    The block takes the round's number, from 0, and the carried arrays, which keep their extents. The results are
    their last values. Every element of a carried array counts as needed, in every round.
    """

    name = "hpvm.repeat"
    count = operand_def(i64)
    condition = operand_def(i1)
    initial = var_operand_def(ArrayType)
    body = region_def("single_block")
    final = var_result_def(ArrayType)

    def __init__(self, count: SSAValue, condition: SSAValue, initial: Sequence[SSAValue], body: Block) -> None:
        super().__init__(
            operands=[count, condition, initial],
            regions=[Region(body)],
            result_types=[[array.type for array in initial]],
        )


@irdl_op_definition
class NextOp(IRDLOperation):
    """Ends a round of `hpvm.repeat`: whether another may follow, and the arrays that it would start from."""

    name = "hpvm.next"
    condition = operand_def(i1)
    carried = var_operand_def(ArrayType)
    traits = traits_def(IsTerminator())

    def __init__(self, condition: SSAValue, carried: Sequence[SSAValue]) -> None:
        super().__init__(operands=[condition, carried])


Hpvm = Dialect("hpvm", [RepeatOp, NextOp])
