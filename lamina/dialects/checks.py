"""The checks that verifiers are made of. Each says what it expected and what it found."""

from collections.abc import Iterable, Sequence, Sized
from typing import NoReturn, TypeVar

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

_Terminator = TypeVar("_Terminator", bound=Operation)


def listed(choices: Iterable[object]) -> str:
    """`a, b or c`."""
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last


def fail(expected: str, found: object) -> NoReturn:
    raise VerifyException(f"expected {expected}, found {found}")


def expect(holds: bool, expected: str, found: object) -> None:
    if not holds:
        fail(expected, found)


def expect_count(items: Sized, count: int, noun: str, plural: str | None = None) -> None:
    if len(items) != count:
        fail(f"{count} {noun if count == 1 else plural or noun + 's'}", len(items))


def expect_types(values: Sequence[SSAValue], types: Sequence[Attribute], role: str) -> None:
    if (found := [value.type for value in values]) != list(types):
        fail(f"{role} of type ({', '.join(map(str, types))})", f"({', '.join(map(str, found))})")


def expect_parent(op: Operation, *names: str) -> None:
    parent = op.parent_op()
    if parent and parent.name not in names:
        fail(f"to be directly in {listed(names)}", parent.name)


def expect_terminator(block: Block, kind: type[_Terminator]) -> _Terminator:
    last = block.last_op
    if not isinstance(last, kind):
        fail(f"a block that ends with {kind.name}", last.name if last else "an empty block")
    return last
