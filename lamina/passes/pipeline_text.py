"""The syntax of a pass pipeline, as in `builtin.module(func.func(cse,unroll{factor=2}),canonicalize)`."""

import re
from typing import NamedTuple, NoReturn

from lamina.errors import Error, Place, diagnostic

MAX_NESTING = 64
_NAME = re.compile(r"\s*([\w.$-]+)\s*")
_OPTIONS = re.compile(r"""\{((?:"[^"]*"|'[^']*'|\{[^{}]*\}|[^{}])*+)\}\s*""")


class Named(NamedTuple):
    """A pass, with its options as they were written."""

    name: str
    options: str = ""

    def __str__(self) -> str:
        return f"{self.name}{{{self.options}}}" if self.options else self.name


class Nested(NamedTuple):
    """Passes for each op of the name `anchor`, which may be `any`."""

    anchor: str
    entries: "list[Named | Nested]"

    def __str__(self) -> str:
        return f"{self.anchor}({','.join(map(str, self.entries))})"


def parse_for_module(text: str) -> list[Named | Nested]:
    """What runs on the top module. An anchor round the whole text may stand for that module, and may be left out."""
    reader = _Reader(text)
    entries = reader.entries(0)
    if text[reader.position :].strip():
        reader.fail("expected `,` between passes")
    match entries:
        case [Nested("builtin.module" | "any", inner)]:
            return inner
        case _:
            return entries


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.position = text, 0

    def entries(self, depth: int) -> list[Named | Nested]:
        if depth > MAX_NESTING:
            self.fail(f"it may nest at most {MAX_NESTING} deep")
        if self.text[self.position :].lstrip()[:1] in ("", ")"):
            return []
        entries = [self._entry(depth)]
        while self._take(r",\s*"):
            entries.append(self._entry(depth))
        return entries

    def _entry(self, depth: int) -> Named | Nested:
        name = self._take(_NAME) or self.fail("expected the name of a pass")
        if self._take(r"\("):
            entries = self.entries(depth + 1)
            if not self._take(r"\s*\)\s*"):
                self.fail("expected `,` or `)`")
            return Nested(name[1], entries)
        if not self.text.startswith("{", self.position):
            return Named(name[1])
        options = self._take(_OPTIONS) or self.fail("this `{` is never closed")
        return Named(name[1], options[1].strip())

    def _take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        if match := re.compile(pattern).match(self.text, self.position):
            self.position = match.end()
        return match

    def fail(self, cause: str) -> NoReturn:
        place = Place("<pipeline>", 1, self.position + 1, 1, re.sub(r"\s", " ", self.text))
        help = "write `a,b{option=1 other=2},func.func(c)`"
        raise Error(diagnostic(f"cannot read the list of passes: {cause}", place, help))
