"""Runs a program on files.

Give one file for each array parameter and one -o for each array output; scalar outputs are printed. A program with one
array parameter also takes many inputs, or a folder of them, and then each -o is a folder: the files are streamed, so
that reading, each device and writing all work at once. If anything fails, nothing is written.

A plain func.func takes one file for each memref, and numbers for its scalars. Its outputs are the memrefs that it
writes and then those that it returns; -o NAME=PATH picks one. An input file changes only if -o names it.

A network takes a picture as a batch of one; --pixels and --fit say how to scale and resize it. Without -o, a
classifier's five best scores are printed.

examples:
  lamina run gamma.lam photo.png -o out.png --set gamma=1.8
  lamina run unsharp.lam photos/*.jpg -o sharp/ --format png
  lamina run edges.lam frames/ -o edges/ --map smooth=opencl --timeline edges.json
  lamina run blur.lam big.zarr -o out.zarr --scheduler tcp://head:8786
  lamina run gemm.mlir 1.5 1.2 c.npy a.npy b.npy -o product.npy
  lamina run resnet50.onnx photo.jpg --pixels imagenet --labels classes.txt
"""

import os
import re
from argparse import ArgumentParser, Namespace
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lamina import api
from lamina.errors import Error, diagnostic
from lamina.runtime.arguments import count
from lamina.runtime.program import IN_FLIGHT, Program
from lamina.signature import Signature
from lamina.staging import staged_outputs
from lamina.tools import chunked, files, options, scores
from lamina.wording import one_of

if TYPE_CHECKING:
    from lamina.runtime.graphs.launch import Launch

_LaterWriter = Callable[[str, Callable[[Path], object]], Future[None]]


class _Job(NamedTuple):
    inputs: Sequence[str]
    outputs: Sequence[str]


def configure(parser: ArgumentParser) -> None:
    options.add_call_options(parser)
    options.add_mapping_options(parser)
    parser.add_argument("--policy", choices=["auto"], help="moves nodes between files if a device is slow or fails")
    parser.add_argument("--timeline", metavar="FILE", help="a .json file to write, for Perfetto, of what ran when")
    parser.add_argument(
        "inputs", nargs="*", metavar="input", help="a PNG, JPEG, TIFF, .npy or .zarr file; a folder; or a number"
    )
    parser.add_argument(
        "-o", "--output", action="append", default=[], metavar="PATH", help="a file to write, or a folder to write in"
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=files.FORMATS,
        help="of the files written in a folder (default: the input's)",
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="runs on a Zarr array's chunks: on this Dask cluster, `local`, or `none`"
    )
    parser.add_argument("--labels", metavar="FILE", help="the names of a classifier's classes, one a line")


def main(given: Namespace) -> None:
    program = options.load(given)
    inputs, scalars = options.split_inputs(program, given)
    chosen, outputs = _chosen(program, given.output)
    if given.labels and not (chosen == [] and program.signature and program.signature.is_network):
        raise Error("--labels names the classes whose scores are printed, so it needs a classifier, and no -o")
    has_folders = len(program.arrays) == 1 and any(map(_holds_inputs, inputs))
    inputs = [file for path in inputs for file in _files_in(path)] if has_folders else inputs
    is_batch = has_folders or (len(program.arrays) == 1 and len(inputs) > 1)
    jobs = _jobs(program, inputs, outputs, given.format, is_batch)
    if given.scheduler and is_batch:
        raise Error("--scheduler splits one call into chunks, so it is not for many inputs")
    if not is_batch and chunked.is_wanted(given, inputs):
        chunked.run(program, inputs, jobs[0].outputs, scalars, given)
        return
    with (
        staged_outputs() as write,
        ThreadPoolExecutor(api.thread_count(given.threads)) as writers,
        program.launch(policy=given.policy, timeline=given.timeline) as launch,
    ):
        batch = _Batch(program, launch, chosen, given, partial(writers.submit, write))
        for job in _counted(jobs) if is_batch else jobs:
            batch.start(job, options.read_arguments(program, job.inputs, scalars, given))
            if len(launch) == IN_FLIGHT:
                batch.finish(is_batch)
        while len(launch):
            batch.finish(is_batch)
        batch.wait_for_files(0)
    for line in batch.lines:
        print(line)


def _counted(jobs: Sequence[_Job]) -> Iterable[_Job]:
    from tqdm import tqdm  # which would add a tenth to the time for one file

    return tqdm(jobs, unit="file", leave=False, disable=None)


