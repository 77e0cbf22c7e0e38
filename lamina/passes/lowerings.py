"""The standard pipeline under names that a list of passes can use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.errors import Error
from lamina.extensions import added
from lamina.passes import guests
from lamina.target import Target


@dataclass(frozen=True)
class Lowering:
    name: ClassVar[str]
    goal: ClassVar[str]
    target: str | None = None
    """As for `lamina compile`. Without one it is the module's `lamina.target`, or else `cpu`."""

    def passes(self, module: ModuleOp, resolve: Callable[[str], Target]) -> list[ModulePass]:
        """For the module as it now is. `resolve` looks up a target's name."""
        from lamina.passes import pipelines  # which imports nearly every pass

        level, name = facts.get(module, facts.LEVEL, "affine"), self.target or "cpu"
        if facts.LEVELS.index(level) > facts.LEVELS.index(self.goal):
            raise Error(f"the module is at level `{level}`, which is already below `{self.goal}`")
        target = pipelines.target_for(module, self.goal, added.base_of(name), resolve)
        steps = pipelines.lowering(level, self.goal, target, pipelines.plain_stage(module), name)
        return [*guests.placed("at", "input", name), *steps]


def _lowering_to(level: str) -> type[Lowering]:
    summary = f"Runs the standard passes from the module's level down to `{level}`."
    return type(
        f"LowerTo{level.title()}", (Lowering,), {"name": f"lower-to-{level}", "goal": level, "__doc__": summary}
    )


LOWERINGS = {kind.name: kind for kind in map(_lowering_to, facts.LEVELS[1:])}
