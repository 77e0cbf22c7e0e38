"""The plugins that this process has loaded, and what each added. `lamina.plugin` checks these and fills them in."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from lamina.scalars import Element

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.ir import Dialect, Operation
    from xdsl.passes import ModulePass

_NEVER_PLUGINS = {*sys.stdlib_module_names, "lamina", "xdsl", "numpy", "llvmlite", "lark", "islpy"}


class Placement(NamedTuple):
    """A place in the standard pipeline: `at` a level, or `before` or `after` a pass. It may be for one target."""

    step: "ModulePass"
    relation: str
    landmark: str
    target: str | None


class Function(NamedTuple):
    """A function of the `.lam` language, whose `arity` arguments are converted to one of `types`."""

    name: str
    build: "Callable[..., Operation]"
    arity: int
    types: tuple[Element, ...]


Runner = Callable[[list[Any], list[Any], dict[str, int]], None]
"""Computes a call from its arguments, the arrays for its outputs, and its sizes by name."""


class NamedTarget(NamedTuple):
    """The standard passes compile for `base`. `load` and `emit` take the module at `level`, in LLVM's place."""

    base: str
    level: str
    load: "Callable[[ModuleOp], Runner] | None"
    emit: "Callable[[ModuleOp], str] | None"


@dataclass(eq=False)
class Extension:
    """One plugin. Its code is the `modules` that loading it imported, and whatever else is imported from `home`."""

    name: str
    is_installed: bool
    home: str = ""
    modules: set[str] = field(default_factory=set[str])
    sources: dict[str, str] = field(default_factory=dict[str, str])  # by path, as they were when first seen
    dialects: "dict[str, Dialect]" = field(default_factory=dict[str, Any])
    passes: "dict[str, type[ModulePass]]" = field(default_factory=dict[str, Any])
    placements: list[Placement] = field(default_factory=list[Placement])
    functions: dict[str, Function] = field(default_factory=dict[str, Function])
    front_ends: "dict[str, Callable[[str, str], ModuleOp | str]]" = field(default_factory=dict[str, Any])
    targets: dict[str, NamedTarget] = field(default_factory=dict[str, NamedTarget])

    def code(self) -> dict[str, str]:
        """The text of each of its Python files, by path."""
        for name, module in list(sys.modules.items()):
            path = str(getattr(module, "__dict__", {}).get("__file__"))  # a lazy module must not be woken
            if self.owns(name, path) and path not in self.sources and path.endswith(".py"):
                with contextlib.suppress(OSError, UnicodeDecodeError), open(path, encoding="utf-8-sig") as file:
                    self.sources[path] = file.read()
        return self.sources

    def owns(self, module: str, path: str) -> bool:
        """An installed plugin's home is its package. A file's is its folder, where it finds modules by their names."""
        if (package := module.partition(".")[0]) in _NEVER_PLUGINS:
            return False
        is_at_home = package == self.home if self.is_installed else path.startswith(os.path.join(self.home, package))
        return is_at_home or module in self.modules or path in self.sources


loaded: dict[str, Extension] = {}
"""By the entry point, or by the file's real path."""


def code() -> dict[str, str]:
    return {path: text for plugin in loaded.values() for path, text in plugin.code().items()}


def dialects() -> "dict[str, Dialect]":
    return {name: dialect for plugin in loaded.values() for name, dialect in plugin.dialects.items()}


def passes() -> "dict[str, type[ModulePass]]":
    return {name: kind for plugin in loaded.values() for name, kind in plugin.passes.items()}


def placements() -> Iterator[Placement]:
    return (placement for plugin in loaded.values() for placement in plugin.placements)


def functions() -> dict[str, Function]:
    return {name: function for plugin in loaded.values() for name, function in plugin.functions.items()}


def targets() -> dict[str, NamedTarget]:
    return {name: target for plugin in loaded.values() for name, target in plugin.targets.items()}


def base_of(target: str) -> str:
    """The target of Lamina's own that code is compiled for."""
    return targets()[target].base if target in targets() else target


def owner(table: str, name: str) -> Extension | None:
    """The plugin that has the name among its `passes`, say."""
    return next((plugin for plugin in loaded.values() if name in getattr(plugin, table)), None)
