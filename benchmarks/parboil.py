"""Times the programs of examples/parboil on the CPU, beside a tuned library call and parallel Numba versions."""

import argparse
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from scipy.linalg import blas
from scipy.sparse import csgraph

import lamina
import parboil_numba as peer
from harness import THREADS, Run, Timer, geomean, keep_freed_memory, race
from parboil_sizes import SIZES, problems

Peers = dict[str, Run]
"""Each gives a result like Lamina's, and works on the same arrays. Names start with `library` or `numba`."""


def spmv(starts: Any, rows: Any, columns: Any, values: Any, x: Any, y: Any) -> Peers:
    matrix = problems.from_slices(starts, rows, columns, values)
    matrix.indptr, matrix.indices = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
    return {
        "library": lambda: matrix @ x,
        "numba": lambda: peer.spmv_rows(matrix.indptr, matrix.indices, matrix.data, x, y) or y,
        "numba, in slices": lambda: peer.spmv_slices(starts, rows, columns, values, x, y) or y,
    }


def sgemm(alpha: float, a: Any, b: Any, beta: float, c: Any) -> Peers:
    return {
        "library": lambda: blas.sgemm(alpha, b.T, a.T, beta, c.T, overwrite_c=True).T,
        "numba": lambda: peer.sgemm(np.float32(alpha), a, b, np.float32(beta), c) or c,
    }


def stencil(heat: Any, *others: Any) -> Peers:
    return {
        "numba": lambda: peer.stencil(heat, *others, in_planes=False) or heat,
        "numba, in planes": lambda: peer.stencil(heat, *others, in_planes=True) or heat,
    }


def lbm(kinds: Any, omega: float, rounds: int, fluid: Any, spare: Any) -> Peers:
    """Numba's version is given the outermost cells as a kind of their own."""
    marked = np.pad(kinds[1:-1, 1:-1, 1:-1], 1, constant_values=3)
    tables = problems.DIRECTIONS, problems.WEIGHTS.astype(np.float32), problems.LID.astype(np.float32)
    return {"numba": lambda: peer.lbm(marked, omega, rounds, fluid, spare, *tables) or fluid}


def bfs(starts: Any, targets: Any, source: int, depths: Any) -> Peers:
    graph, finds = problems.as_graph(starts, targets), np.empty((THREADS, len(depths)), np.int32)
    queue = np.empty(finds.size, np.int32)

    def order() -> None:
        """SciPy gives the order of the visits, which is less than the depths."""
        csgraph.breadth_first_order(graph, source, return_predecessors=False)

    return {"library": order, "numba": lambda: peer.bfs(starts, targets, source, depths, queue, finds) or depths}


def tpacf(points: Any, edges: Any, counts: Any) -> Peers:
    """SciPy's trees, which check the example, are far slower."""
    return {"numba": lambda: peer.tpacf(points, edges, counts, THREADS) or counts}


def cutcp(atoms: Any, starts: Any, cutoff: float, potential: Any) -> Peers:
    return {
        "numba": lambda: peer.cutcp(atoms, starts, np.float32(cutoff), potential) or potential,
        "numba, in patches": lambda: peer.cutcp_patches(atoms, starts, np.float32(cutoff), potential) or potential,
    }


PEERS: dict[str, Callable[..., Peers]] = {f.__name__: f for f in (spmv, sgemm, stencil, lbm, bfs, tpacf, cutcp)}


def compiled(name: str, arguments: tuple[Any, ...], target: str) -> Run:
    program = lamina.load(problems.FOLDER / f"{name}.mlir", target=target, threads=THREADS)
    return lambda: (program(*arguments), arguments[problems.PROBLEMS[name].result])[1]


def check_agreement(name: str, runs: Peers, arguments: tuple[Any, ...]) -> None:
    """Each entrant starts from the same arguments."""
    arrays = [value for value in arguments if isinstance(value, np.ndarray)]
    originals, results = [array.copy() for array in arrays], {}
    for entrant, run in runs.items():
        if (result := run()) is not None:
            results[entrant] = np.array(result)
        for array, original in zip(arrays, originals, strict=True):
            np.copyto(array, original)
    for entrant, result in results.items():
        tolerance = 0 if name == "bfs" else 1e-5 * np.abs(result).max()
        if not np.abs(result - results["lamina"]).max() <= tolerance:
            raise SystemExit(f"{name}: {entrant} disagrees with Lamina")


def timer(name: str, size: str, rounds: int) -> Timer:
    numba.set_num_threads(THREADS)
    arguments = problems.PROBLEMS[name].arguments(np.random.default_rng(0), *SIZES[size][name])
    runs = {"lamina": compiled(name, arguments, "cpu"), **PEERS[name](*arguments)}
    check_agreement(name, runs, arguments)
    return lambda: race(runs, rounds, seconds=0.1, rest=0.2)  # OpenBLAS spins for long


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="programs to run (default: all)")
    parser.add_argument("--size", choices=SIZES, default="medium")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    keep_freed_memory()
    speedups = []
    print(f"{'ms':8} {'library':>9} {'numba':>9} {'lamina':>9} {'speed-up':>9}")
    for name in options.names or PEERS:
        times = timer(name, options.size, options.rounds)()
        row = [
            min((time for entrant, time in times.items() if entrant.startswith(kind)), default=math.inf)
            for kind in ("library", "numba", "lamina")
        ]
        speedups.append(min(row[:2]) / row[2])
        print(
            f"{name:8}",
            *(f"{1e3 * time:9.3f}".replace("inf", "  -") for time in row),
            f"{speedups[-1]:9.2f}",
            flush=True,
        )
    print(f"speed-up over the best peer: geometric mean {geomean(speedups):.2f}, least {min(speedups):.2f}")


if __name__ == "__main__":
    main()
