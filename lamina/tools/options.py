"""The options that several commands share, and the program and arguments that they describe."""

import contextlib
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from lamina import api
from lamina.errors import Error, diagnostic
from lamina.runtime import extents
from lamina.runtime.arguments import count, describe_signature
from lamina.runtime.artifact import Request
from lamina.runtime.graphs.mappings import AUTO
from lamina.runtime.program import AnyKernel, Program
from lamina.scalars import Element
from lamina.signature import Signature
from lamina.tools import files, pictures


def add_compile_options(parser: ArgumentParser, targets: str) -> None:
    parser.add_argument("program", help="a .lam file; an .onnx, .keras or .h5 model; or an .mlir file")
    parser.add_argument("--entry", metavar="NAME", help="the pipeline, network or function (default: the last)")
    parser.add_argument("--target", default="cpu", help=f"cpu (the default), cpu:scalar, {targets}")
    parser.add_argument("--strict-fp", action="store_true", help="never reorder or fuse float arithmetic")
    add_assignments(parser, "--size", "fixes a size at compile time, as in H=1080")
    add_assignments(parser, "--type", "chooses a type variable's element type, as in T=u8")
    parser.add_argument("--weights", metavar="FILE", help="an .mlir file's weights, if not in the file that it names")
    add_plugin_option(parser)


def add_plugin_option(parser: ArgumentParser) -> None:
    parser.add_argument("--load", action="append", default=[], metavar="PLUGIN", help="a plugin's Python file")


def add_call_options(parser: ArgumentParser, targets: str = "cpu:NAME, opencl, opencl:N or reference") -> None:
    add_compile_options(parser, targets)
    add_assignments(parser, "--set", "sets a scalar parameter, as in gamma=1.8")
    parser.add_argument("--threads", type=int, metavar="N", help="(default: one for each usable processor)")
    add_picture_options(parser)


def add_picture_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--convert", action="store_true", help="gives each picture the channels and the depth that the program takes"
    )
    parser.add_argument(
        "--pixels", choices=pictures.SCALINGS, help="how to scale a picture for a network (default: raw)"
    )
    parser.add_argument("--fit", choices=pictures.FITS, help="how to resize a picture for a network (default: crop)")


def preparation(given: Namespace) -> pictures.Preparation:
    return pictures.Preparation(given.pixels, given.fit, given.convert)


def add_mapping_options(parser: ArgumentParser, can_measure: bool = True) -> None:
    what = "puts a node on a device, as in smooth=opencl" + "; or auto, which measures and chooses" * can_measure
    parser.add_argument("--map", action="append", metavar="NODE=DEVICE", help=what)
    if can_measure:
        parser.add_argument("--devices", metavar="A,B", help="those among which auto chooses (default: all that work)")


def mapping(given: Namespace) -> dict[str, str] | str | None:
    if (entries := getattr(given, "map", None)) is None:
        return None
    if entries == [AUTO] and "devices" in given:
        return AUTO
    if malformed := [entry for entry in entries if not all(entry.partition("="))]:
        way_out = "`auto` stands alone, and only where the program runs" if AUTO in malformed else None
        raise Error(diagnostic(f"--map expected NODE=DEVICE, found {malformed[0]!r}", help=way_out))
    return {node.strip(): device.strip() for node, _, device in (entry.partition("=") for entry in entries)}


def add_assignments(parser: ArgumentParser, flag: str, help: str) -> None:
    parser.add_argument(flag, type=assignment, action="append", default=[], metavar="NAME=VALUE", help=help)


def assignment(text: str) -> tuple[str, Any]:
    """The value is a number or a truth value where it reads as one, and otherwise text."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise ArgumentTypeError(f"expected NAME=VALUE, found {text!r}")
    return name, _scalar(value)


def _scalar(text: str) -> Any:
    for read in (int, float):
        with contextlib.suppress(ValueError):
            return read(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def split_inputs(program: Program, given: Namespace) -> tuple[list[str], dict[str, Any]]:
    """The input files and the scalars. Numbers among a plain function's files are those that are not set, in order."""
    paths, scalars, signature = list[str](given.inputs), dict[str, Any](given.set), program.signature
    if not (signature and signature.is_plain):
        return paths, scalars
    numbers = [value for value in map(_scalar, paths) if not isinstance(value, str)]
    unset = [p.name for p in signature.parameters if not p.is_array and p.name not in scalars]
    if len(numbers) > len(unset):
        cause = f"`{signature.name}` has {count(len(unset), 'scalar')} to set, but got {count(len(numbers), 'number')}"
        raise Error(diagnostic(cause, help=f"it is declared as {describe_signature(signature)}"))
    return [path for path in paths if isinstance(_scalar(path), str)], scalars | dict(zip(unset, numbers, strict=False))


