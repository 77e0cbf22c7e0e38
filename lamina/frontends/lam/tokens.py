"""Between the lexer and the parser: where statements end, and which names act as keywords."""

from collections.abc import Iterable, Iterator
from itertools import islice

from lark import Token

from lamina.errors import Error
from lamina.frontends.lam.limits import MAX_NAME_LENGTH, MAX_NESTING, MAX_TOKENS
from lamina.frontends.lam.spans import File, Span
from lamina.frontends.lam.syntax import Name

ITEM_KEYWORDS = ("pipeline", "const", "def", "import", "schedule", "network")
NETWORK_KEYWORDS = ("weights", "load", "return")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def _token(type: str, word: Name) -> Token:
    token = Token(type, word.text)
    token.value = word
    return token


def _follow_brackets(opened: list[Name], word: Name) -> None:
    if word.text in _CLOSERS:
        opened.append(word)
        if len(opened) > MAX_NESTING:
            raise word.span.error(f"brackets nest more than {MAX_NESTING} deep", "give an inner part a name of its own")
    elif word.text in _CLOSERS.values():
        if not opened:
            raise word.span.error(f"this `{word.text}` closes nothing", "remove it")
        if _CLOSERS[(opener := opened.pop()).text] != word.text:
            raise _unclosed(opener)


def _unclosed(opener: Name) -> Error:
    return opener.span.error(f"this `{opener.text}` is never closed", f"add the missing `{_CLOSERS[opener.text]}`")


def _is_network_keyword(word: Name, previous: str, is_inside: bool) -> bool:
    if is_inside:
        return word.text == "return" and previous in ("_END", "LBRACE")
    return (previous, word.text) in (("RPAR", "weights"), ("EQUAL", "load"))


def check_count(lexed: Iterable[Token], file: File) -> None:
    """Ahead of the parse, which takes several times as long."""
    if len(file.text) > MAX_TOKENS and (extra := next(islice(lexed, MAX_TOKENS, None), None)):
        start = extra.start_pos or 0
        cause = f"a file has at most {MAX_TOKENS:,} tokens"
        raise Span(file, start, start + len(extra)).error(cause, "pass large tables as array arguments")


def prepare(lexed: Iterable[Token], file: File, opened: list[Name]) -> Iterator[Token]:
    """The tokens with a `Name` as each one's value, and exactly one `_END` after each statement and definition.

    `opened` holds the brackets that are open so far, for the parser's errors to consult.
    """
    previous, item = "_END", ""
    end: Name | None = None  # held back, since a line that starts with `{`, `->` or `.` continues the one before
    for token in lexed:
        start = token.start_pos or 0
        word, type = Name(Span(file, start, start + len(token)), str(token)), token.type
        if type == "_END":
            end = end or (word if not opened or opened[-1].text == "{" else None)
            continue
        if type != "STRING" and len(token) > MAX_NAME_LENGTH:
            raise word.span.error(f"a name or number has at most {MAX_NAME_LENGTH} characters, found {len(token):,}")
        if token == "}" or previous == "RBRACE":
            end = end or word
        if token == "}":
            _follow_brackets(opened, word)
        continues = token in ("{", "->", ".") or (item == "network" and not opened and token == "weights")
        if end and previous not in ("_END", "LBRACE") and not continues:
            yield _token(previous := "_END", end)
        if previous == "_END" and not opened:
            type = f"_{item.upper()}" if (item := word.text) in ITEM_KEYWORDS else type
        elif item == "network" and _is_network_keyword(word, previous, bool(opened)):
            type = f"_{word.text.upper()}"
        elif token == "repeat" and previous == "DOT":
            type = "NAME"
        elif token == "border" and previous in ("RSQB", "NAME"):
            type = "_BORDER"
        if token != "}":
            _follow_brackets(opened, word)
        yield _token(previous := type, word)
        end = None
    if opened:
        raise _unclosed(opened[-1])
    if previous != "_END":
        yield _token("_END", end or Name(Span(file, len(file.text) - 1, len(file.text)), "\n"))
