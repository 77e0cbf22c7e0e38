"""An alias may use others twice each, so a few lines can stand for more than any memory holds. This measures them."""

import re
from itertools import accumulate
from typing import NamedTuple

MAX_BORROWED = 1_000_000  # characters that other aliases add to one
_PARTS = re.compile(r'"(?:[^"\\\n]|\\.)*+"|//.*|->|[<>]=|([#!][\w$.-]+|[\[\]{}<>])')
_STEPS = {"[": 1, "{": 1, "<": 1, "]": -1, "}": -1, ">": -1}


class Expansion(NamedTuple):
    """An alias's text, with those that it uses written out."""

    own: int
    borrowed: int
    depth: int


def expansion(text: str, earlier: dict[str, Expansion]) -> Expansion:
    parts = _PARTS.findall(text)
    depths = accumulate(_STEPS.get(part, 0) for part in parts)
    used = [(earlier[part], depth) for part, depth in zip(parts, depths, strict=True) if part in earlier]
    borrowed = sum(each.own + each.borrowed for each, _ in used)
    return Expansion(len(text), borrowed, max((each.depth + max(depth, 1) for each, depth in used), default=0))
