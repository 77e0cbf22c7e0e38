"""Makes a view's rows dense. NumPy moves one element at a time, so a kind of view that recurs gets a pipeline."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lamina.scalars import MAX_EXTENT, Values

_LEAST_ELEMENTS = 1 << 14  # in a view that is worth a call
_PATIENCE = 1 << 25  # elements that NumPy copies first: about as long as it takes to compile or load the pipeline
_MAX_STEP = 16  # elements between neighbours in a line
_MAX_CHANNELS, _MAX_AXES = 4, 4
_WORDS = {1: ("u8", np.uint8), 2: ("u16", np.uint16), 4: ("u32", np.uint32), 8: ("i64", np.int64)}


class _Axis(NamedTuple):
    step: int | None  # along a line of memory, or None if it goes from one line to another
    channels: int | None  # its extent, if that is a constant of the pipeline


class Copier:
    """`compile` takes a pipeline's text."""

    def __init__(self, compile: Callable[[str], Callable[..., Values]]) -> None:
        self._compile, self._copied = compile, Counter[tuple[int, tuple[_Axis, ...]]]()
        self._pipelines: dict[tuple[int, tuple[_Axis, ...]], Callable[..., Values]] = {}

    def dense(self, view: Values) -> Values:
        if view.size >= _LEAST_ELEMENTS and view.dtype.isnative and view.flags.aligned and (axes := _axes(view)):
            self._copied[kind := (view.itemsize, axes)] += view.size
            if self._copied[kind] > _PATIENCE:
                if kind not in self._pipelines:
                    self._pipelines[kind] = self._compile(_pipeline(*kind))
                return self._pipelines[kind](*view.shape, _lines(view, axes)).view(view.dtype)
        return view.astype(view.dtype.newbyteorder("="), order="C")


def _axes(view: Values) -> tuple[_Axis, ...]:
    """None at all if there are too many, or its lines would be too short for vectors or too long for an extent."""
    steps = [stride // view.itemsize if n > 1 else 0 for stride, n in zip(view.strides, view.shape, strict=True)]
    axes = tuple(
        _Axis(step if abs(step) <= _MAX_STEP else None, n if n <= _MAX_CHANNELS else None)
        for step, n in zip(steps, view.shape, strict=True)
    )
    has_long_lines = any(axis.step and not axis.channels for axis in axes)
    return axes if has_long_lines and len(axes) <= _MAX_AXES and _line_length(view, axes) <= MAX_EXTENT else ()


def _line_length(view: Values, axes: tuple[_Axis, ...]) -> int:
    return 1 + sum(abs(axis.step or 0) * (n - 1) for axis, n in zip(axes, view.shape, strict=True))


def _lines(view: Values, axes: tuple[_Axis, ...]) -> Values:
    """The stretches of memory that it lies in, gaps included. The last axis of 1 keeps them from being channels."""
    lowest = view[tuple(slice(None, None, int(math.copysign(1, axis.step or 0))) for axis in axes)]
    across = [number for number, axis in enumerate(axes) if axis.step is None]
    shape = [*(view.shape[number] for number in across), _line_length(view, axes), 1]
    strides = [*(view.strides[number] for number in across), view.itemsize, view.itemsize]
    return as_strided(lowest, shape, strides, writeable=False).view(_WORDS[view.itemsize][1])


def _pipeline(itemsize: int, axes: tuple[_Axis, ...]) -> str:
    word, numbers = _WORDS[itemsize][0], range(len(axes))
    extents = [str(axis.channels or f"n{k}") for k, axis in enumerate(axes)]
    across = [k for k in numbers if axes[k].step is None]
    along = [
        f"{step} * i{k}" if step > 0 else f"{-step} * ({extents[k]} - 1 - i{k})"
        for k in numbers
        if (step := axes[k].step)
    ]
    length = " + ".join(["1", *(f"{abs(step)} * ({extents[k]} - 1)" for k in numbers if (step := axes[k].step))])
    lines = ", ".join([*(extents[k] for k in across), length, "1"])
    place = ", ".join([*(f"i{k}" for k in across), " + ".join(along), "0"])
    sizes, counters = ", ".join(f"n{k}: i32" for k in numbers), ", ".join(f"i{k}" for k in numbers)
    head = f"pipeline dense({sizes}, lines: {word}[{lines}]) -> (out: {word}[{', '.join(extents)}])"
    return f"{head} {{ out[{counters}] = lines[{place}] }}"
