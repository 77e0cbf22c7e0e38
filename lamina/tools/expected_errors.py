"""`lamina-opt --verify-diagnostics`: compares a failure with the `expected-error` comment in the text."""

import re
from typing import NamedTuple

from lamina.errors import Error, Place, diagnostic
from lamina.text import TextError

_COMMENT = re.compile(
    r"//\s*expected-(?P<severity>\w+)\s*(?:@(?P<where>[+-]\d+|above|below))?\s*\{\{(?P<message>.*)\}\}"
)
_OFFSETS = {None: 0, "above": -1, "below": 1}


class Diagnostic(NamedTuple):
    severity: str
    message: str
    place: Place | None


def check_expectations(text: str, path: str, said: list[Diagnostic], error: Error | None) -> None:
    """Raises unless the text expects just these. An error with no line, as from a pass, matches on any line."""
    if error:
        located = isinstance(error, TextError)
        said = [*said, Diagnostic("error", error.cause if located else str(error), error.place if located else None)]
    unmet: list[TextError] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not (comment := _COMMENT.search(line)):
            continue
        severity, where, message = comment["severity"], comment["where"], comment["message"]
        at = number + (_OFFSETS[where] if where in _OFFSETS else int(where))
        met = [
            d for d in said if d.severity == severity and message in d.message and (not d.place or d.place.line == at)
        ]
        said = [d for d in said if d not in met]
        if not met:
            place = Place(path, number, comment.start() + 1, len(comment[0]), line.rstrip())
            unmet.append(TextError(f"the expected {severity} did not occur", place))
    if said:
        raise Error(diagnostic(f"unexpected {said[0].severity}: {said[0].message}", said[0].place))
    if unmet:
        raise unmet[0]
