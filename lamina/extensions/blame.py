"""Turns an exception in a plugin's code into one error that names the plugin and the line."""

import linecache
import os
from collections.abc import Callable, Generator
from contextlib import contextmanager
from traceback import walk_tb

from lamina.errors import Error, Place, diagnostic
from lamina.extensions import added, present
from lamina.extensions.added import Extension


class PluginError(Error):
    """A fault in a plugin, and not in the program that it was given."""


class Misuse(Exception):
    """A plugin asked for something that Lamina cannot do. The text says what."""


@contextmanager
def guarded(plugin: Extension | None = None, doing: str = "", spares_errors: bool = True) -> Generator[None]:
    """A fault inside is `plugin`'s; or with none, that of any plugin whose code it came through.

    `doing` says where it happened, as in "in its pass `fold`". A `lamina.Error` is about the program, and is let by.
    """
    try:
        yield
    except (Exception, SystemExit) as fault:
        if spares_errors and isinstance(fault, Error):
            raise
        if plugin:
            raise failure(plugin, doing, described(fault), _innermost_place(fault, plugin)) from fault
        check(fault)
        raise


def check(fault: BaseException) -> None:
    """Blames the plugin whose code the fault came through, if there is one."""
    for plugin in added.loaded.values():
        if place := _innermost_place(fault, plugin):
            raise failure(plugin, "", described(fault), place) from fault


def failure(plugin: Extension, doing: str, cause: str, place: Place | None) -> PluginError:
    way_out = f"mend or uninstall it; {present.SWITCH}=1 leaves installed plugins out"
    headline = " ".join(filter(None, [f"the plugin `{plugin.name}` failed", doing]))
    return PluginError(diagnostic(f"{headline}: {cause}", place, way_out if plugin.is_installed else None))


def described(fault: BaseException) -> str:
    text = (fault.msg if isinstance(fault, SyntaxError) else str(fault).strip()).partition("\n")[0]
    return text if isinstance(fault, Misuse | Error) else ": ".join(filter(None, [type(fault).__name__, text]))


def definition_of(function: Callable[..., object]) -> Place:
    return _line_at(function.__code__.co_filename, function.__code__.co_firstlineno)


def _line_at(path: str, number: int) -> Place:
    linecache.checkcache(path)
    text = linecache.getline(path, number).rstrip()
    return Place(path, number, len(text) - len(text.lstrip()) + 1, len(text.strip()), text)


def _innermost_place(fault: BaseException, plugin: Extension) -> Place | None:
    if isinstance(fault, SyntaxError) and fault.filename and fault.lineno and os.path.isfile(fault.filename):
        return _line_at(fault.filename, fault.lineno)
    for frame, line in reversed(list(walk_tb(fault.__traceback__))):
        if plugin.owns(frame.f_globals.get("__name__", ""), frame.f_code.co_filename):
            return _line_at(frame.f_code.co_filename, line)
    return None
