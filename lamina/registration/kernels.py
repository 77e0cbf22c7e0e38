"""The compiled pipelines of `library/registration/`."""

import functools
from pathlib import Path
from typing import NamedTuple

from lamina import api
from lamina.runtime.program import Program

FOLDER = Path(__file__).parent.parent / "library" / "registration"
_PIPELINES = {
    "shrink": ("pixels", ""),
    "halve": ("pixels", ""),
    "interpolate": ("pixels", "DZP"),
    "count": ("metric", ""),
    "weigh": ("metric", ""),
    "pull": ("metric", "D"),
    "rate": ("rating", "DZ"),
    "expand": ("splines", ""),
    "reduce": ("splines", ""),
    "resample_nearest": ("resampling", "DZ"),
    "resample_linear": ("resampling", "DZ"),
}
"""Each one's file, and the sizes to fix: D axes, a depth Z of 1 for two axes, and P = 1 pose."""


class Kernels(NamedTuple):
    """Gives each pipeline by its name, for images of `rank` axes. It is compiled when it is first asked for."""

    rank: int
    threads: int

    def __call__(self, name: str) -> Program:
        return _load(name, *self)


@functools.cache
def _load(name: str, rank: int, threads: int) -> Program:
    file, names = _PIPELINES[name]
    sizes = {"D": rank, "P": 1} | ({"Z": 1} if rank == 2 else {})
    fixed = {size: extent for size, extent in sizes.items() if size in names}
    return api.load(FOLDER / f"{file}.lam", entry=name, threads=threads, sizes=fixed)
