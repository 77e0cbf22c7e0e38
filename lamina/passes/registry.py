"""Every pass and named pipeline, by name. A pass's module is imported only if the pass is wanted."""

import importlib
import inspect
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.errors import Error, diagnostic
from lamina.extensions import added, blame
from lamina.passes.lowerings import LOWERINGS, Lowering
from lamina.passes.options import configured
from lamina.passes.pipeline_text import Named, Nested
from lamina.wording import did_you_mean

Kind = type[ModulePass] | type[Lowering]

_NAME = re.compile(rb'\n    name = "([\w-]+)"')
_CALIBRATION = "quantizing/calibration.py"  # the one pass that runs its module, and so lies above the compiler

# The levels that each folder's passes take.
_LEVELS_BY_FOLDER = {
    **dict.fromkeys(("tensor", "quantization"), ("tensor",)),
    **dict.fromkeys(("image", "hpvm"), ("image", "hpvm")),
    **dict.fromkeys(("affine", "vector"), ("affine", "vector")),
    "gpu": ("vector", "gpu"),
    "graphs": ("hpvm", "affine"),
    "llvm": ("affine", "vector", "gpu"),
    **dict.fromkeys(("loops", "plain"), ("affine",)),
}


@cache
def _modules() -> dict[str, str]:
    """The module that gives a class each `name`. Reading them all is far quicker than importing them."""
    folder = Path(__file__).parent
    return {
        name.decode(): ".".join(path.relative_to(folder.parents[1]).with_suffix("").parts).removesuffix(".__init__")
        for path in (*folder.rglob("*.py"), folder.parent / _CALIBRATION)
        for name in _NAME.findall(path.read_bytes())
    }


def find(name: str) -> Kind | None:
    module = _modules().get(name)
    for _, member in inspect.getmembers(importlib.import_module(module), inspect.isclass) if module else ():
        if issubclass(member, ModulePass) and member.__module__ == module and vars(member).get("name") == name:
            return member
    return LOWERINGS.get(name) or added.passes().get(name)


def kind_of(name: str) -> Kind:
    if not (kind := find(name)):
        help = did_you_mean(name, names()) or "`--list-passes` shows them all"
        raise Error(diagnostic(f"there is no pass `{name}`", help=help))
    return kind


def names() -> list[str]:
    return sorted([*_modules(), *LOWERINGS, *added.passes()])


def everything() -> dict[str, Kind]:
    return {name: kind for name in names() if (kind := find(name))}


def instance(entry: Named) -> ModulePass | Lowering:
    with blame.guarded(added.owner("passes", entry.name), f"in its pass `{entry.name}`"):
        return configured(kind_of(entry.name), entry.name, entry.options)


def check(pipeline: Iterable[Named | Nested]) -> None:
    """Raises for an unknown pass or a bad option."""
    for entry in pipeline:
        if isinstance(entry, Nested):
            check(entry.entries)
        else:
            instance(entry)


def folder_of(kind: Kind) -> str:
    """Under this package; or nothing, for a plugin's pass."""
    if kind.__module__.startswith("lamina.quantizing."):
        return "quantization"
    return kind.__module__.split(".")[2] if kind.__module__.startswith(f"{__package__}.") else ""


def check_level(step: ModulePass, module: ModuleOp) -> None:
    """A module that states no level, as a hand-written one does not, is left to the pass."""
    level, levels = facts.get(module, facts.LEVEL), _LEVELS_BY_FOLDER.get(folder_of(type(step)), facts.LEVELS)
    levels = getattr(step, "LEVELS", levels)
    if level is not None and level not in levels:
        cause = f"`{step.name}` expected a module at level `{'` or `'.join(levels)}`, found `{level}`"
        raise Error(diagnostic(cause, help=f"start from what `lamina compile --emit {levels[0]}` prints"))
