"""Every pass and named pipeline, by name, and the syntax of a list of them."""

import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

import lamina.passes
from lamina.dialects import facts
from lamina.errors import Error, diagnostic
from lamina.passes import pipeline_text, pipelines
from lamina.passes.options import configured
from lamina.passes.pipeline_text import Named, Nested
from lamina.target import Target
from lamina.wording import did_you_mean

LOWERINGS = {f"lower-to-{level}": level for level in facts.LEVELS[1:]}

# The levels that each folder's passes take.
_LEVELS_BY_FOLDER = {
    **dict.fromkeys(("image", "hpvm"), ("image", "hpvm")),
    **dict.fromkeys(("affine", "vector", "llvm"), ("affine", "vector")),
    **dict.fromkeys(("loops", "plain"), ("affine",)),
}


@cache
def passes() -> dict[str, type[ModulePass]]:
    """The passes defined anywhere in this package."""
    found: dict[str, type[ModulePass]] = {}
    for entry in pkgutil.walk_packages(lamina.passes.__path__, "lamina.passes."):
        for _, member in inspect.getmembers(importlib.import_module(entry.name), inspect.isclass):
            if issubclass(member, ModulePass) and member.__module__ == entry.name and "name" in vars(member):
                assert found.setdefault(member.name, member) is member, f"two passes are named {member.name}"
    return dict(sorted(found.items()))


def summaries() -> dict[str, str]:
    """A line about each pass and pipeline, by its name and options."""
    lines: dict[str, str] = {}
    for name, kind in passes().items():
        options = " ".join(f"{field.name.replace('_', '-')}=" for field in dataclasses.fields(kind))
        summary = (inspect.getdoc(kind) or "").partition("\n\n")[0]
        lines[f"{name}{{{options}}}" if options else name] = " ".join(summary.split())
    for name, level in LOWERINGS.items():
        lines[f"{name}{{target=}}"] = f"The standard passes from the module's level down to `{level}`."
    return lines


def parse(text: str) -> list[Named]:
    """Reads `a,b{option=1 other=2}`."""
    specs = list(_flat(pipeline_text.parse(text)))
    for spec in specs:
        if spec.name not in (known := [*passes(), *LOWERINGS]):
            help = did_you_mean(spec.name, known) or "`--list-passes` shows them all"
            raise Error(diagnostic(f"there is no pass `{spec.name}`", help=help))
    return specs


def _flat(entries: list[Named | Nested]) -> Iterator[Named]:
    for entry in entries:
        yield from _flat(entry.entries) if isinstance(entry, Nested) else [entry]


@dataclasses.dataclass(frozen=True)
class _Lowering:
    target: str | None = None


def expand(spec: Named, module: ModuleOp, resolve: Callable[[str], Target]) -> list[ModulePass]:
    """The passes that `spec` stands for on the module as it now is. `resolve` looks up a target's name."""
    if spec.name in LOWERINGS:
        name = configured(_Lowering, *spec).target
        target = facts.target(module) if name is None and facts.TARGET in module.attributes else resolve(name or "cpu")
        return _lowering(module, LOWERINGS[spec.name], target)
    kind = passes()[spec.name]
    _check_level(kind, module)
    return [configured(kind, *spec)]


def _check_level(kind: type[ModulePass], module: ModuleOp) -> None:
    """A module that states no level, as a test's may not, is left to the pass."""
    level, levels = facts.get(module, facts.LEVEL), _LEVELS_BY_FOLDER.get(kind.__module__.split(".")[2], facts.LEVELS)
    if level is not None and level not in levels:
        cause = f"`{kind.name}` expected a module at level `{'` or `'.join(levels)}`, found `{level}`"
        raise Error(diagnostic(cause, help=f"start from what `lamina compile --emit {levels[0]}` prints"))


def _lowering(module: ModuleOp, goal: str, target: Target) -> list[ModulePass]:
    level = facts.get(module, facts.LEVEL, "affine")
    if facts.LEVELS.index(level) > facts.LEVELS.index(goal):
        raise Error(f"the module is at level `{level}`, which is already below `{goal}`")
    if facts.TARGET in module.attributes and (current := facts.target(module)) != target:
        cause = f"the module has already been lowered for another target ({current.triple}, {current.cpu})"
        raise Error(diagnostic(cause, help="leave out `target`, or start from level `image` or `hpvm`"))
    return pipelines.lowering(level, goal, target, pipelines.plain_stage(module))
