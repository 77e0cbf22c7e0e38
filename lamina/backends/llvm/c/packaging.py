"""Makes a static or a shared library of an object file."""

import os
import shlex
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from lamina.backends.llvm.architectures import architecture
from lamina.backends.llvm.c.library import Library
from lamina.backends.llvm.support import system
from lamina.errors import Error, diagnostic
from lamina.runtime.native import host

SUFFIXES = (".o", ".a", ".so")
_ARCHIVE = b"!<arch>\n"


def packaged(library: Library, suffix: str) -> bytes:
    return library.code if suffix == ".o" else _archive(library) if suffix == ".a" else _shared(library)


def _archive(library: Library) -> bytes:
    """In the System V format. The host's `ar` may not know the target's objects, and so leave the index empty."""

    def member(name: str, content: bytes) -> bytes:
        heading = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n"
        return b"".join([heading.encode(), content, b"\n" * (len(content) % 2)])

    def index(start: int) -> bytes:
        count, names = len(symbols), "".join(f"{symbol}\0" for symbol in symbols)
        return member("/", struct.pack(f">{1 + count}I", count, *[start] * count) + names.encode())

    symbols = ["_" * ("-apple-" in library.target.triple) + symbol for symbol in library.symbols]
    return _ARCHIVE + index(len(_ARCHIVE + index(0))) + member(f"{library.interface.name[:13]}.o/", library.code)


def _shared(library: Library) -> bytes:
    """It is never unloaded, since the pool's threads run its code until the process ends."""
    compiler = _c_compiler(library.target.triple)
    flags = ["-pthread", "-Wl,-z,nodelete"] if system.has_threads(library.target) else []
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "lamina.o"), Path(folder, "lamina.so")
        source.write_bytes(library.code)
        command = [*compiler, "-shared", "-o", result, source, "-lm", *flags]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if done.returncode or not result.is_file():
            reason = done.stderr.strip().partition("\n")[0].replace("error: ", "")
            cause = f"`{compiler[0]}` cannot link a shared library for {library.target.triple}: {reason}"
            raise Error(
                diagnostic(cause, help="set `CC` to a C compiler for the target, or write an `.o` or `.a` file")
            )
        return result.read_bytes()


def _c_compiler(triple: str) -> list[str]:
    is_native = architecture(triple) == architecture(host().triple)
    usual = "cc" if is_native else f"{triple.replace('-unknown', '').replace('-pc', '')}-gcc"
    try:
        words = shlex.split(os.environ.get("CC", "")) or [usual]
    except ValueError as problem:
        raise Error(f"cannot read `CC`: {problem}") from None
    if not shutil.which(words[0]):
        cause = f"a shared library needs a C compiler to link it, and there is no `{words[0]}`"
        raise Error(diagnostic(cause, help="set `CC` to one for the target, or write an `.o` or `.a` file"))
    return words
