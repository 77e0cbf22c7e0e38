"""The clauses that the custom syntax of several upstream dialects shares."""

from collections.abc import Iterable, Sequence
from typing import cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, BoolAttr, DenseArrayBase, IndexType, IntegerAttr, MemRefType, i32, i64
from xdsl.dialects.utils import parse_assignment
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from lamina.dialects.regions import blocks_of
from lamina.dialects.syntax import write
from lamina.dialects.upstream.defining import check

INDEX = IndexType()
PAREN, SQUARE, BARE = Parser.Delimiter.PAREN, Parser.Delimiter.SQUARE, Parser.Delimiter.NONE
Bindings = list[tuple[Parser.UnresolvedArgument, UnresolvedOperand]]


def parse_indices(parser: Parser, delimiter: Parser.Delimiter = SQUARE) -> list[SSAValue]:
    """Reads `[%i, %j]`."""
    return parser.parse_comma_separated_list(delimiter, lambda: parser.parse_operand(INDEX))


def parse_counters(parser: Parser) -> list[Parser.Argument]:
    """Reads `(%i, %j)`, the names of a block's index arguments."""
    return parser.parse_comma_separated_list(PAREN, lambda: parser.parse_argument(expect_type=False).resolve(INDEX))


def parse_types(parser: Parser) -> list[Attribute]:
    """Reads `: type, type`."""
    parser.parse_punctuation(":")
    return parser.parse_comma_separated_list(BARE, parser.parse_type)


def parse_memref_type(parser: Parser) -> MemRefType:
    """Reads `: memref<...>`."""
    parser.parse_punctuation(":")
    start = parser.pos
    if not isinstance(type := parser.parse_type(), MemRefType):
        parser.raise_error(f"expected a memref type, found {type}", start)
    return cast(MemRefType, type)


def write_types(printer: Printer, types: Iterable[Attribute]) -> None:
    printer.print_list(types, printer.print_attribute)


def parse_typed_values(parser: Parser) -> Sequence[SSAValue]:
    """Reads `(%a, %b : type, type)`, if it is there."""
    if not parser.parse_optional_punctuation("(") or parser.parse_optional_punctuation(")"):
        return ()
    operands = parser.parse_comma_separated_list(BARE, parser.parse_unresolved_operand)
    values = parser.resolve_operands(operands, parse_types(parser), parser.pos)
    parser.parse_punctuation(")")
    return values


def write_typed_values(printer: Printer, values: Sequence[SSAValue]) -> None:
    with printer.in_parens():
        write(printer, values, " : " if values else "")
        write_types(printer, (value.type for value in values))


def parse_results(parser: Parser) -> list[Attribute]:
    """Reads `-> type` or `-> (type, type)`, if it is there."""
    if not parser.parse_optional_punctuation("->"):
        return []
    types = parser.parse_optional_comma_separated_list(PAREN, parser.parse_type)
    return [parser.parse_type()] if types is None else list(types)


def write_results(printer: Printer, op: Operation, *, enclosed: bool = True) -> None:
    """Prints ` -> (type, type)`. A single type goes bare unless it is to be `enclosed`."""
    if op.results:
        with printer.delimited(*((" -> (", ")") if enclosed or len(op.results) > 1 else (" -> ", ""))):
            write_types(printer, op.result_types)


def parse_bindings(parser: Parser) -> Bindings:
    """Reads `(%argument = %operand, ...)`."""
    return parser.parse_comma_separated_list(PAREN, lambda: parse_assignment(parser))


def resolve_bindings(
    parser: Parser, bindings: Bindings, types: Sequence[Attribute]
) -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    if len(bindings) != len(types):
        parser.raise_error("mismatch in number of loop-carried values and defined values", parser.pos - 1)
    operands = parser.resolve_operands([operand for _, operand in bindings], types, parser.pos)
    return [argument.resolve(type) for (argument, _), type in zip(bindings, types, strict=True)], operands


def write_bindings(printer: Printer, arguments: Sequence[SSAValue], operands: Sequence[SSAValue]) -> None:
    with printer.in_parens():
        printer.print_list(zip(arguments, operands, strict=True), lambda pair: write(printer, pair[0], " = ", pair[1]))


def parse_carried(parser: Parser, keyword: str = "iter_args") -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    """Reads `iter_args(%argument = %operand, ...) -> (type, ...)`, if it is there."""
    if not parser.parse_optional_keyword(keyword):
        return [], []
    return resolve_bindings(parser, parse_bindings(parser), parse_results(parser))


