"""`cf`: branches between the blocks of a region. `llvm` has the same ones."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Self, cast

from xdsl.dialects import cf
from xdsl.dialects.builtin import I32, DenseArrayBase, DenseIntOrFPElementsAttr, IntegerType, VectorType, i1, i32
from xdsl.ir import Attribute, Block, Dialect, Operation, SSAValue
from xdsl.irdl import IRDLOperation, opt_prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from lamina.dialects.syntax import write
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.defining import SEGMENT_SIZES, check, described, operation, require, segment_sizes

Edge = tuple[Block, Sequence[SSAValue]]


def edges(op: Operation) -> list[Edge]:
    """Each block that a branch of `cf` or `llvm` may go to, with the values for its arguments."""
    successors, operands = tuple(op.successors), tuple(op.operands)
    if SEGMENT_SIZES not in op.properties:
        return [(successors[0], operands)]
    _, *sizes = cast(Any, op.properties[SEGMENT_SIZES]).get_values()
    if "case_operand_segments" in op.properties:
        sizes[1:] = cast(Any, op.properties["case_operand_segments"]).get_values()
    ends = zip(successors, sizes, accumulate(sizes), strict=True)
    return [(block, operands[1 + end - size : 1 + end]) for block, size, end in ends]


def set_edges(op: Operation, new: Sequence[Edge]) -> None:
    """There must be as many as before."""
    sizes, has_choice = [len(values) for _, values in new], SEGMENT_SIZES in op.properties
    op.successors = [block for block, _ in new]
    op.operands = [*op.operands[:has_choice], *(value for _, values in new for value in values)]
    if has_choice:
        op.properties[SEGMENT_SIZES] = segment_sizes(1, sizes[0], sum(sizes[1:]))
    if "case_operand_segments" in op.properties:
        op.properties["case_operand_segments"] = segment_sizes(*sizes[1:])


def _parse_edge(parser: Parser) -> Edge:
    return parser.parse_successor(), clauses.parse_typed_values(parser)


def _write_edge(printer: Printer, edge: Edge) -> None:
    printer.print_block_name(edge[0])
    if edge[1]:
        clauses.write_typed_values(printer, edge[1])


class Branch(IRDLOperation):
    traits = traits_def(IsTerminator(), Pure())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        _write_edge(printer, edges(self)[0])
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        block, values = _parse_edge(parser)
        return cls.create(operands=values, successors=[block], attributes=parser.parse_optional_attr_dict())


class ConditionalBranch(Branch):
    branch_weights = opt_prop_def(DenseArrayBase[I32])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands[0])
        if self.branch_weights:
            printer.print_string(f" weights({list(self.branch_weights.get_values())})")
        for edge in edges(self):
            printer.print_string(", ")
            _write_edge(printer, edge)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.parse_operand(i1)
        properties: dict[str, Attribute] = {}
        if parser.parse_optional_keyword("weights"):
            with parser.in_parens():
                weights = parser.parse_comma_separated_list(clauses.SQUARE, parser.parse_integer)
            properties["branch_weights"] = DenseArrayBase.from_list(i32, weights)
        (first, given), (second, others) = (_parse_edge(parser) for _ in range(2) if parser.parse_punctuation(","))
        return cls.create(
            operands=[condition, *given, *others],
            successors=[first, second],
            properties={SEGMENT_SIZES: segment_sizes(1, len(given), len(others)), **properties},
            attributes=parser.parse_optional_attr_dict(),
        )


class Switch(Branch):
    """`cf` has the default among the cases, and `llvm` before them."""

    @property
    def cases(self) -> Sequence[int]:
        values: Any = self.properties.get("case_values")
        return values.get_values() if values is not None else ()

    def verify_(self) -> None:
        count, sizes = len(self.successors) - 1, cast(Any, self.properties["case_operand_segments"]).get_values()
        check(
            len(self.cases) == len(sizes) == count,
            f"number of case values should match number of case destinations ({count})",
        )
        expected = cast(Any, self.properties[SEGMENT_SIZES]).get_values()[2]
        require(sum(sizes) == expected, f"segments of {expected} case operands", sum(sizes))
        values: Any = self.properties.get("case_values")
        check(
            not count or values.get_element_type() == self.operands[0].type, "'flag' type should match case value type"
        )

    def print(self, printer: Printer) -> None:
        default, *others = edges(self)
        cases: list[tuple[object, Edge]] = list(zip(self.cases, others, strict=True))
        write(printer, " ", self.operands[0], " : ", self.operands[0].type, ", ")
        if self.name.startswith("llvm."):
            _write_edge(printer, default)
            printer.print_string(" ")
        else:
            cases.insert(0, ("default", default))
        printer.print_string("[")
        with printer.indented():
            for position, (value, edge) in enumerate(cases):
                printer.print_string(f"{',' if position else ''}\n{value}: ")
                _write_edge(printer, edge)
        write(printer, "\n]", self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_case() -> tuple[int | None, Edge]:
            value = None if parser.parse_optional_keyword("default") else parser.parse_integer()
            parser.parse_punctuation(":")
            return value, _parse_edge(parser)

        operand, start = parser.parse_unresolved_operand(), parser.pos
        parser.parse_punctuation(":")
        if not isinstance(type := parser.parse_type(), IntegerType):
            parser.raise_error(f"expected an integer to switch on, found {type}", start)
        flag = parser.resolve_operand(operand, cast(IntegerType, type))
        parser.parse_punctuation(",")
        cases = [(None, _parse_edge(parser))] if cls.name.startswith("llvm.") else []
        cases += parser.parse_comma_separated_list(clauses.SQUARE, parse_case)
        values = [value for value, _ in cases if value is not None]
        if len(values) != len(cases) - 1 or cases[0][0] is not None:
            parser.raise_error("expected one default, before the cases", start)
        sizes = [len(edge[1]) for _, edge in cases]
        properties = {
            SEGMENT_SIZES: segment_sizes(1, sizes[0], sum(sizes[1:])),
            "case_operand_segments": segment_sizes(*sizes[1:]),
        }
        if values:
            properties["case_values"] = DenseIntOrFPElementsAttr.from_list(VectorType(flag.type, [len(values)]), values)
        return cls.create(
            operands=[flag, *(value for _, edge in cases for value in edge[1])],
            successors=[edge[0] for _, edge in cases],
            properties=properties,
            attributes=parser.parse_optional_attr_dict(),
        )


@operation
class BranchOp(Branch, cf.BranchOp):
    """Goes to a block, with values for its arguments."""


@operation
class ConditionalBranchOp(ConditionalBranch, cf.ConditionalBranchOp):
    """Goes to one of two blocks."""


@operation
class SwitchOp(Switch, cf.SwitchOp):
    """Goes to the block of the case that equals an integer, or to the default."""


AssertOp = described(cf.AssertOp, "Stops the program with a message unless a condition holds.")
Cf = Dialect("cf", [BranchOp, ConditionalBranchOp, SwitchOp, AssertOp])
