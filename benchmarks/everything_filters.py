"""Rows for the library's filters through Python: every element type, odd shapes, views, and one thread."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np

from harness import THREADS, Row, Timer, photo, race, traffic_floor
from lamina.scalars import Element
from library import entrants
from library_cases import FILTERS, Arguments, Filter

NAMED = {case.name: case for case in FILTERS}
FOR_ANY_TYPE = (
    "gaussian5 u8",
    "box u8 radius=2",
    "median3 u8",
    "erode u8 radius=1",
    "resize_linear u8 x0.6",
    "warp_affine_linear u8",
    "transpose u8",
    "mean",
)
FOR_ANY_SHAPE = (
    *FOR_ANY_TYPE,
    "rgb_to_gray u8",
    "gaussian_colour rgb sigma=1",
    "resize_linear_colour rgb x0.6",
    "sobel",
    "integral_float",
    "otsu_threshold",
)
FOR_ANY_VIEW = ("rgb_to_gray u8", "gaussian5 u8", "gaussian3_colour rgb", "erode f32 radius=1", "mean")
_CALLS_TO_SETTLE = 20  # after which a view has a pipeline to copy it
USUAL = (1171, 1723)
SHAPES = ((11, 13), (61, 83), (20011, 23), (23, 20011), (6007, 8009))


def _spread(img: np.ndarray, axis: int, step: int) -> np.ndarray:
    return np.repeat(img, step, axis)[(*[slice(None)] * axis, slice(None, None, step))]


# Each has the values that it is given.
VIEWS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "a crop": lambda img: np.pad(img, [(3, 4), (5, 6), (0, 0)][: img.ndim])[3:-4, 5:-6],
    "upside down": lambda img: img[::-1].copy()[::-1],
    "last axis reversed": lambda img: img[..., ::-1].copy()[..., ::-1],
    "every third column": lambda img: _spread(img, 1, 3),
    "Fortran order": np.asfortranarray,
}


@functools.lru_cache(1)
def _photo(height: int, width: int) -> np.ndarray:
    return photo(height, width)


def _timer(case: Filter, shape: tuple[int, int], threads: int = THREADS) -> Timer:
    arguments = case.arguments(_photo(*shape))
    runs = entrants(dataclasses.replace(case, arguments=lambda _: arguments), _photo(*shape), threads)
    for _ in range(0 if arguments[0].flags.c_contiguous else _CALLS_TO_SETTLE):
        runs["lamina"]()
    results = runs["lamina"]()
    moved = [*arguments, *(results if isinstance(results, tuple) else [results])]

    def measure() -> dict[str, float]:
        cv2.setNumThreads(threads)
        times = race(runs, seconds=0.02)
        cv2.setNumThreads(THREADS)
        return times | {"copy": traffic_floor(moved, np.empty(0)) * THREADS / threads}

    return measure


def _with_image(case: Filter, change: Callable[[np.ndarray], np.ndarray]) -> Filter:
    def arguments(photograph: np.ndarray) -> Arguments:
        img, *others = case.arguments(photograph)
        return change(img), *others

    return dataclasses.replace(case, arguments=arguments)


def _of_type(case: Filter, dtype: np.dtype) -> Filter:
    """Where OpenCV lacks the type or gets it wrong, it works in `f32`, which holds these values, and NumPy converts."""
    typed = dataclasses.replace(_with_image(case, lambda img: (img // 2).astype(dtype)), atol=1)
    arguments = typed.arguments(_photo(*USUAL))

    def converted(img: np.ndarray, *others: Any) -> Any:
        result = case.opencv(img.astype(np.float32), *others[:-1], None)
        return result.astype(dtype) if np.ndim(result) else result

    try:
        result = case.opencv(*arguments, None)
        has_type = (not np.ndim(result) or result.dtype == dtype) and typed.agree(result, converted(*arguments, None))
    except cv2.error:
        has_type = False
    return typed if has_type else dataclasses.replace(typed, opencv=converted)


def rows() -> Iterator[Row]:
    for name in FOR_ANY_TYPE:
        for element in (each for each in Element if each is not Element.bool):
            label = f"types: {name.replace(' u8', '')}, {element.name}"
            yield Row(label, lambda case=NAMED[name], dtype=element.dtype: _timer(_of_type(case, dtype), USUAL))
    for view, change in VIEWS.items():
        for name in FOR_ANY_VIEW:
            yield Row(f"views: {name}, {view}", functools.partial(_timer, _with_image(NAMED[name], change), USUAL))
    for name in FOR_ANY_SHAPE:
        yield Row(f"one thread: {name}", functools.partial(_timer, NAMED[name], USUAL, 1))
    for height, width in SHAPES:
        for name in FOR_ANY_SHAPE:
            yield Row(f"shapes: {name}, {height}x{width}", functools.partial(_timer, NAMED[name], (height, width)))
