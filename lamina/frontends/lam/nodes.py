"""Makes a node of the syntax tree from each rule that the parser matches."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, cast

import lark
from lark import Token, Transformer

from lamina.frontends.lam import syntax
from lamina.frontends.lam.syntax import Clause, Expression, Name, Reference

_Class = TypeVar("_Class", bound=type)


def _with_words(method: Callable[..., Any], _rule: str, children: list[Any], _meta: object) -> Any:
    return method(*(child.value if isinstance(child, Token) else child for child in children))


def _given_words(transformer: _Class) -> _Class:
    """Has each method take the rule's children as its arguments, with a `Name` for each token."""
    return cast(Any, lark).v_args(wrapper=_with_words)(transformer)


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


def _one_or_several(values: list[Expression]) -> Expression:
    return syntax.Items(values[0].span.to(values[-1].span), values) if values[1:] else values[0]


@_given_words
class Nodes(Transformer[Token, list[syntax.Item]]):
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

    def path(self, *parts: Reference):
        return syntax.Path(parts[0].span.to(parts[-1].span), [*parts])

    def schedule_for(self, loop: syntax.Loop, body: list[syntax.Scheduling]):
        return syntax.ScheduleFor(loop.span, loop, body)

    def network(self, name: Name, *parts: Any):
        return syntax.Network(name.span, name, *parts)

    def loaded(self, name: Name, path: Name):
        return syntax.Loaded(name.span, name, self.text(path))

    def naming(self, *parts: Any):
        *targets, values = parts
        return syntax.Naming(targets[0].span.to(targets[-1].span), targets, _one_or_several(values))

    def return_(self, values: list[Expression]):
        return syntax.Return((value := _one_or_several(values)).span, value)

    def steps_for(self, loop: syntax.Loop, body: list[syntax.Step]):
        return syntax.StepsFor(loop.span, loop, body)

    def text(self, word: Name):
        return syntax.Text(word.span, _string(word))

    def items(self, opener: Name, *parts: Any):
        return syntax.Items(opener.span.to(parts[-1].span), [parts[0], *parts[2]] if parts[1:] else [])

    def applied(self, layer: Expression, _opener: Name, arguments: list[syntax.Argument], closer: Name):
        return syntax.Applied(layer.span.to(closer.span), layer, arguments)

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
