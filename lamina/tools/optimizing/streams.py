"""The input and its parts, and the output."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lamina.errors import Error, diagnostic
from lamina.staging import staged_outputs
from lamina.text import WeightsOutput


class Source(NamedTuple):
    text: str
    path: str
    first_line: int


def _read(path: str) -> str:
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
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


def is_stream(path: str) -> bool:
    """Whether it is standard output, a pipe, or a device such as /dev/null."""
    return path == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)))


def write(path: str, text: str, weights: WeightsOutput | None = None) -> None:
    with weights.staged() if weights else staged_outputs() as stage:
        if not is_stream(path):
            stage(path, lambda draft: draft.write_bytes(text.encode()))
    if path == "-":
        sys.stdout.write(text)
    elif is_stream(path):
        Path(path).write_bytes(text.encode())
