"""Breaks long lines of C."""

import re
from itertools import accumulate

_WIDTH, _SHORTEST_PART = 120, 30
# After an `=`, before a loose operator, or after a comma but that of the offset of a `vload` or a `vstore`.
_BREAK = re.compile(r"(?<= =) | (?=[-+?:] |&& |\|\| )|(?<=,)(?<![( ]0,) ")


def wrapped(text: str, indent: str, continued: str) -> list[str]:
    """Each break is inside as few brackets as can be."""
    lines: list[str] = []
    while len(text) > (room := max(_WIDTH - len(indent), 2 * _SHORTEST_PART)):
        depths = list(accumulate((character in "([") - (character in ")]") for character in text[: room + 1]))
        places = [found.start() for found in _BREAK.finditer(text, _SHORTEST_PART, room + 4) if found.start() <= room]
        if not places:
            break
        place = min(reversed(places), key=depths.__getitem__)
        lines.append(indent + text[:place])
        text, indent = text[place + 1 :], continued
    return [*lines, indent + text]
