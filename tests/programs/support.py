"""The targets to test, and the examples with arguments and tolerances for each."""

import functools
from pathlib import Path

import numpy as np

import lamina
from lamina.backends.llvm.targets import resolve
from tests.programs.guard_pages import as_tuple

_HOST = resolve("cpu")
_OLDER_CPUS = {"cpu:x86-64": "avx2", "cpu:haswell": "avx512bw"}  # each for hosts with wider vectors than its own
COMPILED_TARGETS = ["cpu", "cpu:scalar", *(name for name, feature in _OLDER_CPUS.items() if _HOST.has(feature))]

EXAMPLES = {path.stem: path for path in sorted((Path(__file__).parents[2] / "examples").glob("*.lam"))}

# Sums may be reordered and math functions round differently, which can tip an 8-bit result over by one.
_TIPS = ("camera", "gamma", "local_laplacian", "unsharp")


def example_arguments(name, height, width):
    rng = np.random.default_rng([height, width])
    colour = rng.integers(0, 256, (height, width, 3), np.uint8)
    colour[: height // 3, : width // 2] = 255  # where narrow lanes would overflow
    gray, unit = colour[..., 1].copy(), rng.random((height, width), np.float32)
    deep = gray.astype(np.uint16) << 8 | colour[..., 0]
    match name:
        case "box" | "gamma" | "gray" | "histogram" | "unsharp":
            return {"img": colour}
        case "equalize" | "kmeans" | "local_laplacian":
            return {"img": gray}
        case "bilateral_grid" | "harris" | "iir_blur" | "stencil_chain":
            return {"img": unit}
        case "blur":
            return {"img": deep}
        case "camera":
            return {"raw": deep // 60, "matrix": np.int16([[420, -124, -40], [-66, 380, -58], [-10, -130, 396]])}
        case "edges":
            return {"frame": gray}
        case "mutual_information":  # The warp is exact in `f32`, so no rounding moves a pixel to another bin.
            warp = np.float32([[0.875, -0.125, 0.5], [0.125, 0.75, 0.25]])
            return {"fixed": gray, "moving": np.pad(255 - gray, ((0, 1), (0, 2))), "warp": warp}
        case "waves":
            return {"phase": 200 * unit - 100}
    raise LookupError(f"no arguments for the example {name}")


@functools.cache
def _reference(name):
    return lamina.load(EXAMPLES[name], target="reference")


@functools.cache
def reference_outputs(name, height, width):
    return as_tuple(_reference(name)(**example_arguments(name, height, width)))


def assert_matches_reference(name, size, outputs):
    note = f"{name} at {size}"
    for found, wanted in zip(as_tuple(outputs), reference_outputs(name, *size), strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=2e-6, err_msg=note, strict=True)
        elif name in _TIPS:
            np.testing.assert_allclose(found.astype(int), wanted.astype(int), rtol=0, atol=1, err_msg=note, strict=True)
            assert np.count_nonzero(found != wanted) <= 2 + wanted.size // 200, note
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=note, strict=True)
