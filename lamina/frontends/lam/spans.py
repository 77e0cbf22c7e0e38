"""Stretches of source text, and errors about them."""

import re
from bisect import bisect_right
from typing import NamedTuple

from lamina.errors import Error, Place, diagnostic

_SHOWN_COLUMNS = 200  # Every read has a message, so quoting whole lines would make a long one cost its square.


class File:
    """Source text, with its line ends made uniform."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")) + "\n"
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", self.text))]


class Span(NamedTuple):
    file: File
    start: int
    end: int

    def to(self, last: "Span") -> "Span":
        return Span(self.file, self.start, last.end)

    @property
    def line(self) -> int:
        return bisect_right(self.file.line_starts, self.start)

    @property
    def place(self) -> Place:
        start, following = self.file.line_starts[self.line - 1 : self.line + 1]
        end = min(following - 1, start + _SHOWN_COLUMNS)
        text = "".join(c if c.isprintable() or c == "\t" else "\ufffd" for c in self.file.text[start:end])
        text += " ..." if end < following - 1 else ""
        return Place(self.file.path, self.line, self.start - start + 1, min(self.end, end) - self.start, text)

    def diagnostic(self, cause: str, help: str | None = None) -> str:
        return diagnostic(cause, self.place, help)

    def error(self, cause: str, help: str | None = None) -> Error:
        return Error(self.diagnostic(cause, help))

    def as_caller_of(self, error: Error, callee: str) -> Error:
        """The error with a note of this call, in place of any call further in."""
        note = "\n  = note: reached through the call of "
        return Error(f"{str(error).partition(note)[0]}{note}`{callee}` at {self.file.path}:{self.line}")
