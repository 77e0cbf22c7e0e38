"""A pass's options: the fields of its dataclass, written as `mlir-opt` writes them, as in `sizes=4,8 separate`."""

import ast
import dataclasses
import inspect
import re
import textwrap
from collections.abc import Callable
from enum import Enum
from itertools import pairwise
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from lamina.errors import Error, diagnostic
from lamina.wording import did_you_mean, each_of, quoted

_Configured = TypeVar("_Configured")
_ENCLOSED = r""""[^"]*"|'[^']*'|\{[^{}]*\}"""
_WORD = re.compile(rf"(?:{_ENCLOSED}|\S)+")
_ITEM = re.compile(rf"(?:{_ENCLOSED}|[^,])+")


def _truth(text: str) -> bool:
    return {"": True, "true": True, "1": True, "false": False, "0": False}[text.lower()]


def _integer(text: str) -> int:
    return int(text, 16 if "x" in text.lower() else 10)


class _Reader(NamedTuple):
    type: str
    expected: str
    read: Callable[[str], Any]


_READERS: dict[Any, _Reader] = {
    bool: _Reader("bool", "`true` or `false`", _truth),
    int: _Reader("int", "an integer", _integer),
    float: _Reader("float", "a number", float),
    str: _Reader("string", "text", str),
}


class Option(NamedTuple):
    """`default` is `dataclasses.MISSING` for an option that must be given."""

    field: str
    reader: _Reader
    default: Any

    @property
    def name(self) -> str:
        return self.field.replace("_", "-")

    def read_into(self, values: dict[str, Any], text: str, owner: str) -> None:
        """A list that is given again grows."""
        try:
            value = self.reader.read(text)
        except (ValueError, KeyError):
            found = f"`{text}`" if text else "nothing"
            raise Error(f"`{owner}` expected {self.reader.expected} for `{self.name}`, found {found}") from None
        values[self.field] = values[self.field] + value if isinstance(values.get(self.field), tuple) else value


def options_of(kind: Any) -> list[Option]:
    fields = [field for field in dataclasses.fields(kind) if field.init]
    hints = get_type_hints(kind) if fields else {}
    return [Option(field.name, _reader(hints[field.name]), _default(field)) for field in fields]


def configured(kind: type[_Configured], name: str, text: str) -> _Configured:
    """An instance with the options that `text` gives. `name` is for diagnostics."""
    known = {option.name: option for option in options_of(kind)}
    values: dict[str, Any] = {}
    for word in _WORD.findall(_bare(text.strip())):
        key, _, value = word.partition("=")
        if not (option := known.get(key.replace("_", "-"))):
            listed = f"its options are {each_of(known)}" if known else "it has no options"
            raise Error(diagnostic(f"`{name}` has no option `{key}`", help=did_you_mean(key, known) or listed))
        option.read_into(values, _bare(value), name)
    for option in known.values():
        if option.default is dataclasses.MISSING and option.field not in values:
            raise Error(f"`{name}` needs the option `{option.name}`")
    try:
        return kind(**values)
    except ValueError as error:
        raise Error(f"bad options for `{name}`: {error}") from None


def spelled(instance: object) -> str:
    """The options that differ from their defaults, as `configured` reads them."""
    chosen = [(option, getattr(instance, option.field)) for option in options_of(type(instance))]
    return " ".join(f"{option.name}={spelled_value(value)}" for option, value in chosen if value != option.default)


def spelled_value(value: object) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(spelled_value, cast(list[object], value)))
    if isinstance(value, bool):
        return str(value).lower()
    text = str(value.value if isinstance(value, Enum) else value)
    quote = "" if re.fullmatch(r"[\w.:+/-]+", text) else '"' if "'" in text else "'"
    return f"{quote}{text}{quote}"


def descriptions(kind: type) -> dict[str, str]:
    """By field, the string that follows it in the source of the class or of a base."""
    found: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        try:
            definition = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
        except (OSError, TypeError, SyntaxError):
            continue
        for statement, after in pairwise(cast(ast.ClassDef, definition).body):
            match statement, after:
                case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[field] = " ".join(text.split())
                case _:
                    pass
    return found


def _bare(text: str) -> str:
    return text[1:-1] if re.fullmatch(_ENCLOSED, text) else text


def _default(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def _reader(hint: Any) -> _Reader:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        return _reader(next(argument for argument in arguments if argument is not NoneType))
    if origin is tuple and arguments[1:] == (...,):
        item = _reader(arguments[0])

        def items(text: str) -> tuple[Any, ...]:
            return tuple(item.read(_bare(part.strip())) for part in _ITEM.findall(text))

        return _Reader(f"{item.type},...", f"{item.expected}, or several with commas between,", items)
    if origin is Literal or (isinstance(hint, type) and issubclass(hint, Enum)):
        members: list[Any] = list(arguments or hint)
        choices = {spelled_value(member): member for member in members}
        return _Reader("|".join(choices), quoted(choices), choices.__getitem__)
    if hint not in _READERS:
        raise TypeError(f"an option is a bool, int, float, str, Literal or Enum, or a tuple of one; found {hint}")
    return _READERS[hint]
