"""`--verify-diagnostics`: compares the diagnostics with comments such as `expected-error @below {{text}}`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lamina.errors import Place
from lamina.text import TextError
from lamina.tools.optimizing.diagnostics import Diagnostic
from lamina.tools.optimizing.streams import Source

_COMMENT = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<is_pattern>-re)?\s*"
    r"(?:@(?P<where>[+-]\d{1,9}|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}"
)


class _Expectation(NamedTuple):
    severity: str
    text: str
    pattern: re.Pattern[str]
    comment: Place


def mismatches(source: Source, said: Sequence[Diagnostic], only_expected: bool) -> list[Diagnostic]:
    """An error for each diagnostic that no comment expects, and for each comment that nothing meets.

    A diagnostic with no line, as from a pass that refuses the whole module, meets a comment on any line.
    """
    by_line: dict[int | None, list[_Expectation]] = defaultdict(list)
    for line, expectation in _expectations(source):
        by_line[line].append(expectation)
    expected = [expectation for on_line in by_line.values() for expectation in on_line]
    errors, met = list[Diagnostic](), set[_Expectation]()
    for severity, message, place in said:
        candidates = by_line[place.line] if place else expected
        matching = [each for each in candidates if each.severity == severity and each.pattern.search(message)]
        met.update(matching)
        if not (matching or only_expected):
            errors.append(Diagnostic("error", f"unexpected {severity}: {message}", place))
    unmet = (each for each in expected if each not in met)
    return errors + [
        Diagnostic("error", f'expected {e.severity} "{e.text}" was not produced', e.comment) for e in unmet
    ]


def _expectations(source: Source) -> Iterator[tuple[int | None, _Expectation]]:
    """Each with the line that it is about. `@above` and `@below` look past the lines that have expectations."""
    lines = enumerate(source.text.split("\n"), source.first_line)
    comments = {number: found for number, line in lines if (found := _COMMENT.search(line))}
    for number, comment in comments.items():
        place = Place(source.path, number, comment.start() + 1, len(comment[0]), comment.string)
        line, where = number, comment["where"] or "+0"
        if step := {"above": -1, "below": 1}.get(where):
            while line in comments:
                line += step
        else:
            line = None if where == "unknown" else number + int(where)
        yield line, _Expectation(comment["severity"], comment["text"], _pattern(comment, place), place)


def _pattern(comment: re.Match[str], place: Place) -> re.Pattern[str]:
    """With `-re`, the text has regular expressions in braces of their own."""
    pieces = re.split(r"\{\{(.*?\}*)\}\}", comment["text"]) if comment["is_pattern"] else [comment["text"]]
    try:
        return re.compile("".join(f"(?:{piece})" if n % 2 else re.escape(piece) for n, piece in enumerate(pieces)))
    except re.error as problem:
        raise TextError(f"invalid regular expression: {problem.msg}", place) from None