def write_carried(printer: Printer, op: Operation, inits: Sequence[SSAValue]) -> None:
    if inits:
        printer.print_string(" iter_args")
        write_bindings(printer, op.regions[0].block.args[1:], inits)
        write_results(printer, op)


def parse_body(
    parser: Parser, terminator: type[Operation], arguments: Sequence[Parser.Argument] | None = None
) -> Region:
    """Reads a region whose `terminator` may go without saying."""
    region = parser.parse_region(arguments)
    if (block := region.last_block) is None:
        region.add_block(block := Block())
    if not (block.last_op and block.last_op.has_trait(IsTerminator, value_if_unregistered=False)):
        block.add_op(terminator.create())
    return region


def write_body(printer: Printer, region: Region) -> None:
    """Prints a region whose arguments have been named, less a terminator that says nothing."""
    last = region.last_block.last_op if region.last_block else None
    is_telling = last is not None and bool(last.operands or last.attributes)
    printer.print_string(" ")
    printer.print_region(region, False, False, is_telling)


def parse_branches(parser: Parser, terminator: type[Operation]) -> list[Region]:
    """Reads `{...} else {...}`."""
    first = parse_body(parser, terminator)
    return [first, parse_body(parser, terminator) if parser.parse_optional_keyword("else") else Region()]


def verify_branches(op: Operation) -> None:
    check(not any(block.args for block in blocks_of(op)), "regions should have no arguments")
    check(not op.results or bool(op.regions[1].blocks), "must have an else block if defining values")


def write_branches(printer: Printer, op: Operation) -> None:
    write_body(printer, op.regions[0])
    if op.regions[1].blocks:
        printer.print_string(" else")
        write_body(printer, op.regions[1])
    printer.print_op_attributes(op.attributes)


def parse_mixed(parser: Parser, delimiter: Parser.Delimiter) -> tuple[Attribute, list[SSAValue]]:
    """Reads `(4, %n)` as an array, with `DYNAMIC_INDEX` for each value, and the values."""

    def parse_one() -> SSAValue | int:
        return parser.parse_optional_operand(INDEX) or parser.parse_integer(allow_boolean=False)

    return split_mixed(parser.parse_comma_separated_list(delimiter, parse_one))


def split_mixed(entries: Sequence[SSAValue | int]) -> tuple[Attribute, list[SSAValue]]:
    numbers = [entry if isinstance(entry, int) else DYNAMIC_INDEX for entry in entries]
    return DenseArrayBase.from_list(i64, numbers), [entry for entry in entries if not isinstance(entry, int)]


def mixed(numbers: Iterable[int], values: Iterable[SSAValue]) -> list[SSAValue | int]:
    """The numbers, with the next value in the place of each `DYNAMIC_INDEX`."""
    remaining = iter(values)
    return [next(remaining) if number == DYNAMIC_INDEX else number for number in numbers]


def write_mixed(printer: Printer, entries: Sequence[SSAValue | int]) -> None:
    with printer.in_parens():
        printer.print_list(entries, lambda entry: write(printer, str(entry) if isinstance(entry, int) else entry))


def prefetch_hints(write: bool, locality: int, data: bool) -> dict[str, Attribute]:
    flags = {"isWrite": BoolAttr.from_bool(write), "isDataCache": BoolAttr.from_bool(data)}
    return {**flags, "localityHint": IntegerAttr(locality, i32)}


def parse_prefetch_hints(parser: Parser) -> dict[str, Attribute]:
    """Reads `, read, locality<3>, data`."""

    def word(*choices: str) -> str:
        parser.parse_punctuation(",")
        return parser.parse_keyword_in(choices)

    access, _ = word("read", "write"), word("locality")
    with parser.in_angle_brackets():
        locality = parser.parse_integer(allow_boolean=False, allow_negative=False)
    return prefetch_hints(access == "write", min(locality, 4), word("data", "instr") == "data")


def write_prefetch_hints(printer: Printer, op: Operation) -> None:
    true, locality = BoolAttr.from_bool(True), op.properties["localityHint"]
    assert isinstance(locality, IntegerAttr)
    access = "write" if op.properties["isWrite"] == true else "read"
    cache = "data" if op.properties["isDataCache"] == true else "instr"
    printer.print_string(f", {access}, locality<{locality.value.data}>, {cache}")
