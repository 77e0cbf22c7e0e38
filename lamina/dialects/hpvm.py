"""The `hpvm` dialect: a program as a dataflow graph. SSA values are its edges.

A graph is a block of nodes and `repeat`s. The ops that only wire them up, such as arithmetic on sizes, `image.shaped`
and assertions, may stand between them; stages, updates and reductions are in the leaves.
"""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import StringAttr, i1, i64
from xdsl.ir import Block, BlockArgument, Dialect, OpResult, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator

from lamina.dialects import syntax
from lamina.dialects.checks import expect, expect_parent, expect_terminator, expect_types, listed
from lamina.dialects.image import ArrayType
from lamina.dialects.image.statements import SCOPES

DEVICES = ("cpu",)


@irdl_op_definition
class NodeOp(IRDLOperation):
    """Runs its block on a device. The block is a leaf of `image` ops, or a child graph, and sees only its ports.

    A node that stands for a call has the name of the `pipeline` called. A port passes a value on unchanged, so an array
    keeps its extents, or its lack of them, and what no output needs is still no error.
    """

    name = "hpvm.node"
    inputs = var_operand_def()
    label = prop_def(StringAttr)
    pipeline = opt_prop_def(StringAttr)
    device = prop_def(StringAttr)
    body = region_def("single_block")
    outputs = var_result_def()
    traits = traits_def(IsolatedFromAbove())

    def __init__(
        self, label: str, inputs: Sequence[SSAValue], body: Block, pipeline: str | None = None, device: str = "cpu"
    ) -> None:
        called = None if pipeline is None else StringAttr(pipeline)
        super().__init__(
            operands=[inputs],
            properties={"label": StringAttr(label), "pipeline": called, "device": StringAttr(device)},
            regions=[Region(body)],
            result_types=[expect_terminator(body, OutputOp).operand_types],
        )

    @property
    def output(self) -> "OutputOp":
        return expect_terminator(self.body.block, OutputOp)

    def verify_(self) -> None:
        expect_parent(self, *SCOPES)
        expect(self.device.data in DEVICES, f"the device {listed(DEVICES)}", self.device)
        expect_types(self.body.block.args, self.operand_types, "ports")
        expect_types(self.output.operands, self.result_types, "outputs")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label = parser.parse_str_literal()
        pipeline = parser.parse_str_literal() if parser.parse_optional_keyword("calls") else None
        parser.parse_keyword("on")
        device = parser.parse_str_literal()
        ports, inputs = syntax.parse_bindings(parser)
        attributes, body = syntax.parse_body(parser, ports)
        return syntax.with_attributes(cls(label, inputs, body, pipeline, device), attributes)

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.label)
        if self.pipeline:
            syntax.write(printer, " calls ", self.pipeline)
        syntax.write(printer, " on ", self.device, " ")
        syntax.write_bindings(printer, self.body.block.args, self.inputs)
        syntax.write_body(printer, self)


@irdl_op_definition
class OutputOp(IRDLOperation):
    """Ends a node with its results."""

    name = "hpvm.output"
    values = var_operand_def()
    traits = traits_def(IsTerminator())

    def __init__(self, values: Sequence[SSAValue]) -> None:
        super().__init__(operands=[values])

    def verify_(self) -> None:
        expect_parent(self, NodeOp.name)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return syntax.with_attributes(cls(syntax.parse_typed(parser)), parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ")
        syntax.write_typed(printer, self.values)
        syntax.write(printer, self.attributes)


def across_port(value: SSAValue) -> SSAValue | None:
    """What a node's port or result passes on, or None for any other value."""
    if isinstance(value, BlockArgument) and isinstance(node := value.block.parent_op(), NodeOp):
        return node.inputs[value.index]
    if isinstance(value, OpResult) and isinstance(value.op, NodeOp):
        return value.op.output.values[value.index]
    return None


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


Hpvm = Dialect("hpvm", [NodeOp, OutputOp, RepeatOp, NextOp])
