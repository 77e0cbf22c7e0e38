"""The half of `lamina compile` that writes a library for C, and its header."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from lamina.errors import Error, diagnostic
from lamina.staging import staged_outputs
from lamina.tools import options


def write(given: Namespace) -> None:
    from lamina import compiler
    from lamina.backends.llvm import c

    if not given.output or (suffix := Path(given.output).suffix.lower()) not in c.SUFFIXES:
        cause = f"cannot tell what to write to {given.output}" if given.output else "there is nothing to write"
        way_out = f"give `-o` a file that ends in one of {', '.join(c.SUFFIXES)}, or choose a text with `--emit`"
        raise Error(diagnostic(cause, help=way_out))
    header = str(Path(given.output).with_suffix(".h"))
    for output in (given.output, header):
        options.check_apart(output, filter(None, (given.program, given.weights)))
    if not _is_blank_or_marked(header, c.MARK):
        raise Error(
            diagnostic(f"{header} exists, and Lamina did not write it", help="remove it, or choose another name")
        )

    library = compiler.library(options.request(given), given.name)
    if given.depfile:
        options.check_apart(given.depfile, [*library.sources, given.output, header])
    content = c.packaged(library, suffix)
    with staged_outputs() as put:
        put(given.output, lambda draft: draft.write_bytes(content))
        put(header, lambda draft: draft.write_text(library.header, encoding="utf-8"))
        if given.depfile:
            put(given.depfile, lambda draft: draft.write_bytes(os.fsencode(_rule(given.output, library.sources))))
    sys.stdout.write(f"Wrote {given.output} and {header}: {library.interface.name}() for {library.machine}\n")
    if library.interface.renaming:
        sys.stdout.write(f"{library.interface.renaming}; --name chooses another.\n")


def _rule(output: str, sources: Sequence[str]) -> str:
    """As `cc -MD -MP` writes it: a source that has gone then causes a new build, and no error."""
    target, *paths = (
        re.sub("[ #:]", r"\\\g<0>", path).replace("$", "$$") for path in (output, *map(os.path.abspath, sources))
    )
    return "".join([f"{target}: {' '.join(paths)}\n", *(f"{path}:\n" for path in paths[1:])])


def _is_blank_or_marked(path: str, mark: str) -> bool:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(len(mark)) in ("", mark)
    except FileNotFoundError:
        return True
    except OSError as problem:
        raise Error(f"cannot write {path}: {problem.strerror}") from None
