"""The safetensors file that holds the weights which a module's text names. docs/networks.md has its format."""

import contextlib
import functools
import importlib
import os
import re
import sys
import warnings
from collections.abc import Collection, Generator, Iterable
from pathlib import Path
from typing import Any, cast

from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from lamina.dialects import blobs, facts
from lamina.dialects.blobs import Blob
from lamina.errors import Error, diagnostic
from lamina.runtime import cache, memory
from lamina.scalars import Values
from lamina.staging import Writer, staged_outputs

VERSION = 1  # of the weights file, and of a saved program's text
_IN_CACHE = re.compile(r"cache:([0-9a-f]{64})")  # as `lamina.weights`, for text that was printed with no file for them
_STATED_VERSION = re.compile(rf"{re.escape(facts.FORMAT)}\s*=\s*(\d{{1,18}})")
_SUFFIX = ".safetensors"


def check_version(text: str, path: str) -> None:
    """Looks at the text itself, since a later format may not parse."""
    if stated := _STATED_VERSION.search(text):
        _expect_version(stated[1], path)


def _expect_version(found: str, path: str) -> None:
    if found != str(VERSION):
        cause = f"{path} has version {found} of Lamina's format, and this release reads version {VERSION}"
        raise Error(diagnostic(cause, help="upgrade Lamina, or save the program again from its source"))


def attach(module: ModuleOp, text_path: str, path: str | None = None) -> dict[str, str]:
    """Reads the weights of a module that was just parsed, from `path` or else from where it says, if it does.

    It gives the digest of the file that it read, by absolute path.
    """
    named = module.attributes.get(facts.WEIGHTS)
    if isinstance(named, StringAttr):
        del module.attributes[facts.WEIGHTS]  # it holds only for the text's own folder
    elif not path:
        return {}
    if not (holders := [*blobs.holders(module)]):
        return {}
    names, digests = {name for _, name in holders}, dict[str, str]()
    if not path and (entry := _IN_CACHE.fullmatch(cast(StringAttr, named).data)):
        path, stored = "the cache", _from_cache(entry[1], text_path)
    else:
        path = path or _found(cast(StringAttr, named).data, text_path)
        digests[os.path.abspath(path)], stored = _from_file(path, names)

    way_out = f"use the file that was written with {text_path}, or save the program again from its source"
    if lacking := sorted(names - stored.keys()):
        cause = f"{path} lacks {len(lacking)} of the {len(names)} weights of {text_path}, such as {lacking[0]}"
        raise Error(diagnostic(cause, help=way_out))
    checked = {name: Blob.of(stored[name]) for name in sorted(names)}
    if altered := [name for name, blob in checked.items() if blob != name or stored[name].ndim != 1]:
        cause = f"the weights {altered[0]} in {path} have been altered: they are not those that {text_path} names"
        raise Error(diagnostic(cause, help=way_out))
    for op, name in holders:
        op.attributes[blobs.BLOB] = StringAttr(checked[name])
        if (declared := _declared_bytes(op)) not in (None, found := stored[name].nbytes):
            raise Error(f"the weights {name} in {path} have {found:,} bytes, but {text_path} declares {declared:,}")
    return digests


def _declared_bytes(op: Operation) -> int | None:
    """Of a global. Above the `affine` level, the verifier knows the ops that hold weights."""
    if isinstance(op, memref.GlobalOp):
        return op.type.element_count() * getattr(op.type.element_type, "size", 0)
    if isinstance(op, llvm.GlobalOp):
        array = op.global_type
        return array.size.data * getattr(array.type, "size", 0) if isinstance(array, llvm.LLVMArrayType) else 0
    return None


def _found(named: str, text_path: str) -> str:
    """The file may have been moved or renamed together with the text. Its content shows whether it is the right one."""
    folders = os.path.dirname(text_path), os.path.dirname(os.path.realpath(text_path))
    places = [*(os.path.join(folder, named) for folder in folders), *filter(_is_replaceable, _beside(text_path))]
    if found := next(filter(os.path.exists, places), None):
        return found
    cause = f"cannot read {places[0]}, which holds the weights of {text_path}: there is no such file"
    raise Error(diagnostic(cause, help="keep the two files together, or name that one with `--weights`"))


def _beside(text_path: str) -> list[str]:
    """The names for a text's weights, the usual one first."""
    stem, suffix = os.path.splitext(text_path)
    return [*[stem + _SUFFIX] * (suffix.lower() == ".mlir"), text_path + _SUFFIX]


