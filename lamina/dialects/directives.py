"""A schedule, as the module holds it: a list of directives, whether a user wrote them or the autoscheduler did."""

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.ir import Operation

from lamina.dialects import facts
from lamina.errors import Error, Place, diagnostic


class Directive(NamedTuple):
    """`stage.update(definition - 1).name(*args)`. Arguments are numbers, or the names of loops, stages and sizes."""

    stage: str  # its label; empty for `estimate`, whose arguments are a name and a value
    definition: int  # 0 is the first, and n + 1 is `update(n)`
    name: str
    args: tuple[str | int, ...] = ()
    place: Place | None = None  # None: the compiler chose it

    def error(self, cause: str, help: str | None = None) -> Error:
        return Error(diagnostic(cause, self.place, help))


def directives_of(op: Operation) -> list[Directive]:
    return [
        Directive(stage, definition, name, tuple(args), Place(*place) if place else None)
        for stage, definition, name, args, place in facts.get(op, facts.SCHEDULE, [])
    ]


def set_directives(op: Operation, directives: Iterable[Directive]) -> None:
    op.attributes.pop(facts.SCHEDULE, None)
    if data := [(*directive[:-1], directive.place or ()) for directive in directives]:
        facts.put(op, facts.SCHEDULE, data)
