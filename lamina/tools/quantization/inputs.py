"""Turns the files that `lamina quantize` is given into calls of the network, one at a time."""

import contextlib
import runpy
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lamina import api
from lamina.errors import Error, diagnostic
from lamina.quantizing import batches, metrics
from lamina.quantizing.batches import Batch
from lamina.quantizing.recipe import Subject
from lamina.runtime.arguments import count
from lamina.runtime.program import Program
from lamina.scalars import MAX_EXTENT, Values
from lamina.signature import Signature
from lamina.tools import files, options, pictures

Arrays = dict[str, Values]


class Inputs:
    def __init__(self, given: Namespace, subject: Subject, progress: Callable[[str], object]) -> None:
        self._signature, self._progress = subject.signature, progress
        self._asked, self._scalars = options.preparation(given), dict[str, Any](given.set)
        paths = [path for name in given.samples for path in _files_in(name)]
        has_pictures = any(map(files.is_image, paths))
        if not paths:
            raise Error(diagnostic("there are no sample inputs", help="give a folder of pictures, or a .npy file"))
        if given.preprocess and subject.caller:
            raise Error(f"{given.program} prepares its network's inputs itself, so it takes no --preprocess")
        self.labels = _labels(given.labels) if given.labels else None
        self._pipeline = api.load(given.preprocess, threads=given.threads) if given.preprocess else subject.feeder()
        if self._asked.is_for_network and (self._pipeline or not has_pictures):
            raise Error("--pixels and --fit prepare pictures for a network that no pipeline prepares them for")
        if self._scalars and not self._pipeline:
            raise Error("--set is for a pipeline that prepares the samples, and there is none")
        names = self._pipeline.arrays if self._pipeline else [p.name for p in self._signature.parameters]
        if len(names) != 1 and (has_pictures or len(paths) != len(names)):
            wanted = f"a .npy file of samples for each of its inputs: {', '.join(names) or 'it has none'}"
            raise Error(f"{given.preprocess or given.program} takes {wanted}")
        self._sources = [dict(zip(names, paths, strict=True))] if names[1:] else [{names[0]: path} for path in paths]

    def calls(self) -> Iterator[Batch]:
        for number, sources in enumerate(self._sources, 1):
            self._progress(f"reading {(shown := ' and '.join(sources.values()))}, {number} of {len(self._sources)}")
            arrays = {name: _array(path) for name, path in sources.items()}
            if not self._pipeline:
                yield from batches.checked(self._signature, self._fitted(arrays, sources, self._signature), shown)
                continue
            try:
                for batch in self._prepared(self._pipeline, arrays, sources):
                    yield from batches.checked(self._signature, batch, "its result")
            except Error as problem:
                raise Error(f"in preprocessing {shown}, {problem}") from None

    def _prepared(self, pipeline: Program, arrays: Arrays, sources: Mapping[str, str]) -> Iterator[Batch]:
        """Arrays with one more axis than the pipeline takes hold several samples."""
        signature = pipeline.kernel_for((), arrays).signature
        arrays, items = self._fitted(arrays, sources, signature), list[Arrays]()
        if all(arrays[p.name].ndim == len(p.extents) + 1 for p in signature.parameters if p.is_array):
            if len(lengths := {*map(len, arrays.values())}) > 1:
                raise Error(f"the files have different numbers of samples: {' and '.join(map(str, sorted(lengths)))}")
            items += (dict(zip(arrays, item, strict=True)) for item in zip(*arrays.values(), strict=True))
        else:
            items.append(arrays)
        if len(signature.outputs) != len(wanted := self._signature.parameters):
            raise Error(f"the pipeline must have {count(len(wanted), 'output')}, one for each of the network's inputs")
        for item in items:
            found: Any = pipeline(**item | self._scalars)
            results = zip(found if wanted[1:] else [found], wanted, strict=True)
            yield tuple(each[np.newaxis] if each.ndim < len(p.extents) else each for each, p in results)

    def _fitted(self, arrays: Arrays, sources: Mapping[str, str], signature: Signature) -> Arrays:
        return arrays | {
            p.name: pictures.as_argument(arrays[p.name], path, p, self._asked)
            for p in signature.parameters
            if (path := sources.get(p.name)) and files.is_image(path)
        }


def _files_in(name: str) -> list[str]:
    """In the order of their names, which is that of the labels. Hidden files are left out."""
    if not (folder := Path(name)).is_dir() or files.format_of(name) == "zarr":
        return [name]
    inside = (path for path in folder.rglob("*") if not any(p.startswith(".") for p in path.relative_to(folder).parts))
    if not (found := files.inputs_among(sorted(str(path) for path in inside if path.is_file()))):
        raise Error(f"there are no sample inputs in {name}: no PNG, JPEG, TIFF or .npy file")
    return found


def _array(path: str) -> Values:
    return batches.mapped_file(path) if files.format_of(path) == "npy" else files.read(path, None)


def _labels(path: str) -> Values:
    if not files.is_image(path):
        return files.read(path, None)
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as problem:
        raise Error(f"cannot read {path}: {getattr(problem, 'strerror', 'it is not UTF-8 text')}") from None
    return np.array([_class(word, f"{path}:{k}") for k, line in enumerate(lines, 1) for word in line.split()], np.int64)


def _class(word: str, place: str) -> int:
    """NumPy's `savetxt` writes 3 as 3.000e+00."""
    with contextlib.suppress(ValueError):
        if (number := float(word)).is_integer() and abs(number) <= MAX_EXTENT:
            return int(number)
    raise Error(f"{place}: expected the number of a class on each line, found {word[:40]!r}")


def metric_named(name: str) -> metrics.Metric:
    """`FILE.py:NAME` runs the user's file."""
    path, _, function = name.rpartition(":")
    if not path:
        metrics.check(name)
        return name
    try:
        found = runpy.run_path(path).get(function)
    except Exception as problem:
        raise Error(f"cannot run {path}: {type(problem).__name__}: {problem}") from problem
    if not callable(found):
        raise Error(f"{path} has no function `{function}`")

    def metric(*outputs: object) -> float:
        try:
            return found(*outputs)  # pyright: ignore[reportReturnType]
        except Exception as problem:
            raise Error(f"the metric `{function}` failed: {type(problem).__name__}: {problem}") from problem

    return metric
