"""The one exception that a user's mistake raises, and the text that it shows."""

from typing import NamedTuple


class Error(Exception):
    """A fault in the user's program, arguments or files. Its text is a whole diagnostic, less the `error: ` prefix."""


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
