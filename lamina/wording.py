"""Phrases that diagnostics share."""

from collections.abc import Iterable
from difflib import get_close_matches

_SHOWN_CHOICES = 24


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count} {plural or noun + 's'}"


def either(choices: Iterable[str], word: str = "or") -> str:
    *others, last = [*choices] or ["nothing"]
    return f"{', '.join(others)} {word} {last}" if others else last


def quoted(names: Iterable[str], word: str = "or") -> str:
    return either((f"`{name}`" for name in names), word)


def each_of(names: Iterable[str]) -> str:
    return quoted(names, "and")


def closest(word: str, choices: Iterable[str]) -> str | None:
    choices = list(choices)
    close = [choice for choice in choices if choice.lower() == word.lower()] or get_close_matches(word, choices, 1)
    return close[0] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    return f"did you mean `{close}`?" if (close := closest(word, choices)) else None


def one_of(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` resembles, or else the choices."""
    choices = list(choices)
    if not 0 < len(choices) <= _SHOWN_CHOICES:
        return did_you_mean(word, choices)
    return did_you_mean(word, choices) or f"expected {quoted(choices)}"
