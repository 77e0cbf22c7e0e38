"""Turns an exception in a plugin's code into one error that names the plugin and the line."""

import linecache
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from traceback import walk_tb
from types import FrameType

from lamina.errors import Error, Place, diagnostic
from lamina.extensions import added, installed
from lamina.extensions.added import Extension


class PluginError(Error):
    """A fault in a plugin, and not in the program that it was given."""


class Misuse(Exception):
    """A plugin asked for something that Lamina cannot do. The text says what."""


@contextmanager
def guarded(plugin: Extension | None = None, doing: str = "", spares_errors: bool = True) -> Generator[None]:
    """A fault inside is blamed on the plugin whose code it came through, or else on `plugin`.

    `doing` says where it happened, as in "in its pass `fold`". A `lamina.Error` is about the program, and is let by.
    """
    try:
        yield
    except (Exception, SystemExit) as raised:
        if isinstance(raised, PluginError) or not (plugin or added.loaded):
            raise
        for fault in _unintended(raised) if spares_errors else [raised]:
            culprit, place = _innermost_place(fault, [plugin] if plugin else list(added.loaded.values()))
            if culprit := culprit or (plugin if fault is raised else None):
                raise failure(culprit, doing, described(fault), place) from fault
        raise


def failure(plugin: Extension, doing: str, cause: str, place: Place | None) -> PluginError:
    way_out = f"mend or uninstall it; {installed.SWITCH}=1 leaves installed plugins out"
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


def _unintended(raised: BaseException) -> Iterator[BaseException]:
    """The exception, or the one that Lamina's parser or verifier reported as a `lamina.Error` in the program."""
    from xdsl.utils.exceptions import DiagnosticException, ParseError

    if not isinstance(raised, Error):
        yield raised
    elif not any(_frames_in(raised, plugin) for plugin in added.loaded.values()):
        behind = raised.__context__
        yield from _unintended(behind) if behind and not isinstance(behind, DiagnosticException | ParseError) else ()


def _frames_in(fault: BaseException, plugin: Extension) -> list[tuple[FrameType, int]]:
    files = plugin.code()
    return [(frame, line) for frame, line in walk_tb(fault.__traceback__) if frame.f_code.co_filename in files]


def _innermost_place(fault: BaseException, plugins: list[Extension]) -> tuple[Extension | None, Place | None]:
    for plugin in plugins:
        if isinstance(fault, SyntaxError) and fault.filename and fault.lineno and os.path.isfile(fault.filename):
            return plugin, _line_at(fault.filename, fault.lineno)
        if frames := _frames_in(fault, plugin):
            frame, line = frames[-1]
            return plugin, _line_at(frame.f_code.co_filename, line)
    return None, None
