"""Most lines of a large file differ from an earlier one only in their values' names, and need not be parsed again."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Operation, SSAValue

from lamina.dialects.upstream import OPS

# A line on which no `%` hides in a string, and after which comes what cannot be more of the same op.
_LINE = re.compile(
    r"""((?:[^"\n/]++|"[^"%\\\n]*+")*+)(?<!\{)(?=[\n/])(?:\s++|//[^\n]*+)*+(?=[%}^"]|\w+\.\w|return\b|call\b)"""
)
_LONGEST = 1000  # so that a file which is all one line is not searched to its end for each op
_VALUE = re.compile(r"%([0-9]+|[a-zA-Z$._-][\w$.-]*)(?:#([0-9]{1,9})\b)?", re.ASCII)


class Line(NamedTuple):
    form: Hashable  # all that decides what op it is
    values: list[SSAValue]
    next_token: int


class _Model(NamedTuple):
    kind: type[Operation]
    positions: list[int]  # of each operand among the line's values
    result_types: Sequence[Attribute]
    properties: Mapping[str, Attribute]
    attributes: Mapping[str, Attribute]
    values: list[SSAValue]  # so that the ids of their types are not used again


class Repeats:
    def __init__(self, text: str, defined: Mapping[str, Sequence[SSAValue]]) -> None:
        self._text, self._defined = text, defined
        self._models: dict[Hashable, _Model] = {}

    def line_at(self, position: int) -> Line | None:
        """The rest of the line, if all the values that it names are defined."""
        if (match := _LINE.match(self._text, position, position + _LONGEST)) is None:
            return None
        pieces = _VALUE.split(match[1])
        try:
            values = [
                self._defined[name][int(k) if k else 0] for name, k in zip(pieces[1::3], pieces[2::3], strict=True)
            ]
        except LookupError:
            return None
        firsts: dict[int, int] = {}
        sharing = [firsts.setdefault(id(value), position) for position, value in enumerate(values)]
        return Line((*pieces[::3], *sharing, *[id(value.type) for value in values]), values, match.end())

    def recall(self, line: Line, location: LocationAttr) -> Operation | None:
        if (model := self._models.get(line.form)) is None:
            return None
        return model.kind.create(
            operands=[line.values[position] for position in model.positions],
            result_types=model.result_types,
            properties=model.properties,
            attributes=model.attributes,
            location=location,
        )

    def remember(self, line: Line, op: Operation) -> None:
        """The op must have been parsed from just this line."""
        if op.name in OPS and (op.operands or op.results) and not op.regions and not op.successor_uses:
            positions = {value: position for position, value in enumerate(line.values)}
            order = [positions[operand] for operand in op.operands]
            self._models[line.form] = _Model(
                type(op), order, op.result_types, op.properties, op.attributes, line.values
            )
