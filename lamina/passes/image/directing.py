"""How code that makes stages writes their schedule."""

from collections.abc import Callable
from typing import Self

from lamina.analysis.stages import Grid, Stage
from lamina.dialects.directives import Directive


class Directives:
    """Takes a definition's directives as a schedule has them: `.split("y", "yo", "yi", 8).parallel("yo")`."""

    def __init__(self, stage: Stage, written: list[Directive], definition: int = 0) -> None:
        self._stage, self._written, self._definition = stage, written, definition

    def __getattr__(self, name: str) -> Callable[..., Self]:
        def add(*arguments: Grid | str | int) -> Self:
            names = tuple(each.label if isinstance(each, Grid) else each for each in arguments)
            self._written.append(Directive(self._stage.label, self._definition, name, names))
            return self

        return add