def _chosen(program: Program, outputs: Sequence[str]) -> tuple[list[str] | None, Sequence[str]]:
    """The names of the arrays to write, unless those are all of them, and their paths."""
    if program.signature and program.signature.is_network and not outputs:
        is_printable = all(scores.are_scores(output) or not output.is_array for output in program.signature.outputs)
        return [] if is_printable else None, outputs
    if not (program.signature and program.signature.is_plain):
        return None, outputs
    results = {result.name: result for result in program.signature.results}
    named = [match for path in outputs if (match := re.fullmatch(r"([\w.$-]+)=(.+)", path))]
    if not named and (outputs or all(result.is_array for result in results.values())):
        return None, outputs
    arrays = [name for name, result in results.items() if result.is_array]
    if len(named) < len(outputs):
        raise Error("give every -o as NAME=PATH, or none")
    if unknown := [match[1] for match in named if match[1] not in arrays]:
        raise Error(
            diagnostic(
                f"`{unknown[0]}` is no array that the function writes or returns", help=one_of(unknown[0], arrays)
            )
        )
    return [match[1] for match in named], [match[2] for match in named]


class _Batch:
    """Writes the array outputs of each call, and gathers lines for the scalar ones, and for a classifier's scores."""

    def __init__(
        self, program: Program, launch: "Launch", chosen: list[str] | None, given: Namespace, write: _LaterWriter
    ) -> None:
        self._program, self._launch, self._chosen, self._write = program, launch, chosen, write
        self._classes = scores.read_labels(given.labels) if given.labels else None
        self._calls = deque[tuple[_Job, dict[str, Any], Signature, list[str]]]()
        self._files, self.lines = deque[Future[None]](), list[str]()

    def start(self, job: _Job, named: dict[str, Any]) -> None:
        signature, arrays = self._program.kernel_for((), named).signature, self._chosen
        arrays = [result.name for result in signature.results if result.is_array] if arrays is None else arrays
        if len(arrays) != len(job.outputs):
            wanted, times = count(len(arrays), "array output"), count(len(job.outputs), "time")
            way_out = (
                f"give one -o for each of: {', '.join(arrays)}" if arrays else "its outputs are printed: leave -o out"
            )
            raise Error(diagnostic(f"the program has {wanted}, but -o is given {times}", help=way_out))
        self._launch.lend(**named)
        self._calls.append((job, named, signature, arrays))

    def finish(self, is_labelled: bool) -> None:
        job, named, signature, arrays = self._calls.popleft()
        label, outputs = f"{job.inputs[0]}: " if is_labelled else "", signature.outputs
        try:
            result = self._launch.pop()
        except Error as problem:
            raise Error(f"{label}{problem}") from None
        results = named | dict(zip((each.name for each in outputs), result if outputs[1:] else [result], strict=False))
        self.wait_for_files(IN_FLIGHT)
        for name, path in zip(arrays, job.outputs, strict=True):
            self._files.append(self._write(path, files.writer(results[name], path, job.inputs)))
        lines = [f"{output.name} = {results[output.name]!s}" for output in outputs if not output.is_array]
        for name in (output.name for output in outputs if output.dense and output.name not in arrays):
            lines += scores.best(name, results[name], self._classes)
        self.lines += (label + line for line in lines)

    def wait_for_files(self, left: int) -> None:
        while len(self._files) > left:
            self._files.popleft().result()


def _holds_inputs(path: str) -> bool:
    return os.path.isdir(path) and files.format_of(path) != "zarr"


def _files_in(path: str) -> list[str]:
    """In the order of their names. Hidden files, and those of other formats, are passed over."""
    if not _holds_inputs(path):
        return [path]
    found = files.inputs_among([os.path.join(path, name) for name in sorted(os.listdir(path)) if name[0] != "."])
    if not (found := [each for each in found if not _holds_inputs(each)]):
        raise Error(diagnostic(f"the folder {path} has no inputs", help=f"they end with .{', .'.join(files.FORMATS)}"))
    return found


def _jobs(
    program: Program, inputs: Sequence[str], outputs: Sequence[str], suffix: str | None, is_batch: bool
) -> list[_Job]:
    """Each call's files, checked so that no output is lost to another, or replaces an input unasked."""
    folders = {path for path in outputs if inputs and _is_folder(path, is_batch)}
    for path in outputs:
        if path not in folders and is_batch:
            found = len(inputs) if inputs[1:] else "a folder"
            cause = f"the program takes 1 input file ({program.arrays[0]}), but got {found}"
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
