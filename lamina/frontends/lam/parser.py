"""Source text to a syntax tree."""

import re
from functools import cache
from typing import Any, cast

from lark import Lark, UnexpectedCharacters, UnexpectedToken

from lamina.errors import Error
from lamina.frontends.lam import syntax, tokens
from lamina.frontends.lam.grammar import GRAMMAR, NETWORK_RULES
from lamina.frontends.lam.nodes import Nodes
from lamina.frontends.lam.spans import File, Span
from lamina.frontends.lam.syntax import Name
from lamina.wording import did_you_mean, either


@cache
def _lark(with_networks: bool) -> Lark:
    return Lark(GRAMMAR + NETWORK_RULES * with_networks, parser="lalr", lexer="basic", transformer=Nodes())


_DESCRIPTIONS = {
    "NAME": "a name",
    "STRING": "text in quotes",
    "_END": "the end of the line",
    "$END": "the end of the file",
    **{
        f"_{keyword.upper()}": f"`{keyword}`" for keyword in (*tokens.ITEM_KEYWORDS, *tokens.NETWORK_KEYWORDS, "border")
    },
}
_COMPARISONS = {"<", "<=", ">", ">=", "==", "!="}
_OPERATORS = {"+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "and", "or", "if", "[", *_COMPARISONS}
_HINTS = {
    ";": "a statement ends with its line, and needs no `;`",
    "!": "write `not`",
    "?": "write `a if condition else b`",
    '"': "text in quotes ends on the line where it starts",
    "'": "text in quotes ends on the line where it starts",
    "&": "write `and` for conditions, or one `&` for bits",
    "|": "write `or` for conditions, or one `|` for bits",
    "//": "a comment starts with `#`",
    "/": "a comment starts with `#`",
    ":": "blocks go in `{ }`, and there are no slices: name an index for each axis",
    "return": "assign to the outputs that the signature names",
}


def _spellings(accepted: set[str]) -> set[str]:
    return {_lark(False).get_terminal(name).pattern.value for name in accepted - _DESCRIPTIONS.keys()}


def _expectations(accepted: set[str]) -> list[str]:
    if "NUMBER" in accepted and "RBRACE" not in accepted:
        return ["an expression"]
    if "_PIPELINE" in accepted:
        return [f"`{keyword}`" for keyword in tokens.ITEM_KEYWORDS]
    if "RBRACE" in accepted:
        return ["a statement", "`}`"]
    spelled = _spellings(accepted)
    hidden = {"(", ".", *_OPERATORS} if "PLUS" in accepted else set[str]()
    return sorted(
        [*(f"`{text}`" for text in spelled if text not in hidden), *(["an operator"] if hidden else [])]
        + [_DESCRIPTIONS[name] for name in accepted & _DESCRIPTIONS.keys()]
    )


def _unexpected(word: Name, accepted: set[str], opened: list[Name]) -> Error:
    found = "the end of the line" if word.text == "\n" else f"`{word.text[:40]}`"
    help = _HINTS.get(word.text)
    if "_PIPELINE" in accepted:
        help = help or did_you_mean(word.text, tokens.ITEM_KEYWORDS)
    elif word.text in _OPERATORS and "+=" in _spellings(accepted):
        help = "write the update in full, as in `f[x] = f[x] // 2`"
    elif word.text == "->" and "_WEIGHTS" in accepted:
        help = "a network does not declare its outputs: they are what it returns, or else its last result"
    elif "ELSE" in accepted:
        help = "a choice is written `a if condition else b`"
    elif opened and opened[-1].text != "{" and opened[-1].span.line < word.span.line:
        help = f"the `{opened[-1].text}` on line {opened[-1].span.line} is still open"
    elif word.text == "\n" or (word.text in _OPERATORS and "RBRACE" in accepted):
        help = help or "to continue a statement on the next line, put its expression in parentheses"
    return word.span.error(f"expected {either(_expectations(accepted))}, found {found}", help)


def parse_file(file: File) -> list[syntax.Item]:
    with_networks = "network" in file.text and re.search(r"(?m)(^|})[^\S\n]*network\b", file.text) is not None
    lark: Any = _lark(with_networks)
    parser = lark.parse_interactive(file.text)
    opened: list[Name] = []
    try:
        tokens.check_count(lark.lex(file.text), file)
        for token in tokens.prepare(parser.lexer_thread.lex(parser.parser_state), file, opened):
            parser.feed_token(token)
    except UnexpectedCharacters as error:
        character = file.text[start := cast(int, error.pos_in_stream)]
        help = _HINTS.get(character) if character.isascii() else "only comments and quoted text may go beyond ASCII"
        raise Span(file, start, start + 1).error(f"unexpected character {character!r}", help) from None
    except UnexpectedToken as error:
        raise _unexpected(cast(Any, error).token.value, parser.accepts(), opened) from None
    return parser.feed_eof()
