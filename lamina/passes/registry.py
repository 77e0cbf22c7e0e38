"""Every pass and named pipeline, by name, and the syntax of a list of them."""

import dataclasses
import difflib
import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

import lamina.passes
from lamina.dialects import facts
from lamina.errors import Error, diagnostic
from lamina.passes import pipelines
from lamina.target import Target

LOWERINGS = {f"lower-to-{level}": level for level in facts.LEVELS[1:]}

# The levels that each folder's passes take.
_LEVELS_BY_FOLDER = {
    **dict.fromkeys(("image", "hpvm"), ("image", "hpvm")),
    **dict.fromkeys(("affine", "vector", "llvm"), ("affine", "vector")),
}

# xDSL's lexer wants quotes round a value such as `cpu:haswell`.
_BARE_VALUE = re.compile(r'"[^"]*"|(?<==)([\w.-]+:[\w.:-]+)')
_SPACE_BETWEEN_PASSES = re.compile(r"(\{[^}]*\})|\s+")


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


def parse(text: str) -> list[ArgSpec]:
    """Reads `a,b{option=1 other=2}`, with or without `builtin.module(...)` round it."""
    if wrapped := re.fullmatch(r"\s*builtin\.module\s*\((.*)\)\s*", text, re.DOTALL):
        text = wrapped[1]
    quoted = _BARE_VALUE.sub(lambda match: f'"{match[1]}"' if match[1] else match[0], text)
    try:
        specs = list(parse_pipeline(_SPACE_BETWEEN_PASSES.sub(lambda match: match[1] or "", quoted)))
    except ArgSpecParseError:
        help = "write `a,b{option=1 other=2}`; every pass runs on the whole module"
        raise Error(diagnostic(f"cannot read the list of passes `{text}`", help=help)) from None
    for spec in specs:
        if spec.name not in (known := [*passes(), *LOWERINGS]):
            near = difflib.get_close_matches(spec.name, known, n=1)
            help = f"did you mean `{near[0]}`?" if near else "`--list-passes` shows them all"
            raise Error(diagnostic(f"there is no pass `{spec.name}`", help=help))
    return specs


def expand(spec: ArgSpec, module: ModuleOp, resolve: Callable[[str], Target]) -> list[ModulePass]:
    """The passes that `spec` stands for on the module as it now is. `resolve` looks up a target's name."""
    options = spec.normalize_parameter_names().parameters
    if spec.name in LOWERINGS:
        names = options.pop("target", None)
        if options:
            raise Error(f"`{spec.name}` has no option `{next(iter(options))}`; its one option is `target`")
        if names is None:
            target = facts.target(module) if facts.TARGET in module.attributes else resolve("cpu")
        elif len(names) == 1:
            target = resolve(str(names[0]))
        else:
            raise Error(f"`{spec.name}` expected one name for `target`")
        return _lowering(module, LOWERINGS[spec.name], target)
    kind = passes()[spec.name]
    fields = [field.name for field in dataclasses.fields(kind)]
    if unknown := [name for name in options if name not in fields]:
        help = f"its options are {', '.join(fields)}" if fields else "it has no options"
        raise Error(diagnostic(f"`{spec.name}` has no option `{unknown[0]}`", help=help))
    _check_level(kind, module)
    try:
        return [kind.from_spec(spec)]
    except ValueError as error:
        raise Error(f"bad options for `{spec.name}`: {error}") from None


def _check_level(kind: type[ModulePass], module: ModuleOp) -> None:
    """A module that states no level, as a test's may not, is left to the pass."""
    level, levels = facts.get(module, facts.LEVEL), _LEVELS_BY_FOLDER.get(kind.__module__.split(".")[2], facts.LEVELS)
    if level is not None and level not in levels:
        cause = f"`{kind.name}` expected a module at level `{'` or `'.join(levels)}`, found `{level}`"
        raise Error(diagnostic(cause, help=f"start from what `lamina compile --emit {levels[0]}` prints"))


def _lowering(module: ModuleOp, goal: str, target: Target) -> list[ModulePass]:
    if (level := facts.get(module, facts.LEVEL)) is None:
        help = "start from what `lamina compile --emit` prints, or name the passes one by one"
        raise Error(diagnostic(f"the module has no `{facts.LEVEL}` to be lowered from", help=help))
    if facts.LEVELS.index(level) > facts.LEVELS.index(goal):
        raise Error(f"the module is at level `{level}`, which is already below `{goal}`")
    if facts.TARGET in module.attributes and (current := facts.target(module)) != target:
        cause = f"the module has already been lowered for another target ({current.triple}, {current.cpu})"
        raise Error(diagnostic(cause, help="leave out `target`, or start from level `image` or `hpvm`"))
    return pipelines.lowering(level, goal, target)
