"""MLIR's tokens, by one regular expression. xDSL's lexer takes several times as long, so it gets only the rare ones."""

import re
from typing import Any, cast

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import KIND_BY_PUNCTUATION_SPELLING, MLIRLexer, MLIRToken, MLIRTokenKind

_MAX_DIGITS = 3000  # Python refuses to convert many more
_SUFFIX = r"(?:[0-9]+|[a-zA-Z$._-][\w$.-]*)"
_PATTERNS = {
    None: r"->|[:,()}\[\]<>=+/*?|-]|\{(?!-#)",
    MLIRTokenKind.PERCENT_IDENT: f"%{_SUFFIX}",
    MLIRTokenKind.BARE_IDENT: r"[a-zA-Z_][\w$.]*",
    MLIRTokenKind.FLOAT_LIT: r"[0-9]++\.[0-9]*(?:[eE][+-]?[0-9]+)?",
    MLIRTokenKind.INTEGER_LIT: rf"0x[0-9a-fA-F]{{1,{_MAX_DIGITS}}}+(?![0-9a-fA-F])|[0-9]{{1,{_MAX_DIGITS}}}+(?![0-9])",
    MLIRTokenKind.CARET_IDENT: rf"\^{_SUFFIX}",
    MLIRTokenKind.AT_IDENT: r"@[a-zA-Z_][\w$.]*",
    MLIRTokenKind.HASH_IDENT: rf"#(?!-\}}){_SUFFIX}",
    MLIRTokenKind.EXCLAMATION_IDENT: f"!{_SUFFIX}",
}
_KINDS = [None, *_PATTERNS]  # by the number of the group that matched
_TOKEN = re.compile(rf"\s*+(?://[^\n]*+\s*+)*+(?:{'|'.join(f'({each})' for each in _PATTERNS.values())})", re.ASCII)


class _Token:
    """Stands in for xDSL's token, and makes a span only for whoever asks."""

    __slots__ = ("end", "input", "kind", "text")

    def __init__(self, kind: MLIRTokenKind, text: str, end: int, input: Input[str]) -> None:
        self.kind, self.text, self.end, self.input = kind, text, end, input

    @property
    def span(self) -> Span[str]:
        return Span(self.end - len(self.text), self.end, self.input)


class Lexer(MLIRLexer):
    # xDSL's pattern takes exponential time on a string that is never closed. This one cannot backtrack.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def lex(self) -> MLIRToken:
        match = _TOKEN.match(self.input.content, self.pos)
        if match is None:
            return super().lex()
        group = cast(int, match.lastindex)
        text, self.pos = match[group], match.end()
        token: Any = _Token(_KINDS[group] or KIND_BY_PUNCTUATION_SPELLING[text], text, self.pos, self.input)
        return token

    def _lex_number(self, start_pos: int) -> MLIRToken:
        """Only what the pattern above has passed over comes here."""
        raise ParseError(
            Span(start_pos, self.pos, self.input), f"a number has at most {_MAX_DIGITS} digits, from 0 to 9"
        )
