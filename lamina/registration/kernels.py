"""The compiled pipelines of `library/registration/`."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lamina import api
from lamina.runtime.program import Program
from lamina.scalars import Values

FOLDER = Path(__file__).parent.parent / "library" / "registration"
_PIPELINES = {
    "shrink": ("pixels", ""),
    "halve": ("pixels", ""),
    "pool": ("pixels", "Z"),
    "interpolate": ("pixels", "DZP"),
    "count": ("metric", ""),
    "weigh": ("metric", ""),
    "pull": ("metric", "D"),
    "rate": ("rating", "DZ"),
    "expand": ("splines", ""),
    "reduce": ("splines", ""),
    "resample_nearest": ("resampling", "DZ"),
    "resample_linear": ("resampling", "DZ"),
    "place": ("slabs", "DZ"),
    "pack": ("slabs", "D"),
    "unpack": ("slabs", "F"),
}
"""Each one's file, and the sizes to fix: D axes, a depth Z of 1 for two axes, P = 1 pose, and F fields."""

_COUNTING = ("place", "interpolate", "count")


class Kernels(NamedTuple):
    """Gives each pipeline by its name, for images of `rank` axes. It is compiled when it is first asked for.

    With `is_exact`, those that lead to a histogram round alike on every target.
    """

    rank: int
    threads: int
    target: str = "cpu"
    is_exact: bool = False

    def __call__(self, name: str) -> Program:
        return _load(name, self.rank, self.threads, self.target, self.is_exact and name in _COUNTING)


def as_volume(image: Values) -> Values:
    """With three axes, and of a type that Lamina has. A mask is 0 and 1."""
    name = {"bool": "uint8", "uint64": "int64"}.get(image.dtype.name, image.dtype.name)
    return np.asarray(image if image.ndim == 3 else image[None], name)


@functools.cache
def _load(name: str, rank: int, threads: int, target: str, strict_fp: bool) -> Program:
    file, names = _PIPELINES[name]
    sizes = {"D": rank, "P": 1, "F": rank + 2} | ({"Z": 1} if rank == 2 else {})
    fixed = {size: extent for size, extent in sizes.items() if size in names}
    return api.load(
        FOLDER / f"{file}.lam", entry=name, target=target, threads=threads, strict_fp=strict_fp, sizes=fixed
    )
