"""xDSL's parser, made to take linear time, to locate every op, and to word common errors as upstream does."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import accumulate, islice
from typing import Any, NoReturn, cast

from xdsl.context import Context
from xdsl.dialects.builtin import (
    ArrayAttr,
    FileLineColLoc,
    FloatAttr,
    FusedLoc,
    IntAttr,
    IntegerAttr,
    LocationAttr,
    ModuleOp,
    NoneAttr,
    StringAttr,
    UnknownLoc,
    UnregisteredAttr,
    UnregisteredOp,
)
from xdsl.ir import Attribute, AttributeInvT, Block, Operation, Region, SSAValue, TypeAttribute
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser, ParserState, UnresolvedOperand
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRToken, PunctuationSpelling
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from lamina.dialects.hpvm import NodeOp
from lamina.dialects.upstream import OPS, ExactParser
from lamina.text import aliases
from lamina.text.lexer import Lexer
from lamina.text.repeats import Repeats
from lamina.text.types import check_type

MAX_NESTING = 64
_TOO_DEEP = f"regions and attributes may nest at most {MAX_NESTING} deep"
_SIMPLE_TYPE = re.compile(r"!?[\w.]++(?:<(?:[^<>\n]|<[^<>\n]*+>)*+(?<!-)>)?+(?!\s*<)")
_LOCATION_ALIAS = re.compile(r"^[ \t]*(#[\w$.-]+)\s*=\s*(?=loc\b)", re.MULTILINE)
_WHOLE_NUMBER = re.compile(r"-?\s*[0-9]++(?![.x])")
_LINE_ONLY = re.compile(r":([0-9]{1,9})\b(?!\s*:)")
_NUMBERED = re.compile(r"(?:_\d+)+$")
_number = cache(IntAttr)


class Lines:
    """Finds the line of a position in a text, which may be a part of a file that starts at a later line."""

    def __init__(self, text: str, first: int = 1) -> None:
        self._starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self.numbers = range(first, first + len(self._starts) - 1)

    def start(self, line: int) -> int:
        return self._starts[line - self.numbers.start]

    def line_and_column(self, position: int) -> tuple[int, int]:
        line = self.numbers.start + bisect_right(self._starts, position) - 1
        return line, position - self.start(line) + 1


def _keep_unknown_properties(op: Operation) -> None:
    """Upstream's ops have many rare properties, and upstream finds them among the attributes just as well."""
    if op.name in OPS and isinstance(op, IRDLOperation):
        for key in [key for key in op.properties if key not in op.get_irdl_definition().properties]:
            op.attributes[key] = op.properties.pop(key)
        op.__post_init__()


