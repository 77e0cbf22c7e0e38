"""Runs plugins: those of installed packages, and single files."""

import os
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

from xdsl.dialects import affine

from lamina.dialects.upstream import OPS
from lamina.errors import Error, diagnostic
from lamina.extensions import added, blame, present
from lamina.extensions.added import Extension
from lamina.extensions.blame import Misuse, PluginError
from lamina.plugin.registration import Plugin

# The fields of xDSL's `affine` ops that Lamina's have under other names.
_RENAMED = {
    **dict.fromkeys(("mapOperands", "arguments"), "args"),
    **{f"{end}BoundOperands": f"{end}_operands" for end in ("lower", "upper")},
    **{f"{end}{field}": f"{end}_map" for end in ("lower", "upper") for field in ("BoundMap", "BoundsMap")},
    **{f"{end}BoundsGroups": f"{end}_groups" for end in ("lower", "upper")},
}


def load(files: Iterable[str] = ()) -> None:
    """Loads the installed plugins and then the files, but for those that are loaded already."""
    _answer_to_stock_classes()
    _load_installed()
    for path in files:
        _load_file(path)


@cache
def _answer_to_stock_classes() -> None:
    """Lamina's `affine` ops are not built on xDSL's, but a plugin that matches xDSL's `ForOp` means them."""
    for stock in affine.Affine.operations:
        stock.register(own := OPS[stock.name])
        for theirs, ours in _RENAMED.items():
            if theirs in vars(stock) and theirs not in dir(own):
                setattr(own, theirs, _alias(ours))


def _alias(name: str) -> property:
    return property(lambda op: getattr(op, name), lambda op, value: setattr(op, name, value))


def _load_installed() -> None:
    if not present.packages():
        return
    from importlib.metadata import Distribution

    for folder in present.packages():
        for point in Distribution.at(folder).entry_points.select(group=present.GROUP):
            if (key := f"{point.name} = {point.value}") not in added.loaded:
                with _loading(key, plugin := Extension(point.name, True, point.value.split(":")[0].split(".")[0])):
                    _register(plugin, point.load)


def _load_file(path: str) -> None:
    """It may import the modules beside it. If it has changed since it was loaded, it replaces what it was."""
    real, text = os.path.realpath(path), _source(path)
    if present.files.get(real) == text:
        return
    present.files.pop(real, None)
    added.loaded.pop(real, None)
    plugin = Extension(path, False, os.path.dirname(real), sources={real: text})
    module = ModuleType(f"lamina_plugin_{abs(hash(real)):x}")
    module.__file__, sys.modules[module.__name__] = real, module
    if plugin.home not in sys.path:
        sys.path.append(plugin.home)

    def run() -> ModuleType:
        exec(compile(text, real, "exec", dont_inherit=True), vars(module))
        return module

    with _loading(real, plugin):
        _register(plugin, run)
    present.files[real] = text


def _source(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except (OSError, ValueError) as problem:
        cause = "it is not UTF-8 text" if isinstance(problem, UnicodeError) else getattr(problem, "strerror", problem)
        raise Error(diagnostic(f"cannot read the plugin {path}: {cause}", help="a plugin is a Python file")) from None


@contextmanager
def _loading(key: str, plugin: Extension) -> Generator[None]:
    """A plugin that fails leaves nothing of its own behind."""
    added.loaded[key], before = plugin, set(sys.modules)
    try:
        with blame.guarded(plugin, "to load", spares_errors=False):
            try:
                yield
            finally:
                plugin.modules = {*sys.modules} - before
                plugin.code()
    except PluginError:
        del added.loaded[key]
        raise


def _register(plugin: Extension, load: Callable[[], Any]) -> None:
    found = load()
    register = getattr(found, "register", None) if isinstance(found, ModuleType) else found
    if isinstance(register, type) or not callable(register):
        raise Misuse("it needs a function `register(plugin)`, which calls `plugin.add_pass` and the like")
    register(Plugin(plugin))
