"""The one exception that a user's mistake raises, and the text that it shows."""

import functools
import re
from typing import NamedTuple

_SHOWN_COLUMNS = 400


class Error(Exception):
    """A fault in the user's program, arguments or files. Its text is a whole diagnostic, less the `error: ` prefix."""


class DeviceError(Error):
    """A device failed, or ran out of memory, so the same call may succeed on another."""


class MappingError(Error):
    """A mapping names a device that there is not."""


class Place(NamedTuple):
    """A stretch of one source line. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    length: int
    text: str


def diagnostic(cause: str, place: Place | None = None, help: str | None = None) -> str:
    """The cause, then the source line with the place underlined, then the way out."""
    lines, margin = [cause], ""
    if place:
        margin = " " * len(str(place.line))
        before = place.text[: place.column - 1].expandtabs(4)
        lines += [
            f"{margin}--> {place.file}:{place.line}:{place.column}",
            f"{place.line} | {place.text.expandtabs(4)}",
            f"{margin} | {' ' * len(before)}{'^' * max(place.length, 1)}",
        ]
    if help:
        lines.append(f"{margin} = help: {help}")
    return "\n".join(lines)


def pointing_at(cause: str, file: str, line: int, column: int) -> str:
    """A diagnostic from where the source's text is not at hand, for `with_source` to complete."""
    return f"{cause}\n --> {file}:{line}:{column}"


def with_source(message: str, file: str, text: str) -> str:
    """The message with its source line, if it points into this file."""
    if not (match := re.fullmatch(rf"(?s)(.*)\n --> {re.escape(file)}:(\d+):(\d+)", message)):
        return message
    line, column, lines = int(match[2]), int(match[3]), _lines(text)
    if not 0 < line <= len(lines):
        return message
    shown = lines[line - 1][: column + _SHOWN_COLUMNS].rstrip()
    word = re.match(r'[\w."]*', shown[max(column - 1, 0) :])
    return diagnostic(match[1], Place(file, line, column, len(word[0]) if word else 1, shown))


@functools.lru_cache(1)
def _lines(text: str) -> list[str]:
    return text.split("\n")
