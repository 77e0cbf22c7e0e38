"""`lamina run` on Zarr arrays that may not fit in memory."""

import contextlib
import functools
from argparse import Namespace
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lamina import api
from lamina.chunks.tasks import module
from lamina.errors import Error, diagnostic
from lamina.runtime.arguments import count
from lamina.runtime.program import Program
from lamina.staging import staged_outputs
from lamina.tools import files

LOCAL = "local"
_LARGE = 1 << 30  # bytes. A smaller input is read whole, unless a scheduler is named
_CHUNK = "16 MiB"


def is_wanted(given: Namespace, inputs: Sequence[str]) -> bool:
    sizes = (files.open_zarr(path).nbytes for path in inputs if files.format_of(path) == "zarr")
    return bool(given.scheduler) or any(size > _LARGE for size in sizes)


def run(
    program: Program, inputs: Sequence[str], outputs: Sequence[str], scalars: dict[str, Any], given: Namespace
) -> None:
    if len(inputs) != len(program.arrays) or "zarr" not in map(files.format_of, inputs):
        wanted = f"{count(len(program.arrays), 'input file')} ({', '.join(program.arrays)})"
        raise Error(f"to run a chunk at a time, the program takes {wanted}, with a Zarr array among them")
    named = scalars | {name: _opened(path) for name, path in zip(program.arrays, inputs, strict=True)}
    found: Any = program(**named)
    names = [output.name for output in program.kernel_for((), named).signature.outputs]
    results: dict[str, Any] = dict(zip(names, found if names[1:] else [found], strict=False))
    arrays = [name for name, result in results.items() if result.ndim]
    if len(arrays) != len(outputs):
        raise Error(
            f"the program has {count(len(arrays), 'array output')}, but -o is given {count(len(outputs), 'time')}"
        )
    paths = dict(zip(arrays, outputs, strict=True))
    stores = {name: path for name, path in paths.items() if files.format_of(path) == "zarr"}

    def store(name: str, draft: Path) -> None:
        array = results[name].rechunk(lengths := tuple(max(length, 1) for length in results[name].chunksize))
        target = files.zarr_module().create_array(draft, shape=array.shape, dtype=array.dtype, chunks=lengths)
        results[name] = array.store(target, lock=False, compute=False)

    with staged_outputs() as write, _scheduler(given) as scheduler:
        for name, path in stores.items():
            write(path, functools.partial(store, name))
        try:
            (values,) = module("dask").compute(results, scheduler=scheduler)
        except Error:
            raise
        except Exception as problem:  # each codec, store and scheduler has exceptions of its own
            reason = (str(problem).splitlines() or [type(problem).__name__])[0].replace("error: ", "failed: ")
            raise Error(f"a chunk of {', '.join(inputs)} could not be read, computed or written: {reason}") from None
        for name in paths.keys() - stores.keys():
            write(paths[name], files.writer(values[name], paths[name]))
    for name in (name for name in names if name not in paths):
        print(f"{name} = {values[name]!s}")


def _opened(path: str) -> Any:
    """A chunk is several of the store's, so that few are decoded again for a halo."""
    if files.format_of(path) != "zarr":
        return files.read(path, None)
    stored, arrays = files.open_zarr(path), module("dask.array")
    chunks = arrays.core.normalize_chunks("auto", stored.shape, _CHUNK, stored.dtype, previous_chunks=stored.chunks)
    return arrays.from_zarr(stored, chunks=chunks)


@contextlib.contextmanager
def _scheduler(given: Namespace) -> Generator[Any]:
    if given.scheduler in (None, LOCAL):
        with ThreadPoolExecutor(api.thread_count(given.threads)) as pool:
            yield pool
        return
    try:
        client = module("distributed").Client(given.scheduler, timeout=10)
    except (OSError, ValueError) as problem:
        way_out = f"give `{LOCAL}`, or the address that `dask scheduler` prints"
        raise Error(diagnostic(f"cannot reach the scheduler {given.scheduler}: {problem}", help=way_out)) from None
    with client:
        yield client
