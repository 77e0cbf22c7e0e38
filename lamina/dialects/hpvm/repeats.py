"""The loop of a pipeline, which carries arrays."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from lamina.dialects import syntax
from lamina.dialects.checks import expect_parent, expect_terminator, expect_types
from lamina.dialects.image import ArrayType
from lamina.dialects.image.statements import SCOPES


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

    def verify_(self) -> None:
        expect_parent(self, *SCOPES)
        types = self.initial.types
        expect_types(self.body.block.args, [i64, *types], "block arguments")
        expect_types(expect_terminator(self.body.block, NextOp).carried, types, "carried arrays")
        expect_types(self.final, types, "results")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        round = syntax.parse_argument(parser, i64)
        parser.parse_keyword("to")
        count = parser.parse_operand(i64)
        parser.parse_keyword("while")
        condition = parser.parse_operand(i1)
        carried, initial = syntax.parse_bindings(parser)
        attributes, body = syntax.parse_body(parser, [round, *carried])
        return syntax.with_attributes(cls(count, condition, initial, body), attributes)

    def print(self, printer: Printer) -> None:
        round, *carried = self.body.block.args
        syntax.write(printer, " ", round, " to ", self.count, " while ", self.condition, " ")
        syntax.write_bindings(printer, carried, self.initial)
        syntax.write_body(printer, self)


@irdl_op_definition
class NextOp(IRDLOperation):
    """Ends a round of `hpvm.repeat`: whether another may follow, and the arrays that it would start from."""

    name = "hpvm.next"
    condition = operand_def(i1)
    carried = var_operand_def(ArrayType)
    traits = traits_def(IsTerminator())

    def __init__(self, condition: SSAValue, carried: Sequence[SSAValue]) -> None:
        super().__init__(operands=[condition, carried])

    def verify_(self) -> None:
        expect_parent(self, RepeatOp.name)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_keyword("if")
        op = cls(parser.parse_operand(i1), syntax.parse_typed(parser))
        return syntax.with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " if ", self.condition, " ")
        syntax.write_typed(printer, self.carried)
        syntax.write(printer, self.attributes)
