"""Checks the form of the `lamina.*` attributes on loops, calls and values, which the passes take on trust."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from xdsl.dialects.func import FuncOp
from xdsl.dialects.vector import CombiningKindFlag
from xdsl.ir import Attribute, Operation

from lamina.dialects import facts
from lamina.dialects.checks import expect
from lamina.dialects.verify.invalid import blaming

_MAX_LANES = 4096
_NUMBER = int | float
_KINDS = [kind.value for kind in CombiningKindFlag]


def _is_list_of(data: Any, *kinds: Any) -> bool:
    items = cast(list[Any], data)
    return type(data) is list and len(items) == len(kinds) and all(map(isinstance, items, kinds))


def _are_names(data: Any) -> bool:
    return type(data) is list and all(isinstance(name, str) for name in cast(list[Any], data))


_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    facts.VECTORIZE: (f"1 to {_MAX_LANES} lanes", lambda data: isinstance(data, int) and 0 < data <= _MAX_LANES),
    facts.REDUCTION: ("a kind of `vector.reduction`", _KINDS.__contains__),
    facts.ROUNDS: ("an integer", lambda data: isinstance(data, int)),
    facts.COUNTER: ("[least, greatest]", lambda data: _is_list_of(data, int, int)),
    facts.RANGE: ("[least, greatest]", lambda data: _is_list_of(data, _NUMBER, _NUMBER)),
    facts.NODE: ("a string", lambda data: isinstance(data, str)),
    facts.LAYERS: ("a list of strings", _are_names),
}


def check_marks(ops: Sequence[Operation]) -> None:
    for op in ops:
        if op.attributes or isinstance(op, FuncOp):
            with blaming(op):
                _check(op.attributes, op)
                for marks in op.arg_attrs or () if isinstance(op, FuncOp) else ():
                    _check(marks.data, op)


def _check(marks: Mapping[str, Attribute], op: Operation) -> None:
    for name, mark in marks.items():
        if name in _RULES:
            wanted, holds = _RULES[name]
            expect(holds(facts.to_data(mark)), f"{wanted} as `{name}`", mark)
        elif name == facts.DOMAIN:
            holds = _is_list_of(ranges := facts.to_data(mark), *[list] * len(op.operands))
            holds = holds and all(_is_list_of(each, _NUMBER, _NUMBER, bool) for each in ranges)
            expect(holds, f"[least, greatest, may be NaN] for each operand as `{name}`", mark)
