"""The custom syntax of maps and sets together with their operands."""

from collections.abc import Sequence
from functools import cache
from typing import TypeVar

from xdsl.dialects.builtin import AffineMapAttr, AffineSetAttr
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.parser import Parser
from xdsl.printer import Printer

from lamina.dialects.syntax import write
from lamina.dialects.upstream.affine_expressions import SemiAffineParser, check_index, spell
from lamina.dialects.upstream.clauses import INDEX, PAREN, SQUARE, parse_indices
from lamina.dialects.upstream.exact import name_of

_ONE_SYMBOL = AffineMapAttr(AffineMap(0, 1, (AffineSymExpr(0),)))
_Applied = TypeVar("_Applied", AffineMapAttr, AffineSetAttr)


def parse_applied(parser: Parser, kind: type[_Applied]) -> tuple[_Applied, list[SSAValue]]:
    """Reads `#map(%dim)[%symbol]`."""
    start = parser.pos
    if not isinstance(attribute := parser.parse_attribute(), kind):
        parser.raise_error(f"expected an {kind.name}, found {attribute}", start)
    dims = parse_indices(parser, PAREN)
    symbols = parser.parse_optional_comma_separated_list(SQUARE, lambda: parser.parse_operand(INDEX)) or []
    what = "affine map" if kind is AffineMapAttr else "integer set"
    if len(dims) != attribute.data.num_dims:
        parser.raise_error(f"dim operand count and {what} dim count must match", start)
    if len(symbols) != attribute.data.num_symbols:
        parser.raise_error(f"symbol operand count and {what} symbol count must match", start)
    return attribute, [*dims, *symbols]


def write_applied(printer: Printer, attribute: AffineMapAttr | AffineSetAttr, operands: Sequence[SSAValue]) -> None:
    dims = attribute.data.num_dims
    write(printer, attribute, "(", operands[:dims], ")")
    if operands[dims:]:
        write(printer, "[", operands[dims:], "]")


@cache
def _constant_map(number: int) -> AffineMapAttr:
    return AffineMapAttr(AffineMap(0, 0, (AffineConstantExpr(number),)))


def parse_bound(parser: Parser, combiner: str) -> tuple[AffineMapAttr, list[SSAValue]]:
    """Reads a bound of an `affine.for`, whose results `combiner` joins."""
    start, is_combined = parser.pos, parser.parse_optional_keyword(combiner)
    if (operand := parser.parse_optional_operand(INDEX)) is not None:
        return _ONE_SYMBOL, [operand]
    if (constant := parser.parse_optional_integer(allow_boolean=False)) is not None:
        check_index(parser, constant, start)
        return _constant_map(constant), []
    map, operands = parse_applied(parser, AffineMapAttr)
    if len(map.data.results) > 1 and not is_combined:
        side = "lower" if combiner == "max" else "upper"
        parser.raise_error(f"{side} loop bound affine map with multiple results requires '{combiner}' prefix", start)
    return map, operands


def write_bound(printer: Printer, map: AffineMapAttr, operands: Sequence[SSAValue], combiner: str) -> None:
    results = map.data.results
    if not operands and len(results) == 1 and isinstance(results[0], AffineConstantExpr):
        printer.print_string(str(results[0].value))
    elif map.data == _ONE_SYMBOL.data:
        printer.print_ssa_value(operands[0])
    else:
        printer.print_string(f"{combiner} " if len(results) > 1 else "")
        write_applied(printer, map, operands)


class InlineMap:
    """Reads expressions in which values stand for dims and `symbol(%value)` for symbols, and makes one map of them."""

    def __init__(self, parser: Parser) -> None:
        self._parser, self._expressions = parser, SemiAffineParser.within(parser)
        self._dims: dict[SSAValue, int] = {}
        self._symbols: dict[SSAValue, int] = {}
        self._results: list[AffineExpr] = []

    def parse_result(self) -> None:
        self._results.append(self._expressions.parse_expression(self._parse_optional_name))

    def _parse_optional_name(self) -> AffineExpr | None:
        if (operand := self._parser.parse_optional_operand(INDEX)) is not None:
            return AffineDimExpr(self._dims.setdefault(operand, len(self._dims)))
        if not self._parser.parse_optional_keyword("symbol"):
            return None
        with self._parser.in_parens():
            return AffineSymExpr(self._symbols.setdefault(self._parser.parse_operand(INDEX), len(self._symbols)))

    def finish(self) -> tuple[AffineMapAttr, list[SSAValue]]:
        map = AffineMap(len(self._dims), len(self._symbols), tuple(self._results))
        return AffineMapAttr(map), [*self._dims, *self._symbols]


def spell_inline(printer: Printer, map: AffineMap, operands: Sequence[SSAValue]) -> list[str]:
    """Each result, in terms of the operands."""
    names = [name_of(printer, operand) for operand in operands]
    symbols = [f"symbol({name})" for name in names[map.num_dims :]]
    return [spell(result, names, symbols) for result in map.results]


def parse_subscripts(parser: Parser) -> tuple[AffineMapAttr, list[SSAValue]]:
    """Reads `[%i + 1, symbol(%n)]`."""
    inline = InlineMap(parser)
    parser.parse_comma_separated_list(SQUARE, inline.parse_result)
    return inline.finish()


def parse_bound_groups(parser: Parser, combiner: str) -> tuple[AffineMapAttr, list[SSAValue], list[int]]:
    """Reads `(0, max(%i, 2))`, and gives the number of results in each group too."""
    inline = InlineMap(parser)

    def parse_group() -> int:
        if parser.parse_optional_keyword(combiner):
            return len(parser.parse_comma_separated_list(PAREN, inline.parse_result))
        inline.parse_result()
        return 1

    sizes = parser.parse_comma_separated_list(PAREN, parse_group)
    return *inline.finish(), sizes


def write_bound_groups(
    printer: Printer, maps: Sequence[AffineMap], operands: Sequence[SSAValue], combiner: str
) -> None:
    groups = [spell_inline(printer, map, operands) for map in maps]
    bounds = (group[0] if len(group) == 1 else f"{combiner}({', '.join(group)})" for group in groups)
    printer.print_string(f"({', '.join(bounds)})")
