"""Makes identifiers of the user's names."""

import re
from collections import Counter

_MAX_LENGTH = 48
_WORDS = """
    alignas alignof asm auto break case complex const constant constexpr continue default defined do else enum extern
    false for generic global goto if imaginary inline kernel linux local main nullptr pipe private read_only read_write
    register restrict return signed sizeof static static_assert struct switch template this thread_local true typedef
    typeof uniform union unix unsigned vec_step void volatile while write_only

    abs abs_diff all any barrier bitselect cbrt ceil clamp clz copysign erf erfc exp exp2 expm1 fabs floor fma fmax fmin
    fmod frexp isfinite islessgreater isnan isordered isunordered ldexp log log10 log1p log2 max min mul_hi popcount pow
    prefetch rint round select signbit sqrt trunc
"""
_RESERVED = re.compile(
    "|".join(_WORDS.split())
    + r"|(u?(char|short|int|long)|bool|half|float|double|quad)[\dx]*|a?(sin|cos|tan)[h2]?|v(load|store)\w*"
    + r"|(as|atom|atomic|cl|convert|get|kernel\d+|lamina|pocl)_\w*|\w*_t"
    + r"|[A-Z][A-Z\d_]{2,}"  # drivers have macros of their own
)


def plain(label: str) -> str:
    """Letters and digits, and single underscores between them."""
    return re.sub(r"[^A-Za-z0-9]+", "_", label)[:_MAX_LENGTH].strip("_")


class Names:
    """Gives each name once."""

    def __init__(self, *taken: str) -> None:
        self._taken, self._counts = set(taken), Counter[str]()

    def copy(self) -> "Names":
        return Names(*self._taken)

    def unique(self, stem: str, is_numbered: bool = False) -> str:
        name, separator = stem, "" if len(stem) == 1 and is_numbered else "_"
        while name in self._taken or (is_numbered and name == stem):
            self._counts[stem] += 1
            name = f"{stem}{separator}{self._counts[stem]}"
        self._taken.add(name)
        return name

    def variable(self, label: str, is_numbered: bool = False) -> str:
        stem = plain(label)
        is_safe = stem[:1].isalpha() and not _RESERVED.fullmatch(stem)
        return self.unique(stem if is_safe else f"my_{stem}".rstrip("_"), is_numbered)
