"""Turns the files that `lamina quantize` is given into calls of the network, one at a time."""

import runpy
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from lamina import api
from lamina.errors import Error, diagnostic
from lamina.quantizing import batches, metrics
from lamina.quantizing.batches import Batch
from lamina.runtime.arguments import count
from lamina.scalars import Values
from lamina.signature import Signature
from lamina.tools import files, images, pictures


class Inputs:
    def __init__(self, given: Namespace, signature: Signature, progress: Callable[[str], object]) -> None:
        self._signature, self._progress = signature, progress
        self._asked = pictures.Preparation(given.pixels, given.fit)
        self._paths = [path for name in given.samples for path in _files_in(name)]
        self._are_arrays = not given.preprocess and not any(map(files.is_image, self._paths))
        if not self._paths:
            raise Error(diagnostic("there are no sample inputs", help="give a folder of pictures, or a .npy file"))
        if any(self._asked) and (self._are_arrays or given.preprocess):
            raise Error("--pixels and --fit prepare pictures for a network that has no --preprocess")
        if len(names := [p.name for p in signature.parameters]) > 1 and not (
            self._are_arrays and len(self._paths) == len(names)
        ):
            raise Error(f"`{signature.name}` takes a .npy file of samples for each of its inputs: {', '.join(names)}")
        self._pipeline = given.preprocess and api.load(given.preprocess, threads=given.threads)
        if self._pipeline and len(self._pipeline.arrays) != 1:
            raise Error(
                f"{given.preprocess} must take one array, but takes {count(len(self._pipeline.arrays), 'array')}"
            )
        self.labels = _labels(given.labels) if given.labels else None

    def calls(self) -> Iterator[Batch]:
        if len(self._signature.parameters) > 1:
            yield from self._checked(" and ".join(self._paths), tuple(map(_array, self._paths)))
            return
        for number, path in enumerate(self._paths, 1):
            self._progress(f"reading {path}, {number} of {len(self._paths)}")
            for batch in self._prepared(path):
                yield from self._checked(path, (batch,))

    def _checked(self, source: str, batch: Batch) -> Iterator[Batch]:
        return batches.checked(self._signature, batch, source)

    def _prepared(self, path: str) -> Iterator[Values]:
        (parameter,) = self._signature.parameters
        if not self._pipeline:
            is_picture = files.is_image(path)
            yield (
                pictures.as_input(files.read(path, None), path, parameter, self._asked) if is_picture else _array(path)
            )
            return
        name = self._pipeline.arrays[0]
        for item in [files.read(path, None)] if files.is_image(path) else np.atleast_1d(_array(path)):
            try:
                (taken,) = (p for p in self._pipeline.kernel_for((), {name: item}).signature.parameters if p.is_array)
                result = self._pipeline(**{name: images.fit(item, path, taken) if files.is_image(path) else item})
            except Error as problem:
                raise Error(f"in preprocessing {path}, {problem}") from None
            if not isinstance(result, np.ndarray):
                raise Error("the pipeline of --preprocess must have one output, an array")
            yield result[np.newaxis] if result.ndim < len(parameter.extents) else result


def _files_in(name: str) -> list[str]:
    """In the order of their names, which is that of the labels. Hidden files are left out."""
    if not (folder := Path(name)).is_dir() or files.format_of(name) == "zarr":
        return [name]
    inside = (path for path in folder.rglob("*") if not any(p.startswith(".") for p in path.relative_to(folder).parts))
    if not (found := sorted(str(path) for path in inside if path.is_file() and files.format_of(str(path)))):
        raise Error(f"there are no sample inputs in {name}: no PNG, JPEG, TIFF or .npy file")
    return found


def _array(path: str) -> Values:
    return batches.mapped_file(path) if files.format_of(path) == "npy" else files.read(path, None)


def _labels(path: str) -> Values:
    if not files.is_image(path):
        return files.read(path, None)
    try:
        return np.array([int(word) for word in Path(path).read_text(encoding="utf-8-sig").split()], np.int64)
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror}") from None
    except (ValueError, OverflowError):
        raise Error(f"cannot read {path}: expected UTF-8 text with the number of a class on each line") from None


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
