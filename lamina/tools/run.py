"""Runs a program on files.

Give one file for each array parameter and one -o for each array output; scalar outputs are printed. A program with one
array parameter also takes many inputs, and then each -o is a folder. If anything fails, nothing is written.

examples:
  lamina run gamma.lam photo.png -o out.png --set gamma=1.8
  lamina run unsharp.lam photos/*.jpg -o sharp/ --format png
"""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from lamina.errors import Error, diagnostic
from lamina.runtime.arguments import count
from lamina.runtime.program import Program
from lamina.tools import files, options
from lamina.tools.staging import Writer, staged_outputs


class _Job(NamedTuple):
    inputs: Sequence[str]
    outputs: Sequence[str]


def configure(parser: ArgumentParser) -> None:
    options.add_call_options(parser)
    parser.add_argument("inputs", nargs="*", metavar="input", help="a PNG, JPEG, TIFF, .npy or .zarr file")
    parser.add_argument(
        "-o", "--output", action="append", default=[], metavar="PATH", help="a file to write, or a folder to write in"
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=files.FORMATS,
        help="of the files written in a folder (default: the input's)",
    )


def main(given: Namespace) -> None:
    program = options.load(given)
    jobs = _jobs(program, given.inputs, given.output, given.format)
    is_batch, lines = len(jobs) > 1, list[str]()
    with staged_outputs() as write, tqdm(jobs, unit="file", leave=False, disable=None if is_batch else True) as bar:
        for job in bar:
            label = f"{job.inputs[0]}: " if is_batch else ""
            lines += [label + line for line in _run(program, job, dict(given.set), write, label)]
    for line in lines:
        print(line)


def _run(program: Program, job: _Job, scalars: dict[str, Any], write: Writer, label: str) -> list[str]:
    """Writes the array outputs, and returns a line for each scalar one."""
    named = options.read_arguments(program, job.inputs, scalars)
    kernel = program.kernel_for((), named)
    outputs = kernel.signature.outputs
    arrays = [output.name for output in outputs if output.extents]
    if len(arrays) != len(job.outputs):
        cause = (
            f"the program has {count(len(arrays), 'array output')}, but -o is given {count(len(job.outputs), 'time')}"
        )
        way_out = f"give one -o for each of: {', '.join(arrays)}" if arrays else "its outputs are printed: leave -o out"
        raise Error(diagnostic(cause, help=way_out))
    try:
        results = dict(zip((output.name for output in outputs), options.call(kernel, named), strict=True))
    except Error as problem:
        raise Error(f"{label}{problem}") from None
    for name, path in zip(arrays, job.outputs, strict=True):
        write(path, files.writer(results.pop(name), path))
    return [f"{name} = {value!s}" for name, value in results.items()]


def _jobs(program: Program, inputs: Sequence[str], outputs: Sequence[str], suffix: str | None) -> list[_Job]:
    """Each call's files, checked so that no output is lost to another, or replaces an input unasked."""
    is_batch = len(program.arrays) == 1 and len(inputs) > 1
    folders = {path for path in outputs if inputs and _is_folder(path, is_batch)}
    for path in outputs:
        if path not in folders and is_batch:
            cause = f"the program takes 1 input file ({program.arrays[0]}), but got {len(inputs)}"
            raise Error(diagnostic(cause, help=f"to run it on each, give -o a folder in place of {path}"))
        if path not in folders and not Path(path).parent.is_dir():
            raise Error(f"cannot write {path}: there is no folder {Path(path).parent}")
    if suffix and not folders:
        raise Error(diagnostic("--format needs an output folder", help="an output file's suffix gives its format"))

    jobs: list[_Job] = []
    sources, claimed = {os.path.realpath(path) for path in inputs}, dict[str, str]()
    for group in [[path] for path in inputs] if is_batch else [inputs]:
        jobs.append(_Job(group, [_inside(path, group[0], suffix) if path in folders else path for path in outputs]))
        for given, path in zip(outputs, jobs[-1].outputs, strict=True):
            files.check_writable(path)
            real, origin = os.path.realpath(path), f"the result for {group[0]}" if is_batch else "an output"
            if real in claimed:
                cause = f"{claimed[real]} and {origin if is_batch else 'another'} would both be written to {path}"
                raise Error(diagnostic(cause, help="give them different names or folders"))
            if given in folders and real in sources:
                raise Error(diagnostic(f"writing {path} would replace an input", help="give -o another folder"))
            claimed[real] = origin
    return jobs


def _is_folder(path: str, is_batch: bool) -> bool:
    if files.format_of(path) == "zarr":
        return False
    return path.endswith(os.sep) or os.path.isdir(path) or (is_batch and not Path(path).suffix)


def _inside(folder: str, source: str, suffix: str | None) -> str:
    return os.path.join(folder, f"{Path(source).stem}.{suffix}" if suffix else Path(source).name)
