"""Source text to a syntax tree."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from lamina.errors import Error
from lamina.frontends.lam import syntax, tokens
from lamina.frontends.lam.grammar import GRAMMAR
from lamina.frontends.lam.limits import MAX_CHARACTERS
from lamina.frontends.lam.spans import File, Span, did_you_mean, either
from lamina.frontends.lam.syntax import Clause, Expression, Name, Reference


def _with_words(method: Callable[..., Any], _rule: str, children: list[Any], _meta: object) -> Any:
    return method(*(child.value if isinstance(child, Token) else child for child in children))


def _string(word: Name) -> str:
    return re.sub(r"""\\(["'\\])""", r"\1", word.text[1:-1])


def _number(word: Name) -> bool | int | float:
    text = word.text
    if text in ("True", "False"):
        return text == "True"
    try:
        if re.fullmatch(r"[\d_]+", text):
            return int(text)
        if not re.match("0[xXoObB]", text):
            return float(text)
        # These spell bits, so the top one is the sign.
        return (value := int(text, 0)) - (2**64 if 2**63 <= value < 2**64 else 0)
    except ValueError:
        raise word.span.error(f"`{text}` is not a number", "numbers look like 42, 0xff, 0.5 and 1e-3") from None


@v_args(wrapper=_with_words)
class _Nodes(Transformer[Token, list[syntax.Item]]):
    """A method for each rule of the grammar, run as the parser reduces it, so that depth costs no recursion."""

    def start(self, *items: Any):
        return [*items]

    clauses = only_if = generator = block = some = optional = start

    def import_(self, path: Name):
        return syntax.Import(path.span, _string(path))

    def const(self, name: Name, value: Expression):
        return syntax.Const(name.span, name, value)

    def def_(self, name: Name, parameters: list[Name], body: Expression):
        return syntax.Def(name.span, name, parameters, body)

    def pipeline(self, name: Name, *parts: Any):
        return syntax.Pipeline(name.span, name, *parts)

    def parameter(self, name: Name, type: syntax.Type, default: Expression | None):
        return syntax.Parameter(name.span, name, type, default)

    def type(self, element: Name, extents: list[Expression] | None, border: Reference | None):
        return syntax.Type(element.span, element, extents or [], border)

    def declaration(self, target: Reference, type: syntax.Type):
        return syntax.Declaration(target.span, target, type)

    def assignment(self, target: Reference, indices: list[Expression] | None, operator: Name, *rest: Any):
        return syntax.Assignment(target.span, target, indices or [], operator.text, *rest)

    def unpacking(self, *parts: Any):
        *targets, value = parts
        return syntax.Unpacking(targets[0].span.to(targets[-1].span), targets, value)

    def assertion(self, condition: Expression, message: Name | None):
        return syntax.Assertion(condition.span, condition, message and _string(message))

    def for_(self, loop: syntax.Loop, body: list[syntax.Statement]):
        return syntax.For(loop.span, loop, body)

    def repeat(self, counter: Name | None, rounds: Expression, *rest: Any):
        return syntax.Repeat(rounds.span, counter, rounds, *rest)

    def loop(self, name: Name, over: Expression):
        return syntax.Loop(name.span.to(over.span), name, over)

    def filter(self, condition: Expression):
        return syntax.Filter(condition.span, condition)

    def schedule(self, pipeline: Name, *rest: Any):
        return syntax.Schedule(pipeline.span, pipeline, *rest)

    def directives(self, subject: Reference, *calls: syntax.Call):
        return syntax.Directives(subject.span, subject, [*calls])

    def schedule_for(self, loop: syntax.Loop, body: list[syntax.Directives | syntax.ScheduleFor]):
        return syntax.ScheduleFor(loop.span, loop, body)

    def conditional(self, then: Expression, condition: Expression, otherwise: Expression):
        return syntax.Conditional(then.span.to(otherwise.span), then, condition, otherwise)

    def binary(self, left: Expression, operator: Name, right: Expression):
        return syntax.Binary(left.span.to(right.span), operator.text, left, right)

    def unary(self, operator: Name, operand: Expression):
        return syntax.Unary(operator.span.to(operand.span), operator.text, operand)

    def comparison(self, first: Expression, *rest: Any):
        links = [(operator.text, operand) for operator, operand in zip(rest[::2], rest[1::2], strict=True)]
        return syntax.Comparison(first.span.to(rest[-1].span), first, links)

    def number(self, word: Name):
        return syntax.Number(word.span, _number(word))

    def parenthesized(self, opener: Name, inner: Expression, closer: Name):
        return replace(inner, span=opener.span.to(closer.span))

    def rows(self, opener: Name, items: list[Expression], closer: Name):
        return syntax.Rows(opener.span.to(closer.span), items)

    def subscript(self, array: Expression, _opener: Name, indices: list[Expression], closer: Name):
        return syntax.Subscript(array.span.to(closer.span), array, indices)

    def reduce(self, callee: Name, _opener: Name, term: Expression, clauses: list[Clause], closer: Name):
        return syntax.Reduce(callee.span.to(closer.span), callee, term, clauses)

    def call(self, callee: Name, _opener: Name, arguments: list[syntax.Argument], closer: Name):
        return syntax.Call(callee.span.to(closer.span), callee, arguments)

    def argument(self, keyword: Name | None, value: Expression):
        return syntax.Argument((keyword or value).span.to(value.span), keyword, value)


@cache
def _lark() -> Lark:
    return Lark(GRAMMAR, parser="lalr", lexer="basic", transformer=_Nodes())


_DESCRIPTIONS = {
    "NAME": "a name",
    "STRING": "text in quotes",
    "_END": "the end of the line",
    "$END": "the end of the file",
    **{f"_{keyword.upper()}": f"`{keyword}`" for keyword in (*tokens.ITEM_KEYWORDS, "border")},
}
_OPERATORS = {
    *[
        "+",
        "-",
        "*",
        "/",
        "//",
        "%",
        "**",
        "<<",
        ">>",
        "&",
        "|",
        "^",
        "<",
        "<=",
        ">",
        ">=",
        "==",
        "!=",
        "and",
        "or",
        "if",
        "[",
        "(",
    ]
}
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


def _expectations(accepted: set[str]) -> list[str]:
    if "NUMBER" in accepted:
        return ["an expression"]
    if "_PIPELINE" in accepted:
        return [f"`{keyword}`" for keyword in tokens.ITEM_KEYWORDS]
    if "RBRACE" in accepted:
        return ["a statement", "`}`"]
    spelled = {name: _lark().get_terminal(name).pattern.value for name in accepted - _DESCRIPTIONS.keys()}
    hidden = _OPERATORS if "PLUS" in accepted else set[str]()
    return sorted(
        [*(f"`{text}`" for text in spelled.values() if text not in hidden), *(["an operator"] if hidden else [])]
        + [_DESCRIPTIONS[name] for name in accepted & _DESCRIPTIONS.keys()]
    )


def _unexpected(word: Name, accepted: set[str], opened: list[Name]) -> Error:
    found = "the end of the line" if word.text == "\n" else f"`{word.text[:40]}`"
    help = _HINTS.get(word.text)
    if "_PIPELINE" in accepted:
        help = help or did_you_mean(word.text, tokens.ITEM_KEYWORDS)
    elif "ELSE" in accepted:
        help = "a choice is written `a if condition else b`"
    elif opened and opened[-1].text != "{" and opened[-1].span.line < word.span.line:
        help = f"the `{opened[-1].text}` on line {opened[-1].span.line} is still open"
    elif word.text == "\n" or (word.text in _OPERATORS and "RBRACE" in accepted):
        help = help or "to continue a statement on the next line, put its expression in parentheses"
    return word.span.error(f"expected {either(_expectations(accepted))}, found {found}", help)


def parse_file(file: File) -> list[syntax.Item]:
    if len(file.text) > MAX_CHARACTERS + 1:
        raise too_long(file.path)
    parser = _lark().parse_interactive(file.text)
    opened: list[Name] = []
    try:
        for token in tokens.prepare(parser.lexer_thread.lex(parser.parser_state), file, opened):
            parser.feed_token(token)
    except UnexpectedCharacters as error:
        span = Span(file, error.pos_in_stream or 0, (error.pos_in_stream or 0) + 1)
        help = _HINTS.get(error.char, "outside comments and quotes, a program is plain ASCII")
        raise span.error(f"unexpected character {error.char!r}", help) from None
    except UnexpectedToken as error:
        raise _unexpected(error.token.value, parser.accepts(), opened) from None
    return parser.feed_eof()


def too_long(path: str) -> Error:
    return Error(f"{path} has more than {MAX_CHARACTERS:,} characters; pass large tables as array arguments")
