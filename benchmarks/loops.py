"""Times the kernels of examples/loops, optimized automatically, beside the same loops in C under gcc."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lamina
import loops_in_c
from harness import THREADS, geomean, keep_freed_memory, race

sys.path.append(str(Path(__file__).parents[1] / "examples" / "loops"))
from kernels import FURTHER_KERNELS, KERNELS, Kernel

_TOLERANCES = {np.dtype(np.float64): 1e-9, np.dtype(np.float32): 1e-4}  # of an array's largest magnitude


def measure(kernel: Kernel, sizes: tuple[int, ...], rounds: int) -> dict[str, float]:
    """Seconds for a call by each entrant, all on the same arrays, and for Lamina's compile."""
    text, arguments = kernel.text(sizes), kernel.arguments(*sizes)
    arrays = [value for value in arguments if isinstance(value, np.ndarray)]
    initial = [array.copy() for array in arrays]

    def reset() -> None:
        for array, values in zip(arrays, initial, strict=True):
            np.copyto(array, values)

    runs = {"gcc": loops_in_c.compiled(text, arguments)}
    runs["gcc"]()
    expected, start = [array.copy() for array in arrays], time.perf_counter()
    single = lamina.compile(text, threads=1)
    compile_time, threaded = time.perf_counter() - start, lamina.compile(text, threads=THREADS)
    for name, program in (("lamina", single), ("threads", threaded)):
        runs[name] = lambda program=program: program(*arguments)
        reset()
        runs[name]()
        for got, want in zip(arrays, expected, strict=True):
            if not np.max(np.abs(got - want)) <= _TOLERANCES.get(want.dtype, 0) * np.max(np.abs(want)):
                raise SystemExit(f"{kernel.name}: {name} disagrees with gcc")
    return race(runs, rounds, reset=reset) | {"compile": compile_time}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="kernels to run (default: the twelve)")
    parser.add_argument("--size", choices=("medium", "large"), default="medium")
    parser.add_argument("--further", action="store_true", help="run those of examples/loops/further instead")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each entrant takes")
    options = parser.parse_args()
    keep_freed_memory()
    cache = tempfile.TemporaryDirectory()  # so that compile times are cold
    os.environ["LAMINA_CACHE_DIR"] = cache.name

    lamina.compile(FURTHER_KERNELS["trisolv"].path.read_text(), strict_fp=True)  # so that no kernel pays for imports
    kernels = KERNELS | FURTHER_KERNELS
    alone, together = list[float](), list[float]()
    print(f"{'':16} {'gcc ms':>9} {'Lamina ms':>9} {'speed-up':>8} {f'{THREADS} threads':>10} {'compile s':>9}")
    for name in options.names or (FURTHER_KERNELS if options.further else KERNELS):
        row = measure(kernels[name], getattr(kernels[name], options.size), options.rounds)
        alone.append(row["gcc"] / row["lamina"])
        together.append(row["gcc"] / row["threads"])
        times = f"{1e3 * row['gcc']:9.3f} {1e3 * row['lamina']:9.3f}"
        print(f"{name:16} {times} {alone[-1]:8.2f} {together[-1]:10.2f} {row['compile']:9.2f}", flush=True)
    print(f"{'geomean':36} {geomean(alone):8.2f} {geomean(together):10.2f}")


if __name__ == "__main__":
    main()
