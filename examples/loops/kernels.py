"""The arguments of each kernel in this folder, at any size, for tests and benchmarks."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Kernel:
    """`arguments` makes fresh ones from the sizes. A `fixed` kernel's file has the `medium` sizes written in it."""

    name: str
    arguments: Callable[..., tuple[Any, ...]]
    medium: tuple[int, ...]
    large: tuple[int, ...]
    fixed: bool = False

    @property
    def path(self) -> Path:
        return next(FOLDER.rglob(f"{self.name}.mlir"))

    def small(self, first: int = 5) -> tuple[int, ...]:
        """Sizes that all differ, from `first` up."""
        return tuple(range(first, first + len(self.medium)))

    def text(self, sizes: tuple[int, ...]) -> str:
        """The kernel's IR, for arguments of these sizes."""
        written = dict(zip(map(str, self.medium), map(str, sizes), strict=True)) if self.fixed else {}
        return re.sub(r"\d+", lambda number: written.get(number[0], number[0]), self.path.read_text())


def arrays(*shapes: int | tuple[int, ...], dtype: Any = np.float64) -> tuple[np.ndarray, ...]:
    """Random arrays, the same each time: floats in 0..1, or integers in 0..99."""
    random, scale = np.random.default_rng(0), 100 if np.issubdtype(dtype, np.integer) else 1
    return tuple((random.random(shape) * scale).astype(dtype) for shape in shapes)


def dominant(n: int) -> np.ndarray:
    """A symmetric matrix whose diagonal outweighs the rest, so that elimination is stable without pivots."""
    (noise,) = arrays((n, n))
    return (noise + noise.T) / (2 * max(n, 1)) + np.eye(n)


def _by_name(*kernels: Kernel) -> dict[str, Kernel]:
    return {kernel.name: kernel for kernel in kernels}


KERNELS = _by_name(
    Kernel("gemm", lambda i, j, k: (1.5, 0.5, *arrays((i, j), (i, k), (k, j))), (200, 220, 240), (1000, 1100, 1200)),
    Kernel(
        "two_mm",
        lambda i, j, k, m: (1.5, 0.5, *arrays((i, k), (k, j), (j, m), (i, m))),
        (180, 190, 210, 220),
        (800, 900, 1100, 1200),
    ),
    Kernel("syrk", lambda n, m: (1.5, 0.5, *arrays((n, n), (n, m))), (240, 200), (1200, 1000)),
    Kernel("trmm", lambda m, n: (1.5, *arrays((m, m), (m, n))), (200, 240), (1000, 1200)),
    Kernel("atax", lambda m, n: arrays((m, n), n, n), (390, 410), (1900, 2100)),
    Kernel("mvt", lambda n: arrays(n, n, n, n, (n, n)), (400,), (2000,), fixed=True),
    Kernel("doitgen", lambda r, q, p: arrays((r, q, p), (p, p)), (50, 40, 60), (150, 140, 160), fixed=True),
    Kernel("covariance", lambda n, m: arrays((n, m), (m, m), m), (260, 240), (1400, 1200)),
    Kernel("jacobi_2d", lambda t, n: (t, n, *arrays((n, n), (n, n))), (100, 250), (100, 1300)),
    Kernel("fdtd_2d", lambda t, x, y: arrays((x, y), (x, y), (x, y), t), (100, 200, 240), (100, 1000, 1200)),
    Kernel("seidel_2d", lambda t, n: (t, n, *arrays((n, n))), (20, 400), (20, 2000)),
    Kernel("lu", lambda n: (dominant(n),), (400,), (1400,)),
)


def _singles(*shapes: int | tuple[int, ...]) -> tuple[np.ndarray, ...]:
    return arrays(*shapes, dtype=np.float32)


def _integers(*shapes: int | tuple[int, ...]) -> tuple[np.ndarray, ...]:
    return arrays(*shapes, dtype=np.int32)


FURTHER_KERNELS = _by_name(
    Kernel(
        "three_mm",
        lambda i, j, k, n, m: _singles((i, k), (k, j), (j, m), (m, n), (i, n)),
        (180, 190, 200, 210, 220),
        (600, 700, 800, 900, 1000),
    ),
    Kernel("integer_product", lambda n, m, k: _integers((n, k), (m, k), (n, m)), (200, 220, 240), (1000, 1100, 1200)),
    Kernel("syr2k", lambda n, m: (1.5, 0.5, *arrays((n, n), (n, m), (n, m))), (240, 200), (1000, 800)),
    Kernel("symm", lambda m, n: (1.5, 0.5, *arrays((m, n), (m, m), (m, n))), (200, 240), (800, 1000)),
    Kernel("gemver", lambda n: (1.5, 0.5, *arrays((n, n), *[n] * 8)), (400,), (2000,)),
    Kernel("gesummv", lambda n: (1.5, 0.5, *arrays((n, n), (n, n), n, n)), (250,), (1300,)),
    Kernel("bicg", lambda n, m: _singles((n, m), m, n, m, n), (410, 390), (2100, 1900)),
    Kernel("correlation", lambda n, m: arrays((n, m), (m, m), m, m), (260, 240), (1200, 1000)),
    Kernel("cholesky", lambda n: (dominant(n),), (400,), (1400,)),
    Kernel("trisolv", lambda n: (dominant(n), *arrays(n, n)), (400,), (2000,)),
    Kernel("gram_schmidt", lambda n, extra: arrays(*[(n + extra, n)] * 2, (n, n)), (200, 40), (600, 200)),
    Kernel("durbin", lambda n: (arrays(n)[0] / (4 * max(n, 1)), np.zeros(n)), (400,), (2000,)),
    Kernel("adi", lambda t, n: (t, *arrays(*[(n, n)] * 4)), (20, 200), (10, 1000)),
    Kernel("jacobi_1d", lambda t, n: (t, *arrays(n, n)), (100, 400), (500, 100_000)),
    Kernel("heat_3d", lambda t, n: (t, *arrays((n, n, n), (n, n, n))), (100, 40), (20, 120)),
    Kernel("floyd_warshall", lambda n: _integers((n, n)), (300,), (800,)),
    Kernel("nussinov", lambda n: (_integers(n)[0] % 4, np.zeros((n, n), np.int32)), (500,), (1200,)),
    Kernel("convolution", lambda h, w: _singles((h + 4, w + 4), (5, 5), (h, w)), (300, 400), (2000, 3000)),
    Kernel(
        "convolution_layer",
        lambda f, c, h, w: _singles((c, h + 2, w + 2), (f, c, 3, 3), (f, h, w)),
        (32, 16, 28, 30),
        (128, 64, 56, 60),
    ),
    Kernel("recursive_blur", lambda h, w: _singles(*[(h, w)] * 3), (480, 720), (2160, 4096)),
)