class TextParser(ExactParser):
    """`starts` gets the position of each op's name."""

    def __init__(self, context: Context, text: str, path: str, lines: Lines, starts: dict[Operation, int]) -> None:
        super().__init__(context, "", path)
        self._parser_state = ParserState(Lexer(Input(text, path)))
        self.op_start = 0
        self._text, self._path, self._lines, self._starts = text, StringAttr(path), lines, starts
        self._depth = 0
        self._last_location: LocationAttr | None = None
        self._early_uses: dict[str, UnresolvedOperand] = {}
        self._types: dict[str, TypeAttribute] = {}
        self._ops: dict[str, type[Operation]] = {}
        self._outside_node = 0  # how many of the visible names are defined around the innermost node
        self._shadowed: dict[str, tuple[SSAValue, ...]] = {}  # those of them that it has defined again
        self._expansions: dict[str, aliases.Expansion] = {}
        self._later_aliases: dict[str, LocationAttr] = {}
        self._repeats = Repeats(text, self.ssa_values)

    # Tokens. These run for each one, so they take the shortest way.

    def _consume_token(self, expected_kind: Kind | None = None) -> MLIRToken:
        state = self._parser_state
        token, state.current_token = state.current_token, state.lexer.lex()
        return token

    def _parse_optional_token(self, expected_kind: Kind) -> MLIRToken | None:
        state = self._parser_state
        if (token := state.current_token).kind is not expected_kind:
            return None
        state.current_token = state.lexer.lex()
        return token

    def parse_optional_characters(self, text: str) -> str | None:
        state = self._parser_state
        if state.current_token.text != text:
            return None
        state.current_token = state.lexer.lex()
        return text

    def parse_optional_keyword(self, keyword: str) -> str | None:
        return self.parse_optional_characters(keyword)

    def parse_optional_punctuation(self, punctuation: PunctuationSpelling) -> PunctuationSpelling | None:
        return punctuation if self.parse_optional_characters(punctuation) else None

    def parse_characters(self, text: str, context_msg: str = "") -> str:
        return self.parse_optional_characters(text) or self._missing(f"'{text}'{context_msg}")

    def parse_keyword(self, keyword: str, context_msg: str = "") -> str:
        return self.parse_characters(keyword, context_msg)

    def parse_punctuation(self, punctuation: PunctuationSpelling, context_msg: str = "") -> PunctuationSpelling:
        self.parse_characters(punctuation, context_msg)
        return punctuation

    def parse_optional_attr_dict(self) -> dict[str, Attribute]:
        return super().parse_optional_attr_dict() if self._parser_state.current_token.kind is Kind.L_BRACE else {}

    def _missing(self, what: str) -> Any:
        self.raise_error(f"expected {what}")

    def raise_error(self, msg: str, at_position: Span[str] | int | None = None, end_position: Any = None) -> NoReturn:
        place: Any = self._place_of_fault() if at_position is None else at_position
        super().raise_error(msg, place, end_position)

    def _place_of_fault(self) -> int:
        """What is wrong at the end of a line is reported there, and not at the next."""
        position = self.pos
        line, column = self._lines.line_and_column(position)
        code = self._text[position - column + 1 : position]
        while not code.strip() and line > self._lines.numbers.start:
            line -= 1
            start = self._lines.start(line)
            code = self._text[start : self._lines.start(line + 1) - 1].partition("//")[0].rstrip()
            position = start + len(code)
        return position

    # The file, its ops and their regions.

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        block = Block()
        while (kind := self._current_token.kind) is not Kind.EOF:
            if kind in (Kind.HASH_IDENT, Kind.EXCLAMATION_IDENT):
                self._parse_alias_def()
            elif kind is Kind.FILE_METADATA_BEGIN:
                self._skip_metadata()
            else:
                block.add_op(self.parse_optional_operation() or self.raise_error("expected an operation", self.pos))
        self._check_blocks_are_defined()
        for name in self.forward_ssa_references:
            self.raise_error(f"use of undeclared SSA value name %{name}", self._early_uses[name].span)
        if isinstance(only := block.first_op, ModuleOp) and only is block.last_op:
            block.detach_op(only)
            return only
        module = ModuleOp(Region(block))
        module.location = FileLineColLoc(self._path, _number(0), _number(0))
        return module

    def _parse_alias_def(self) -> None:
        name = self._current_token
        super()._parse_alias_def()
        self._measure_alias(name, name.span.end)

    def _measure_alias(self, name: MLIRToken, start: int) -> None:
        """Once its definition, which begins at `start`, has been read."""
        found = self._expansions[name.text] = aliases.expansion(self._text[start : self.pos], self._expansions)
        if found.borrowed > aliases.MAX_BORROWED:
            self.raise_error(f"other aliases may add at most {aliases.MAX_BORROWED:,} characters to one", name.span)
        if found.depth > MAX_NESTING:
            self.raise_error(_TOO_DEEP, name.span)

    def _skip_metadata(self) -> None:
        if (end := self._text.find("#-}", self.pos)) < 0:
            self.raise_error("expected '#-}' to end the file's metadata")
        self._resume_from(end + len("#-}"))

    def parse_operation(self) -> Operation:
        state = self._parser_state
        results = self._parse_op_result_list()
        outer, self.op_start = self.op_start, state.lexer.pos - len(state.current_token.text)
        line, location = self._repeats.line_at(self.op_start), self._location_of(self.op_start)
        if line and (op := self._repeats.recall(line, location)):
            self._resume_from(line.next_token)
        else:
            op, written = self._parse_after_results()
            op.location = written or location
            if line and written is None and self.pos == line.next_token:
                self._repeats.remember(line, op)
        if results:
            self._bind(op, results)
        self._starts[op], self.op_start = self.op_start, outer
        return op

    def _parse_after_results(self) -> tuple[Operation, LocationAttr | None]:
        if (token := self._current_token).kind is Kind.BARE_IDENT:
            kind = self._ops.get(token.text) or self._custom_op(token.text)
            self._consume_token()
            return self._parse_node() if kind is NodeOp else kind.parse(self), self.parse_optional_location()
        op = self._parse_generic_operation(self._generic_op())
        for key in op.properties.keys() & op.attributes.keys():
            self.raise_error(f"'{key}' is given both as a property and as an attribute", self.op_start)
        _keep_unknown_properties(op)
        return op, self._last_location

    def _parse_node(self) -> Operation:
        """A node sees nothing around it, so it may use the same names."""
        outer, self._outside_node, self._shadowed = (self._outside_node, self._shadowed), len(self.ssa_values), {}
        node = NodeOp.parse(self)
        self._outside_node, self._shadowed = outer
        return node

    def _known_op(self, name: str) -> type[Operation] | None:
        dialect = self.ctx.get_optional_dialect(name.partition(".")[0])
        return next((op for op in dialect.operations if op.name == name), None) if dialect else None

    def _custom_op(self, name: str) -> type[Operation]:
        kind = self._known_op(name) or self._known_op(f"func.{name}") or self._known_op(f"builtin.{name}")
        if kind is None:
            self.raise_error(f"custom op '{name}' is unknown", self.pos)
        self._ops[name] = kind
        return kind

    def _generic_op(self) -> type[Operation]:
        quoted = self._current_token.text
        name = self.expect(self.parse_optional_str_literal, "expected operation name in quotes")
        if kind := self._ops.get(quoted) or self._known_op(name):
            self._ops[quoted] = kind
        elif self.ctx.get_optional_dialect(dialect := name.partition(".")[0]):
            cause = f"unregistered operation '{name}' found in dialect ('{dialect}')"
            self.raise_error(f"{cause} that does not allow unknown operations", self.op_start)
        elif self.ctx.allow_unregistered:
            self._ops[quoted] = UnregisteredOp.with_name(name)
        else:
            way_out = f"If this is intended, please use -allow-unregistered-dialect for '{name}'"
            self.raise_error(f"operation being parsed with an unregistered dialect. {way_out}", self.op_start)
        return self._ops[quoted]

    def _parse_op_result_list(self) -> list[tuple[Span[str], int]]:
        state = self._parser_state
        if (token := state.current_token).kind is not Kind.PERCENT_IDENT:
            return []
        if self._text.startswith(" = ", state.lexer.pos):
            self._resume_from(state.lexer.pos + len(" = "))
            return [(token.span, 1)]
        results = [self._parse_op_result()]
        while self.parse_optional_characters(","):
            results.append(self._parse_op_result())
        self.parse_characters("=", " after SSA name")
        return results

    def _bind(self, op: Operation, names: list[tuple[Span[str], int]]) -> None:
        values, count = tuple(op.results), sum(size for _, size in names)
        if count != len(values):
            cause = f"operation defines {len(values)} results but was provided {count} to bind"
            self.raise_error(cause if values else "cannot name an operation with no results", names[0][0])
        first = 0
        for span, size in names:
            self._register_ssa_definition(self._text[span.start + 1 : span.end], values[first : first + size], span)
            first += size

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span[str]) -> None:
        if name in self.ssa_values:
            if name in self._shadowed or name not in islice(self.ssa_values, self._outside_node):
                self.raise_error(f"redefinition of SSA value '%{name}'", span)
            self._shadowed[name] = self.ssa_values[name]
        if name in self.forward_ssa_references:
            super()._register_ssa_definition(name, values, span)
        self.ssa_values[name] = tuple(values)
        hint = None if name[0].isdigit() else _NUMBERED.sub("", name) if "_" in name else name
        for value in values:
            value._name = hint or None  # pyright: ignore[reportPrivateUsage]

    def parse_optional_unresolved_operand(self) -> UnresolvedOperand | None:
        token = self._parse_optional_token(Kind.PERCENT_IDENT)
        if token is None:
            return None
        if (index := self._parse_optional_token(Kind.HASH_IDENT)) and not index.text[1:].isdigit():
            self.raise_error("invalid SSA value result number", index.span)
        return UnresolvedOperand(token.span, int(index.text[1:]) if index else 0)

    def parse_unresolved_operand(self, msg: str = "") -> UnresolvedOperand:
        return self.parse_optional_unresolved_operand() or self._missing("SSA operand")

    def resolve_operand(self, operand: UnresolvedOperand, type: AttributeInvT) -> SSAValue[AttributeInvT]:
        span = operand.span
        name = self._text[span.start + 1 : span.end]
        if (values := self.ssa_values.get(name)) is None:
            if name not in self.forward_ssa_references:
                self._early_uses[name] = operand
            return super().resolve_operand(operand, type)
        if operand.index >= len(values):
            self.raise_error("reference to invalid result number", span)
        value: Any = values[operand.index]
        if value.type is not type and value.type != type:
            cause = f"use of value '%{name}' expects different type than prior uses: '{type}' vs '{value.type}'"
            self.raise_error(cause, span)
        return value

    def parse_optional_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region | None:
        if not self.parse_optional_characters("{"):
            return None
        self._descend()
        outer = len(self.ssa_values), len(self._shadowed), self.blocks, self.forward_block_references
        self.blocks, self.forward_block_references = {}, defaultdict(list)
        region, kind = Region(), self._current_token.kind
        if arguments and kind is Kind.CARET_IDENT:
            self.raise_error("invalid block name in region with named arguments", self.pos)
        if arguments or (kind is not Kind.CARET_IDENT and (arguments is not None or kind is not Kind.R_BRACE)):
            region.add_block(self._parse_entry_block(arguments or ()))
        while self._current_token.kind is Kind.CARET_IDENT:
            region.add_block(self._parse_block())
        if not self.parse_optional_characters("}"):
            self.raise_error("expected an operation, a block or '}'", self.pos)
        self._check_blocks_are_defined()
        visible, shadowed, self.blocks, self.forward_block_references = outer
        while len(self._shadowed) > shadowed:
            self.ssa_values.update([self._shadowed.popitem()])
        while len(self.ssa_values) > visible:
            self.ssa_values.popitem()
        self._depth -= 1
        return region

    def _parse_entry_block(self, arguments: Sequence[Parser.Argument]) -> Block:
        block = Block(arg_types=[argument.type for argument in arguments])
        for value, argument in zip(block.args, arguments, strict=True):
            self._register_ssa_definition(argument.name.text[1:], (value,), argument.name)
            value.location = argument.location or self._location_of(argument.name.start)
        self._parse_block_body(block)
        return block

    def _parse_block(self) -> Block:
        token = self._current_token
        if self.blocks.get(token.text[1:], (None, None))[1] is not None:
            self.raise_error(f"redefinition of block '{token.text}'", token.span)
        block = self._get_block_from_name(self._consume_token().span)
        self.blocks[token.text[1:]] = block, token.span
        del self.forward_block_references[token.text[1:]]
        self._parse_optional_block_arg_list(block)
        self.parse_characters(":", " after block name")
        self._parse_block_body(block)
        return block

    def parse_optional_successor(self) -> Block | None:
        token = self._parse_optional_token(Kind.CARET_IDENT)
        return None if token is None else self._get_block_from_name(token.span)

    def _check_blocks_are_defined(self) -> None:
        for name, uses in self.forward_block_references.items():
            self.raise_error(f"reference to an undefined block ^{name}", uses[0])

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            self.raise_error(_TOO_DEEP)

    # Attributes, types and locations.

    def parse_optional_attribute(self) -> Attribute | None:
        self._descend()
        attribute = super().parse_optional_attribute()
        self._depth -= 1
        return attribute

    def parse_optional_builtin_int_or_float_attr(self) -> IntegerAttr | FloatAttr | None:
        start = self.pos
        number = super().parse_optional_builtin_int_or_float_attr()
        if isinstance(number, FloatAttr) and _WHOLE_NUMBER.match(self._text, start):
            self.raise_error("unexpected decimal integer literal for a floating point value", start)
        if (
            isinstance(number, IntegerAttr)
            and number.type.name == "index"
            and not -(1 << 63) <= number.value.data < 1 << 63
        ):
            self.raise_error("integer constant out of range for attribute", start)
        return number

    def _parse_extended_type_or_attribute(self, attr_or_dialect_name: str, is_type: bool) -> Any:
        """xDSL wants a name after the `<` of `#dialect<...>`, where an unregistered dialect may have anything."""
        name, start = attr_or_dialect_name, self.pos
        is_opaque = self._text.startswith('<"', start) and "." not in name and self.ctx.allow_unregistered
        if not is_opaque or self.ctx.get_optional_dialect(name):
            return super()._parse_extended_type_or_attribute(name, cast(Any, is_type))
        return UnregisteredAttr.with_name_and_type(name, is_type)(
            name, is_type, False, self._parse_dialect_symbol_body()
        )

    def parse_type(self) -> TypeAttribute:
        return self.parse_optional_type() or self._missing("a type")

    def parse_optional_type(self) -> TypeAttribute | None:
        """A type is read once, and then known by its text."""
        state = self._parser_state
        start = state.lexer.pos - len(state.current_token.text)
        spelling = _SIMPLE_TYPE.match(self._text, start)
        if spelling and (type := self._types.get(spelling[0])) is not None:
            self._resume_from(spelling.end())
            return type
        if (type := super().parse_optional_type()) is not None:
            type = check_type(self, type, start)
            if spelling and not self._text[spelling.end() : self.pos].partition("//")[0].strip():
                self._types[spelling[0]] = type
        return type

    def _location_of(self, position: int) -> LocationAttr:
        line, column = self._lines.line_and_column(position)
        location = object.__new__(FileLineColLoc)  # its constructor's checks would take a tenth of the parse
        vars(location).update(filename=self._path, line=_number(line), column=_number(column))
        return location

    def parse_optional_location(self) -> LocationAttr | None:
        self._last_location = super().parse_optional_location()
        return self._last_location

    def _parse_location(self) -> LocationAttr:
        self._descend()
        token = self._current_token
        if token.kind is Kind.HASH_IDENT and token.text not in self.attribute_aliases:
            location = self._parse_later_alias()
        elif token.kind is Kind.STRING_LIT and (
            whole_line := _LINE_ONLY.match(self._text, self._parser_state.lexer.pos)
        ):
            location = FileLineColLoc(StringAttr(self.parse_str_literal()), _number(int(whole_line[1])), _number(0))
            self._resume_from(whole_line.end())
        elif self.parse_optional_keyword("fused"):
            metadata = self.parse_optional_comma_separated_list(self.Delimiter.ANGLE, self.parse_attribute)
            parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
            location = FusedLoc(ArrayAttr(parts), metadata[0] if metadata else NoneAttr()) if parts else UnknownLoc()
        else:
            location = super()._parse_location()
        if isinstance(location, FileLineColLoc) and self.parse_optional_keyword("to"):  # a range: its start is kept
            self.parse_optional_integer()
            self.parse_characters(":")
            self.parse_integer()
        self._depth -= 1
        return location

    @cached_property
    def _location_aliases(self) -> dict[str, int]:
        return {match[1]: match.end() for match in _LOCATION_ALIAS.finditer(self._text)}

    def _parse_later_alias(self) -> LocationAttr:
        """Upstream defines the aliases of locations at the end of the file."""
        token = self._consume_token()
        if token.text not in self._location_aliases:
            self.raise_error(f"operation location alias {token.text} was never defined", token.span)
        if token.text not in self._later_aliases:
            resume = self.pos
            self._resume_from(start := self._location_aliases[token.text])
            self._later_aliases[token.text] = self.parse_optional_location() or self._missing("a location")
            self._measure_alias(token, start)
            self._resume_from(resume)
        return self._later_aliases[token.text]
