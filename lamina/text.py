"""IR as text: a parser whose every failure is a diagnostic at a source line, and a printer that it can read."""

import re
from bisect import bisect_left
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from io import StringIO
from itertools import accumulate
from operator import itemgetter

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Attribute, AttributeInvT, Operation, Region, SSAValue
from xdsl.parser import Parser, ParserState, UnresolvedOperand
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer

from lamina.dialects.registry import context
from lamina.dialects.upstream import ExactParser, ExactPrinter
from lamina.dialects.verify import InvalidOp, verify
from lamina.errors import Error, Place, diagnostic

MAX_NESTING = 64
_SHOWN_COLUMNS = 400
_TOKEN = re.compile(r'[%@!#^]?[\w.$]+|"[^"]*"|')
_RESULTS = re.compile(r"(%[^=\n]*=\s*)?")


class TextError(Error):
    """An error with a known line."""

    def __init__(self, cause: str, place: Place) -> None:
        super().__init__(diagnostic(cause, place))
        self.cause, self.place = cause, place


class Document:
    """A verified module, and where in the text each of its ops came from."""

    def __init__(self, text: str, path: str) -> None:
        self._text, self._path = text.removeprefix("\ufeff").replace("\r\n", "\n"), path
        self._starts: dict[Operation, int] = {}
        self.module = self._parse()
        self.verify()

    def verify(self) -> None:
        """Checks the module as it stands. An op that a pass made is reported at the nearest parsed op around it."""
        try:
            verify(self.module)
        except InvalidOp as error:
            raise TextError(" ".join(str(error).split()), self.place(error.op)) from None

    def place(self, op: Operation) -> Place:
        """Where the op was written, or else the nearest op around it that was."""
        while op not in self._starts and (parent := op.parent_op()):
            op = parent
        results = _RESULTS.match(self._text, self._starts.get(op, 0))
        assert results
        return self._error("", results.end()).place

    def _parse(self) -> ModuleOp:
        parser = None
        try:
            parser = _Parser(self._text, self._path, self._starts)
            return parser.parse_module()
        except ParseError as error:
            raise self._error(error.msg, error.span.start) from None
        except RecursionError:
            raise self._error("this is nested too deeply", parser.pos if parser else 0) from None
        except Exception as error:
            # Ops and attributes check their parts as they are built, and xDSL's raise all manner of exceptions.
            cause = str(error) if isinstance(error, DiagnosticException) else f"malformed operation ({error!r})"
            raise self._error(cause, parser.op_start if parser else 0) from None

    def _error(self, cause: str, position: int) -> TextError:
        position = min(position, len(self._text.rstrip()))
        start = self._text.rfind("\n", 0, position) + 1
        line = self._text[start:].partition("\n")[0][: position - start + _SHOWN_COLUMNS]
        token = _TOKEN.match(line, position - start)
        number = self._text.count("\n", 0, start) + 1
        place = Place(self._path, number, position - start + 1, len(token[0]) if token else 1, line)
        return TextError(" ".join(cause.split()), place)


class _Lexer(MLIRLexer):
    # xDSL's pattern takes exponential time on a string that is never closed. This one cannot backtrack.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


class _Parser(ExactParser):
    """Notes where ops start, bounds nesting, and names the place of an undefined value."""

    def __init__(self, text: str, path: str, starts: dict[Operation, int]) -> None:
        super().__init__(context(), "", path)
        self._parser_state = ParserState(_Lexer(Input(text, path)))
        self.op_start = 0
        self._starts = starts
        self._depth = 0
        self._early_uses: dict[str, UnresolvedOperand] = {}

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        try:
            return super().parse_module(allow_implicit_module)
        except ParseError as error:
            if error.msg.startswith("values used but not defined"):
                name = next(iter(self.forward_ssa_references))
                self.raise_error(f"%{name} is not defined", self._early_uses[name].span)
            if error.msg.startswith("Could not parse entire input"):
                self.raise_error("expected an operation", error.span.start)
            raise

    def parse_operation(self) -> Operation:
        outer, self.op_start = self.op_start, self.pos
        op = super().parse_operation()
        self._starts[op], self.op_start = self.op_start, outer
        return op

    def resolve_operand(self, operand: UnresolvedOperand, type: AttributeInvT) -> SSAValue[AttributeInvT]:
        name = operand.operand_name
        if name not in self.ssa_values and name not in self.forward_ssa_references:
            self._early_uses[name] = operand
        return super().resolve_operand(operand, type)

    def parse_optional_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region | None:
        with self._nested():
            return super().parse_optional_region(arguments)

    def parse_optional_attribute(self) -> Attribute | None:
        with self._nested():
            return super().parse_optional_attribute()

    @contextmanager
    def _nested(self) -> Generator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            self.raise_error(f"regions and attributes may nest at most {MAX_NESTING} deep")
        yield
        self._depth -= 1


class _Printer(ExactPrinter):
    def print_ssa_value(self, value: SSAValue) -> str:
        # Names are told apart by a suffix like `_1`, so a hint must not end in one; and MLIR's names are ASCII.
        while (hint := value.name_hint) and not (hint.isascii() and hint == value.extract_valid_name(hint)):
            value.name_hint = hint if hint.isascii() else None
        return super().print_ssa_value(value)


def parse_module(text: str, path: str) -> ModuleOp:
    """The verified module. `path` is for diagnostics."""
    return Document(text, path).module


def print_module(module: ModuleOp) -> str:
    stream = StringIO()
    _Printer(stream).print_op(module)
    return stream.getvalue() + "\n"


def located_lines(module: ModuleOp) -> list[tuple[str, LocationAttr]]:
    """What `print_module` prints, each line with the location of the innermost op that it is part of."""
    stream, starts = StringIO(), [(0, module.location)]

    class Locator(_Printer):
        def print_op(self, op: Operation) -> None:
            starts.append((stream.tell(), op.location))
            super().print_op(op)
            starts.append((stream.tell() + 1, (op.parent_op() or op).location))

    Locator(stream).print_op(module)
    lines = stream.getvalue().split("\n")
    ends = accumulate(len(line) + 1 for line in lines)
    return [
        (line, starts[bisect_left(starts, end, key=itemgetter(0)) - 1][1])
        for line, end in zip(lines, ends, strict=True)
    ]
