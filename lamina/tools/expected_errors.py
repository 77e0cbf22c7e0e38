"""`lamina-opt --verify-diagnostics`: compares a failure with the `expected-error` comment in the text."""

import re

from lamina.errors import Error, Place
from lamina.text import TextError

_COMMENT = re.compile(r"//\s*expected-error\s*(?:@(?P<where>[+-]\d+|above|below))?\s*\{\{(?P<message>.*)\}\}")
_OFFSETS = {None: 0, "above": -1, "below": 1}


def check_expectations(text: str, path: str, error: Error | None) -> None:
    """Raises unless the text expects just this error. An error with no line, as from a pass, matches on any line."""
    unmet: list[TextError] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not (comment := _COMMENT.search(line)):
            continue
        where, message = comment["where"], comment["message"]
        expected_line = number + (_OFFSETS[where] if where in _OFFSETS else int(where))
        if isinstance(error, TextError):
            met = error.place.line == expected_line and message in error.cause
        else:
            met = error is not None and message in str(error)
        if met:
            error = None
        else:
            place = Place(path, number, comment.start() + 1, len(comment[0]), line.rstrip())
            unmet.append(TextError("the expected error did not occur", place))
    if error:
        raise error
    if unmet:
        raise unmet[0]
