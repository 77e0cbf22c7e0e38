"""A module together with the text that it came from."""

import re

from xdsl.dialects.builtin import FileLineColLoc, ModuleOp
from xdsl.ir import Operation
from xdsl.utils.exceptions import DiagnosticException, ParseError

from lamina.dialects.registry import context
from lamina.dialects.verify import InvalidOp, Passed, verify
from lamina.errors import Error, Place, diagnostic
from lamina.extensions import blame
from lamina.text import weights
from lamina.text.parser import Lines, TextParser
from lamina.text.wording import is_foreseen, reworded

_SHOWN_COLUMNS = 400
_TOKEN = re.compile(r'[%@!#^]?[\w.$]+|"[^"]*"|')


class TextError(Error):
    """An error with a known line."""

    def __init__(self, cause: str, place: Place) -> None:
        super().__init__(diagnostic(cause, place))
        self.cause, self.place = cause, place


class Document:
    """A verified module with its weights, and where in the text each of its ops came from.

    `imports` has the digest of the weights file, which is the one that the text names unless there is a `weights_path`.
    """

    def __init__(
        self,
        text: str,
        path: str,
        allow_unregistered: bool = False,
        first_line: int = 1,
        weights_path: str | None = None,
    ) -> None:
        weights.check_version(text, path)
        self._text, self._path = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")), path
        self._lines = Lines(self._text, first_line)
        self._starts: dict[Operation, int] = {}
        self._passed = Passed()
        self.module = self._parse(allow_unregistered)
        self.imports = weights.attach(self.module, path, weights_path)
        self.verify()

    def verify(self) -> None:
        """Checks the module as it stands."""
        try:
            verify(self.module, self._passed)
        except InvalidOp as error:
            raise self.error(error.op, str(error)) from None

    def error(self, op: Operation, cause: str) -> TextError:
        return TextError(" ".join(cause.split()), self.place(op))

    def place(self, op: Operation) -> Place:
        """Where the op was written, or the one that it was made from, or else the nearest op around it."""
        while (position := self._starts.get(op, self._position_of(op))) is None and (parent := op.parent_op()):
            op = parent
        return self._place_at(position or 0)

    def _position_of(self, op: Operation) -> int | None:
        location = op.location
        if isinstance(location, FileLineColLoc) and location.filename.data == self._path:
            line, column = location.line.data, location.column.data
            if line in self._lines.numbers and column > 0:
                return self._lines.start(line) + column - 1
        return None

    def _parse(self, allow_unregistered: bool) -> ModuleOp:
        parser = None
        try:
            parser = TextParser(context(allow_unregistered), self._text, self._path, self._lines, self._starts)
            return parser.parse_module()
        except ParseError as error:
            cause, position = error.msg, error.span.start
        except MemoryError:
            raise
        except RecursionError:
            cause, position = "this is nested too deeply", parser.pos if parser else 0
        except Exception as error:
            # Ops and attributes check their parts as they are built, and xDSL's raise all manner of exceptions.
            is_worded = isinstance(error, DiagnosticException) or is_foreseen(error)
            if not (is_worded or isinstance(error, Error)):
                blame.check(error)
            cause = str(error) if is_worded else f"malformed operation ({error!r})"
            position = parser.op_start if parser else 0
        raise TextError(reworded(cause), self._place_at(min(position, len(self._text.rstrip()))))

    def _place_at(self, position: int) -> Place:
        number, column = self._lines.line_and_column(min(position, len(self._text)))
        start, end = self._lines.start(number), self._lines.start(number + 1) - 1
        line = self._text[start : min(end, position + _SHOWN_COLUMNS)]
        token = _TOKEN.match(line, column - 1)
        return Place(self._path, number, column, len(token[0]) if token else 1, line)


def parse_module(text: str, path: str) -> ModuleOp:
    """The verified module. `path` is for diagnostics."""
    return Document(text, path).module
