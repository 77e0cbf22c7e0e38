"""Times sgemm, stencil and tpacf on an OpenCL device, beside the hand-written kernels of parboil_kernels.cl.

The arrays stay on the device. A GPU's schedule meets the kernels for groups, and a CPU's the faster of both kinds.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

import lamina
from harness import race
from parboil_sizes import SIZES, problems

f32, i32 = np.float32, np.int32


def tiles(count: int, size: int) -> int:
    return -(-count // size)


def sgemm(launch: Callable[..., None], in_groups: bool, alpha: float, a: Any, b: Any, beta: float, c: Any) -> None:
    (rows, columns), terms = c.shape, a.shape[1]
    grid = tiles(columns, 64), tiles(rows, 96 if in_groups else 516)
    sizes = map(i32, (rows, columns, terms))
    launch(grid, (16, 16) if in_groups else (1, 1), f32(alpha), a.data, b.data, f32(beta), c.data, *sizes)


def stencil(
    launch: Callable[..., None], in_groups: bool, heat: Any, own: float, side: float, rounds: int, spare: Any
) -> None:
    depth, height, width = heat.shape
    grid = (tiles(width - 2, 64), tiles(height - 2, 4), depth - 2) if in_groups else (depth - 2, 1, 1)
    for old, new in ((heat, spare), (spare, heat)) * rounds:
        group = (64, 4, 1) if in_groups else (1, 1, 1)
        launch(grid, group, old.data, f32(own), f32(side), new.data, i32(height), i32(width))


def tpacf(launch: Callable[..., None], in_groups: bool, points: Any, edges: Any, counts: Any) -> np.ndarray:
    sets, _, size = points.shape
    partial = cl.array.empty(points.queue, (sets, 2, tiles(size, 256), 20), np.uint32)
    launch(partial.shape[2::-1], (256 if in_groups else 1, 1, 1), points.data, edges.data, partial.data, i32(size))
    sums = partial.get().sum(axis=2, dtype=np.int64)
    return np.array([sums[0, 0], sums[:, 1].sum(axis=0), sums[1:, 0].sum(axis=0)])


def measure(drive: Callable[..., Any], target: str, kinds: tuple[str, ...], size: str, rounds: int) -> dict[str, float]:
    name, queue = drive.__name__, lamina.opencl_queue(target)
    problem = problems.PROBLEMS[name]
    given = problem.arguments(np.random.default_rng(0), *SIZES[size][name])
    arguments = [cl.array.to_device(queue, value) if isinstance(value, np.ndarray) else value for value in given]
    built = cl.Program(queue.context, Path(__file__).with_name("parboil_kernels.cl").read_text()).build()
    program = lamina.load(problems.FOLDER / f"{name}.mlir", target=target)

    def by_hand(kind: str) -> Callable[[], Any]:
        kernel = cl.Kernel(built, f"{name}_{kind}")

        def launch(grid: tuple[int, ...], group: tuple[int, ...], *values: Any) -> None:
            kernel(queue, tuple(np.multiply(grid, group).tolist()), group, *values)

        return lambda: (drive(launch, kind == "groups", *arguments), queue.finish())[0]

    runs = {"lamina": lambda: (program(*arguments), queue.finish())[0], **{kind: by_hand(kind) for kind in kinds}}
    results = {}
    for entrant, run in runs.items():
        for array, value in zip(arguments, given, strict=True):
            if isinstance(value, np.ndarray):
                array.set(value)
        results[entrant] = arguments[problem.result].get() if (returned := run()) is None else returned
        problems.close(results[entrant], results["lamina"])
    return race(runs, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="programs to run (default: all)")
    parser.add_argument("--target", default="opencl")
    parser.add_argument("--size", choices=SIZES, default="medium")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    is_gpu = options.target.endswith(":gpu") or lamina.opencl_queue(options.target).device.type & cl.device_type.GPU
    kinds = ("groups",) if is_gpu else ("groups", "vectors")
    print(f"{'ms':8}", *(f"{column:>9}" for column in (*kinds, "lamina", "ratio")))
    for drive in (each for each in (sgemm, stencil, tpacf) if each.__name__ in options.names or not options.names):
        times = measure(drive, options.target, kinds, options.size, options.rounds)
        ratio = times["lamina"] / min(times[kind] for kind in kinds)
        print(
            f"{drive.__name__:8}", *(f"{1e3 * times[k]:9.2f}" for k in (*kinds, "lamina")), f"{ratio:9.2f}", flush=True
        )


if __name__ == "__main__":
    main()
