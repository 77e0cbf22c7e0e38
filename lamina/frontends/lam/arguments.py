"""Matches a call's arguments with parameter names."""

from collections.abc import Collection, Iterable, Sequence

from lamina.frontends.lam import syntax
from lamina.wording import counted, one_of


def positional(call: syntax.Call) -> list[syntax.Expression]:
    for argument in call.arguments:
        if argument.keyword:
            cause = f"`{call.callee.text}` takes no arguments by name"
            raise argument.span.error(cause, f"remove `{argument.keyword.text}=`")
    return [argument.value for argument in call.arguments]


def match_arguments(
    call: syntax.Call, names: Sequence[str], optional: Collection[str] = ()
) -> dict[str, syntax.Expression]:
    callee = call.callee.text
    usage = f"it is called as `{callee}({', '.join(names)})`"
    if len(call.arguments) > len(names):
        raise call.span.error(f"`{callee}` takes {counted(len(names), 'argument')}, found {len(call.arguments)}", usage)
    matched: dict[str, syntax.Expression] = {}
    known, by_name = set(names), False
    for next_name, argument in zip(names, call.arguments, strict=False):
        name = argument.keyword.text if argument.keyword else next_name
        if by_name and not argument.keyword:
            raise argument.span.error("an argument by position follows one by name", "name this one too")
        if name not in known:
            raise argument.span.error(f"`{callee}` has no parameter `{name}`", one_of(name, names))
        if name in matched:
            raise argument.span.error(f"`{name}` is given twice", usage)
        matched[name], by_name = argument.value, argument.keyword is not None
    for name in names:
        if name not in matched and name not in optional:
            raise call.span.error(f"this call of `{callee}` gives no `{name}`", usage)
    return matched


def check_distinct(names: Iterable[syntax.Name]) -> None:
    seen: set[str] = set()
    for name in names:
        if name.text in seen:
            raise name.span.error(f"`{name.text}` appears twice here", "each needs a name of its own")
        seen.add(name.text)
