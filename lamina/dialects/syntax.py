"""The pieces of custom syntax that the `image` and `hpvm` ops share."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TypeVar

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from lamina.dialects.checks import expect_count, listed

_Op = TypeVar("_Op", bound=Operation)
_Choice = TypeVar("_Choice", bound=StrEnum)
Attributes = Mapping[str, Attribute]


def write(printer: Printer, *pieces: str | Attribute | SSAValue | Sequence[SSAValue] | Attributes) -> None:
    """Prints text, types, values, lists of values and attribute dictionaries, one after another."""
    for piece in pieces:
        if isinstance(piece, str):
            printer.print_string(piece)
        elif isinstance(piece, Attribute):
            printer.print_attribute(piece)
        elif isinstance(piece, SSAValue):
            printer.print_ssa_value(piece)
        elif isinstance(piece, Mapping):
            printer.print_op_attributes(piece)
        else:
            printer.print_list(piece, printer.print_ssa_value)


def write_body(printer: Printer, op: Operation) -> None:
    """Prints `attributes {...} {...}` for an op that has already named its block's arguments."""
    printer.print_op_attributes(op.attributes, print_keyword=True)
    printer.print_string(" ")
    printer.print_region(op.regions[0], print_entry_block_args=False, print_empty_block=False)


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument]) -> tuple[Attributes, Block]:
    attributes = parser.parse_optional_attr_dict_with_keyword()
    region = parser.parse_region(arguments)
    expect_count(region.blocks, 1, "block")
    return attributes.data if attributes else {}, region.detach_block(0)


def with_attributes(op: _Op, attributes: Attributes) -> _Op:
    op.attributes.update(attributes)
    return op


def parse_type(parser: Parser) -> Attribute:
    """Reads `: type`."""
    parser.parse_punctuation(":")
    return parser.parse_type()


def parse_choice(parser: Parser, choices: type[_Choice]) -> _Choice:
    if (word := parser.parse_optional_keyword_in(list(choices))) is None:
        parser.raise_error(f"expected {listed(choices)}")
    return choices(word)


def parse_argument(parser: Parser, type: Attribute) -> Parser.Argument:
    """Reads the name of a block argument whose type goes without saying."""
    return parser.parse_argument(expect_type=False).resolve(type)


def parse_indices(parser: Parser) -> Sequence[SSAValue]:
    """Reads `[%y, %x]`."""
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parser.parse_operand(i64))


def write_bindings(printer: Printer, arguments: Sequence[SSAValue], operands: Sequence[SSAValue]) -> None:
    """Prints `(%argument = %operand : type, ...)`."""
    with printer.in_parens():
        pairs = zip(arguments, operands, strict=True)
        printer.print_list(pairs, lambda pair: write(printer, pair[0], " = ", pair[1], " : ", pair[1].type))


def parse_bindings(parser: Parser) -> tuple[list[Parser.Argument], list[SSAValue]]:
    def binding() -> tuple[Parser.Argument, SSAValue]:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        operand, type = parser.parse_unresolved_operand(), parse_type(parser)
        return argument.resolve(type), parser.resolve_operand(operand, type)

    pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, binding)
    return [argument for argument, _ in pairs], [operand for _, operand in pairs]


def write_typed(printer: Printer, values: Sequence[SSAValue]) -> None:
    """Prints `(%value : type, ...)`."""
    with printer.in_parens():
        printer.print_list(values, lambda value: write(printer, value, " : ", value.type))


def parse_typed(parser: Parser) -> Sequence[SSAValue]:
    return parser.parse_comma_separated_list(
        parser.Delimiter.PAREN, lambda: parse_known(parser, parser.parse_unresolved_operand())
    )


def parse_known(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    """Reads the `: type` after an operand, which one that is already defined may go without."""
    if parser.parse_optional_punctuation(":"):
        return parser.resolve_operand(operand, parser.parse_type())
    if operand.index >= len(values := parser.ssa_values.get(operand.operand_name, ())):
        parser.raise_error(f"use of undeclared SSA value name {operand.span.text}", operand.span)
    return values[operand.index]
