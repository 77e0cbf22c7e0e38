"""An error, warning, remark or note, and how `mlir-opt` would print it."""

from typing import NamedTuple

from lamina.errors import Error, Place
from lamina.text import TextError


class Diagnostic(NamedTuple):
    severity: str
    message: str
    place: Place | None = None

    @staticmethod
    def of(error: Error) -> "Diagnostic":
        if isinstance(error, TextError):
            return Diagnostic("error", error.cause, error.place)
        return Diagnostic("error", str(error))

    def __str__(self) -> str:
        if not (place := self.place):
            return f"{self.severity}: {self.message}"
        headline, *rest = self.message.split("\n")
        caret = " " * len(place.text[: place.column - 1].expandtabs(4)) + "^"
        source = [place.text.expandtabs(4), caret] if place.text else []
        return "\n".join([f"{place.file}:{place.line}:{place.column}: {self.severity}: {headline}", *source, *rest])