def request(given: Namespace) -> Request:
    made = api.request_for_file(given.program, given.entry, given.target, given.strict_fp, dict(given.size))
    for variable, name in given.type:
        if name not in Element.__members__:
            raise Error(f"the type `{variable}` must be one of {', '.join(Element.__members__)}, found {name!r}")
        made.types[variable] = Element[name]
    if given.weights and not made.is_mlir:
        way_out = "a model or a `.lam` file has its own; `lamina compile --weights-out` says where to write them"
        raise Error(diagnostic("--weights names the weights of an `.mlir` file", help=way_out))
    return made._replace(weights=given.weights, mapping={} if isinstance(asked := mapping(given), str) else asked)


def load(given: Namespace) -> Program:
    devices = getattr(given, "devices", None)
    return api.program_for(request(given), given.threads, mapping(given), devices and devices.split(","))


def check_apart(output: str, inputs: Iterable[str], may_be_folder: bool = False) -> None:
    """Refuses, before any work is done, an output that has no folder or would replace a file that is read."""
    if any(os.path.realpath(output) == os.path.realpath(path) for path in inputs):
        raise Error(diagnostic(f"writing {output} would replace the program or an input", help="choose another name"))
    if not Path(output).parent.is_dir():
        raise Error(f"cannot write {output}: there is no folder {Path(output).parent}")
    if os.path.exists(output) and not os.path.isfile(output) and not (may_be_folder and os.path.isdir(output)):
        raise Error(f"cannot write {output}: it exists, and is not a regular file")


def read_arguments(program: Program, paths: Sequence[str], scalars: dict[str, Any], given: Namespace) -> dict[str, Any]:
    """A call's arguments by name: the scalars, and a file's array for each array parameter."""
    zeros = _blank_arrays(program.signature, len(paths))
    if len(paths) + len(zeros) != len(program.arrays):
        wanted = f"{count(len(program.arrays), 'input file')} ({', '.join(program.arrays) or 'it has no arrays'})"
        is_plain = program.signature and program.signature.is_plain
        way_out = "a memref that is written needs a file too, unless its shape is static" if is_plain else None
        raise Error(diagnostic(f"the program takes {wanted}, but got {len(paths)}", help=way_out))
    if misplaced := [name for name in program.arrays if name in scalars]:
        raise Error(diagnostic(f"`{misplaced[0]}` is an array, so it cannot be set", help="it is read from a file"))
    declared = {p.name: p.element for p in program.signature.parameters} if program.signature else {}
    sources = dict(zip((name for name in program.arrays if name not in zeros), paths, strict=True))
    named = {name: files.read(path, declared.get(name)) for name, path in sources.items()} | zeros | scalars
    signature, asked = program.kernel_for((), named).signature, preparation(given)
    if asked.is_for_network and not (signature.is_network and any(map(files.is_image, paths))):
        raise Error("--pixels and --fit prepare a picture for a network, and nothing else is converted")
    for parameter in signature.parameters:
        if (path := sources.get(name := parameter.name)) and files.is_image(path):
            named[name] = pictures.as_argument(named[name], path, parameter, asked)
    return named


def _blank_arrays(signature: Signature | None, files: int) -> dict[str, Any]:
    """Zeros for the static memrefs that a plain function writes, if there are files only for the others."""
    arrays = [parameter for parameter in signature.parameters if parameter.is_array] if signature else []
    blank = [p for p in arrays if p.written and all(isinstance(extent, int) for extent in p.extents)]
    shapes = {p: extents.shape_of(p, {}) for p in blank} if files + len(blank) == len(arrays) else {}
    try:
        return {p.name: np.zeros(shape, p.element.dtype) for p, shape in shapes.items()}
    except (MemoryError, ValueError):
        raise Error("the arrays that the function writes do not fit in memory") from None


def call(kernel: AnyKernel, named: dict[str, Any], out: Any = None) -> tuple[Any, ...]:
    """The outputs. Python sees Ctrl-C only between its own steps, so machine code runs on another thread."""
    worker = ThreadPoolExecutor(1)
    pending = worker.submit(kernel.call, (), named, out)
    worker.shutdown(wait=False)
    results: Any = pending.result()
    if results is None:
        return ()
    return results if isinstance(results, tuple) else (results,)  # pyright: ignore[reportUnknownVariableType]
