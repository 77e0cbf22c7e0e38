"""Lamina compiles image pipelines to fast CPU code, and runs them."""

import argparse
import importlib
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from lamina import api
from lamina.errors import Error, diagnostic
from lamina.garbage import skip_last_collection
from lamina.tools.reporting import exit_status

_COMMANDS = ("run", "compile", "bench", "explain", "tune", "quantize", "register", "devices")
_MODULES = {"compile": "emit"}  # in `lamina.tools`, where they are not named after the command


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")  # or `-1e-3` would be an option

    def error(self, message: str) -> NoReturn:
        raise Error(diagnostic(message, help=f"see `{self.prog} --help`"))


class _Version(argparse.Action):
    """Looks the version up only when asked, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"lamina {version('lamina')}")
        parser.exit()


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="lamina", description=__doc__)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    named = [word for word in words[:1] if word in _COMMANDS]
    for name in named or _COMMANDS:  # the others' imports would slow its start
        module = importlib.import_module(f"lamina.tools.{_MODULES.get(name, name)}")
        text = module.__doc__ or ""
        command = commands.add_parser(
            name, help=text.partition("\n")[0], description=text, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        command.set_defaults(main=module.main)
        module.configure(command)
    # Only a parser with no subcommands lets options stand between its files.
    return commands.choices[named[0]].parse_intermixed_args(words[1:]) if named else parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> int:
    def command() -> None:
        given = _parse(sys.argv[1:] if words is None else words)
        for plugin in given.load:
            api.load_plugin(plugin)
        given.main(given)

    skip_last_collection()
    return exit_status(command)
