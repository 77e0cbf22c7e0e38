"""The standard order of passes, level by level."""

from xdsl.passes import ModulePass

from lamina.dialects.facts import LEVELS
from lamina.target import Target


def lowering(source: str, goal: str, target: Target) -> list[ModulePass]:
    """The passes that take a module at level `source` to level `goal`."""
    steps: dict[str, list[ModulePass]] = {"hpvm": [], "affine": [], "vector": [], "llvm": []}
    return [step for level in LEVELS[LEVELS.index(source) + 1 : LEVELS.index(goal) + 1] for step in steps[level]]
