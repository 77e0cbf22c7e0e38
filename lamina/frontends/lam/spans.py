"""Stretches of source text, and the wording that errors about them share."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

from lamina.errors import Error, Place, diagnostic

_SHOWN_COLUMNS = 200  # Every read has a message, so quoting whole lines would make a long one cost its square.
_SHOWN_CHOICES = 24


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

    def diagnostic(self, cause: str, help: str | None = None) -> str:
        start, following = self.file.line_starts[self.line - 1 : self.line + 1]
        end = min(following - 1, start + _SHOWN_COLUMNS)
        text = "".join(c if c.isprintable() or c == "\t" else "\ufffd" for c in self.file.text[start:end])
        text += " ..." if end < following - 1 else ""
        place = Place(self.file.path, self.line, self.start - start + 1, min(self.end, end) - self.start, text)
        return diagnostic(cause, place, help)

    def error(self, cause: str, help: str | None = None) -> Error:
        return Error(self.diagnostic(cause, help))

    def as_caller_of(self, error: Error, callee: str) -> Error:
        """The error with a note of this call, in place of any call further in."""
        note = "\n  = note: reached through the call of "
        return Error(f"{str(error).partition(note)[0]}{note}`{callee}` at {self.file.path}:{self.line}")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count} {plural or noun + 's'}"


def either(choices: Iterable[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


def closest(word: str, choices: Iterable[str]) -> str | None:
    choices = list(choices)
    close = [choice for choice in choices if choice.lower() == word.lower()] or get_close_matches(word, choices, 1)
    return close[0] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    return f"did you mean `{close}`?" if (close := closest(word, choices)) else None


def one_of(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` resembles, or else the choices."""
    choices = list(choices)
    if not 0 < len(choices) <= _SHOWN_CHOICES:
        return did_you_mean(word, choices)
    return did_you_mean(word, choices) or f"expected {either(f'`{choice}`' for choice in choices)}"