def _from_file(path: str, names: Collection[str] | None = None) -> tuple[str, dict[str, Values]]:
    """The file's digest, and its arrays: all, or those of them that have these names."""
    library: Any = importlib.import_module("safetensors")
    if not os.path.isfile(path):
        raise Error(f"cannot read {path}: {'it is not a file' if os.path.exists(path) else 'there is no such file'}")
    try:
        digest = cache.of_file(path)
        with library.safe_open(path, "numpy") as file:
            if (version := _version(file)) is None:
                cause = f"{path} is not a weights file of Lamina's: its metadata has no `{facts.FORMAT}`"
                raise Error(diagnostic(cause, help="use the file that was written with the `.mlir` file"))
            _expect_version(version, path)
            stored = file.keys()
            return digest, {name: file.get_tensor(name) for name in stored if names is None or name in names}
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror or problem}") from None
    except (library.SafetensorError, TypeError, AttributeError):  # the last two are for a type that NumPy lacks
        way_out = "copy it again, or save the program again from its source"
        raise Error(diagnostic(f"the weights file {path} is cut off or damaged", help=way_out)) from None


def _earlier(path: str) -> dict[str, Values]:
    with contextlib.suppress(Error):
        return _from_file(path)[1]
    return {}


def _to_file(arrays: dict[str, Values], path: Path) -> None:
    library: Any = importlib.import_module("safetensors.numpy")
    path.write_bytes(library.save(arrays, {facts.FORMAT: str(VERSION)}))


def _version(file: Any) -> str | None:
    return cast(dict[str, str], file.metadata() or {}).get(facts.FORMAT)


def _is_replaceable(path: str) -> bool:
    """Whether there is nothing there, or an earlier weights file, whole or not."""
    if not os.path.isfile(path):
        return not os.path.exists(path)
    try:
        with open(path, "rb") as file:
            return f'"{facts.FORMAT}"'.encode() in (start := file.read(64)) or not start
    except OSError:
        return False


def _from_cache(key: str, text_path: str) -> dict[str, Values]:
    if not (parts := cache.read(key)) or cache.digest(parts[0].tobytes().decode(errors="replace")) != key:
        cause = f"{text_path} was printed with no file for its weights, and the cache no longer has them"
        raise Error(diagnostic(cause, help="write it again with `-o`, or name their file with `--weights`"))
    listed = (line.split() for line in parts[0].tobytes().decode().splitlines())
    return {name: part.view(dtype) for (name, dtype), part in zip(listed, parts[1:], strict=True)}


def _into_cache(arrays: dict[str, Values]) -> str:
    """Gives the key."""
    listing = "".join(f"{name} {values.dtype.str}\n" for name, values in arrays.items())
    cache.write(key := cache.digest(listing), [*map(memory.as_bytes, (listing.encode(), *arrays.values()))])
    return key


class WeightsOutput:
    """Where the weights go of the modules that are printed to `text_path`: to `path`, or else beside it.

    Those of text that has no file either go to the cache, which is enough for a pipe.
    """

    def __init__(self, text_path: str | None = None, path: str | None = None) -> None:
        if text_path and not path:
            path = next(filter(_is_replaceable, _beside(text_path)), _beside(text_path)[-1])
        self._text_path, self._path = text_path, path
        self._arrays: dict[str, Values] = {}
        self._is_cached = False

    def take(self, module: ModuleOp, source: str, read: Iterable[str]) -> None:
        """Has the module say where its weights will be. It is from `source`, which needs the files in `read`."""
        at_hand = sorted({name for _, name in blobs.holders(module) if isinstance(name, Blob)})
        if not (arrays := {str(blob): blob.values for blob in at_hand}):
            return
        if not self._path:
            self._is_cached = True
            facts.put(module, facts.WEIGHTS, f"cache:{_into_cache(arrays)}")
            return
        self._check(self._path, source, read)
        self._arrays |= arrays
        folder = self._text_path and os.path.dirname(os.path.abspath(self._text_path))
        facts.put(module, facts.WEIGHTS, os.path.relpath(self._path, folder) if folder else os.path.abspath(self._path))

    def _check(self, path: str, source: str, read: Iterable[str]) -> None:
        real, text = os.path.realpath(path), self._text_path and os.path.realpath(self._text_path)
        if real == text:
            reason = "the text goes there"
        elif real in map(os.path.realpath, read) and text != os.path.realpath(source):
            reason = f"{source} needs it as it is"
        elif not _is_replaceable(path):
            reason = "it exists, and is not a weights file of Lamina's"
        else:
            return
        raise Error(diagnostic(f"cannot write the weights to {path}: {reason}", help="choose another name"))

    @contextlib.contextmanager
    def staged(self) -> Generator[Writer]:
        """Writes the weights together with what the block writes, which is the text.

        Two files cannot be replaced at once, and a kill may come between them. So earlier weights stay beside the new
        ones until the text that names them has gone.
        """
        with staged_outputs() as stage:
            if not (self._path and self._arrays):
                yield stage
                if self._is_cached and os.path.isfile("/dev/stdout") and sys.stdout is sys.__stdout__:
                    warnings.warn(
                        "the weights are only in the cache: `-o FILE` writes them beside the text", stacklevel=1
                    )
                return
            both = _earlier(self._path) | self._arrays
            stage(self._path, functools.partial(_to_file, both))
            yield stage
            if len(both) > len(self._arrays):
                stage(self._path, functools.partial(_to_file, self._arrays))
