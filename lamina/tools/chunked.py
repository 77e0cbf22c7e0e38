"""Commands on Zarr arrays that may not fit in memory: where their tasks run, their outputs, and `lamina run` itself."""

import contextlib
import functools
import math
import os
from argparse import Namespace
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lamina import api
from lamina.chunks.stores import Unsplittable, as_dask, module
from lamina.errors import Error, diagnostic
from lamina.runtime.arguments import count
from lamina.runtime.program import Program
from lamina.staging import staged_outputs
from lamina.tools import files

LOCAL, NONE = "local", "none"
_LARGE = 1 << 30  # bytes
_COPIES = 3  # of an array that is gathered from its chunks and encoded


def most_read_whole(given: Namespace) -> float:
    """In bytes, of a Zarr array."""
    return {None: _LARGE, NONE: math.inf}.get(given.scheduler, -1)


def is_wanted(given: Namespace, inputs: Sequence[str]) -> bool:
    sizes = (files.open_zarr(path).nbytes for path in inputs if files.format_of(path) == "zarr")
    return max(sizes, default=0) > most_read_whole(given)


def run(
    program: Program, inputs: Sequence[str], outputs: Sequence[str], scalars: dict[str, Any], given: Namespace
) -> None:
    if len(inputs) != len(program.arrays) or "zarr" not in map(files.format_of, inputs):
        wanted = f"{count(len(program.arrays), 'input file')} ({', '.join(program.arrays)})"
        raise Error(f"to run a chunk at a time, the program takes {wanted}, with a Zarr array among them")
    named = scalars | {name: _opened(path) for name, path in zip(program.arrays, inputs, strict=True)}
    try:
        found: Any = program(**named)
    except Unsplittable as refusal:
        raise Error(diagnostic(refusal.cause, help=f"if it fits in memory, give --scheduler {NONE}")) from None
    names = [output.name for output in program.kernel_for((), named).signature.outputs]
    results: dict[str, Any] = dict(zip(names, found if names[1:] else [found], strict=False))
    arrays = [name for name, result in results.items() if result.ndim]
    if len(arrays) != len(outputs):
        raise Error(
            f"the program has {count(len(arrays), 'array output')}, but -o is given {count(len(outputs), 'time')}"
        )
    paths, drafts = dict(zip(arrays, outputs, strict=True)), dict[str, Path]()
    for name, path in paths.items():
        check_fits(results[name].nbytes, path)

    def store(name: str, draft: Path) -> None:
        drafts[name], results[name] = draft, storing(results[name], draft)

    with staged_outputs() as write, scheduled(given, inputs):
        for name in (name for name in paths if files.format_of(paths[name]) == "zarr"):
            write(paths[name], functools.partial(store, name))
        (values,) = module("dask").compute(results)
        for name, path in paths.items():
            if name in drafts:
                sweep(drafts[name])
            else:
                write(path, files.writer(values[name], path))
    for name in (name for name in names if name not in paths):
        print(f"{name} = {values[name]!s}")


def _opened(path: str) -> Any:
    return as_dask(files.open_zarr(path)) if files.format_of(path) == "zarr" else files.read(path, None)


def check_fits(size: int, path: str) -> None:
    """An output of so many bytes. Only Zarr is written a chunk at a time."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if files.format_of(path) != "zarr" and _COPIES * size > memory:
        cause = f"cannot write {path}: its {size / 1e9:.1f} GB would have to be gathered in memory"
        raise Error(diagnostic(cause, help="write a .zarr array"))


def storing(array: Any, path: Path, **options: Any) -> Any:
    """Makes an empty Zarr array, which computing the result fills. No two tasks write to one of its chunks."""
    array = array.rechunk(lengths := tuple(max(length, 1) for length in array.chunksize))
    target = files.zarr_module().create_array(path, shape=array.shape, dtype=array.dtype, chunks=lengths, **options)
    return array.store(target, lock=False, compute=False)


def sweep(path: Path) -> None:
    """Removes any chunk that a worker was writing when it died."""
    for partial in path.rglob("*.partial"):
        partial.unlink()


@contextlib.contextmanager
def scheduled(given: Namespace, inputs: Sequence[str]) -> Generator[None]:
    """Within it, Dask computes where `--scheduler` says."""
    with _local(given.threads) if given.scheduler in (None, LOCAL) else _client(given.scheduler):
        try:
            yield
        except Error:
            raise
        except Exception as problem:  # each codec, store and scheduler has exceptions of its own
            reason = (str(problem).splitlines() or [type(problem).__name__])[0].replace("error: ", "failed: ")
            cause = f"a chunk of {' or '.join(inputs)} could not be read, computed or written: {reason}"
            raise Error(cause) from problem


@contextlib.contextmanager
def _local(threads: int | None) -> Generator[None]:
    settings, progress = module("dask.config"), module("tqdm.dask").TqdmCallback
    with (
        ThreadPoolExecutor(api.thread_count(threads)) as pool,
        settings.set(scheduler="threads", pool=pool),
        progress(unit="task", delay=1, leave=False, disable=None),
    ):
        yield


def _client(address: str) -> Any:
    try:
        return module("distributed").Client(address, timeout=10)
    except (OSError, ValueError) as problem:
        way_out = f"give `{LOCAL}`, or the address that `dask scheduler` prints"
        raise Error(diagnostic(f"cannot reach the scheduler {address}: {problem}", help=way_out)) from None
