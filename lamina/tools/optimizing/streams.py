"""The input and its parts, and the output."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lamina.errors import Error, diagnostic
from lamina.tools.staging import staged_outputs


class Source(NamedTuple):
    text: str
    path: str
    first_line: int


def _read(path: str) -> str:
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        way_out = "MLIR bytecode must be printed as text first"
        raise Error(diagnostic(f"{path} is not UTF-8 text", help=way_out)) from None


def parts(path: str, marker: str | None) -> Iterator[Source]:
    """The input; or with a marker, what lies between its lines."""
    text, line = _read(path), 1
    for part in re.split(rf"(?m)^[ \t]*{re.escape(marker)}[ \t]*(?=$|[ \t]//)", text) if marker else [text]:
        yield Source(part, "<stdin>" if path == "-" else path, line)
        line += part.count("\n")


def write(path: str, text: str) -> None:
    if path == "-":
        sys.stdout.write(text)
    elif os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):  # such as /dev/null, or a pipe
        Path(path).write_bytes(text.encode())
    else:
        with staged_outputs() as stage:
            stage(path, lambda draft: draft.write_bytes(text.encode()))
