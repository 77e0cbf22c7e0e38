"""What a part's task does on its worker."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina.scalars import Values


class Code(NamedTuple):
    """A part's text, with `lamina.compile`."""

    compile: Callable[..., Any]
    text: str
    target: str


@functools.lru_cache(64)
def _compiled(code: Code) -> Any:
    """Dask keeps the processors busy, so a chunk takes one thread."""
    return code.compile(code.text, target=code.target, threads=1)


def run(code: Code, scalars: Sequence[Any], sizes: Sequence[int], leading: int, *arrays: Values) -> Values:
    """The result gets an axis of length 1 for each loop that it is still to be merged over."""
    carriers = (np.empty((size, 0), np.uint8) for size in sizes)
    return np.asarray(_compiled(code)(*arrays, *scalars, *carriers))[(None,) * leading + (...,)]
