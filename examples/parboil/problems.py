"""Generated inputs for each program in this folder, and its result by NumPy or SciPy.

    python examples/parboil/problems.py --target opencl sgemm bfs

runs them on small inputs and checks the results.
"""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage, sparse, spatial
from scipy.sparse import csgraph

import lamina

FOLDER = Path(__file__).parent
SLICE = 16  # rows of a sparse matrix
CELL = 8  # the side of a cell of atoms
DIRECTIONS = np.array([c for c in itertools.product((-1, 0, 1), repeat=3) if np.abs(c).sum() < 3])
WEIGHTS = np.array([1 / 3, 1 / 18, 1 / 36])[np.abs(DIRECTIONS).sum(axis=1)]
LID = np.array([0.0, 0.002, 0.005])


@dataclass(frozen=True)
class Problem:
    """`arguments` takes a generator and the sizes. `check` takes the result, and then the arguments as they were."""

    arguments: Callable[..., tuple[Any, ...]]
    check: Callable[..., None]
    result: int  # the argument that holds it
    small: tuple[int, ...]

    def run(self, program: Callable[..., Any], arguments: tuple[Any, ...]) -> np.ndarray:
        """On copies."""
        copies = [value.copy() if isinstance(value, np.ndarray) else value for value in arguments]
        program(*copies)
        return copies[self.result]


def close(found: np.ndarray, expected: np.ndarray, tolerance: float = 1e-5) -> None:
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=0))


def sparse_matrix(random: np.random.Generator, rows: int, entries: int) -> sparse.csr_array:
    """Its rows have about so many entries, scattered near the diagonal as in a mesh."""
    row = np.repeat(np.arange(rows), random.integers(0, 2 * entries + 1, rows))
    column = (row + random.normal(0, rows**0.67, len(row)).astype(int)) % max(rows, 1)
    return sparse.csr_array((random.standard_normal(len(row), np.float32), (row, column)), (rows, rows))


def in_slices(matrix: sparse.csr_array) -> tuple[np.ndarray, ...]:
    """Rows are sorted by length only among their neighbours, which read the same part of the vector."""
    lengths, count = np.diff(matrix.indptr), matrix.shape[0]
    order = np.lexsort((-lengths, np.arange(count) // (32 * SLICE)))
    rows = np.append(order, np.full(-count % SLICE, -1)).reshape(-1, SLICE)
    starts = np.append(0, np.cumsum(lengths[rows[:, 0]]))
    place = np.argsort(order)[np.repeat(np.arange(count), lengths)]
    entry = starts[place // SLICE] + np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], lengths)
    columns, values = np.zeros((starts[-1], SLICE), np.int32), np.zeros((starts[-1], SLICE), np.float32)
    columns[entry, place % SLICE], values[entry, place % SLICE] = matrix.indices, matrix.data
    return starts.astype(np.int32), rows.astype(np.int32), columns, values


def from_slices(starts: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    row, count = np.repeat(rows, np.diff(starts), axis=0), np.count_nonzero(rows >= 0)
    return sparse.csr_array((values[values != 0], (row[values != 0], columns[values != 0])), (count, count))


def spmv_arguments(random: np.random.Generator, rows: int, entries: int) -> tuple[Any, ...]:
    x = random.standard_normal(rows, np.float32)
    return *in_slices(sparse_matrix(random, rows, entries)), x, np.full(rows, np.nan, np.float32)


def check_spmv(y: np.ndarray, *arguments: np.ndarray) -> None:
    close(y, from_slices(*arguments[:4]) @ arguments[4].astype(float))


def sgemm_arguments(random: np.random.Generator, rows: int, columns: int, terms: int) -> tuple[Any, ...]:
    a, b, c = (random.standard_normal(s, np.float32) for s in ((rows, terms), (terms, columns), (rows, columns)))
    return 1.5, a, b, 0.5, c


def check_sgemm(found: np.ndarray, alpha: float, a: np.ndarray, b: np.ndarray, beta: float, c: np.ndarray) -> None:
    close(found, alpha * a.astype(float) @ b + beta * c)


def stencil_arguments(random: np.random.Generator, depth: int, height: int, width: int, rounds: int) -> tuple[Any, ...]:
    heat = random.random((depth, height, width), np.float32)
    return heat, 0.4, 0.1, rounds, heat.copy()


def check_stencil(found: np.ndarray, heat: np.ndarray, own: float, side: float, rounds: int, _: np.ndarray) -> None:
    weights = side * ndimage.generate_binary_structure(3, 1)
    weights[1, 1, 1] = own
    heat, inner = heat.astype(float), np.s_[1:-1, 1:-1, 1:-1]
    for _step in range(2 * rounds):
        heat[inner] = ndimage.correlate(heat, weights)[inner]
    close(found, heat)


def lbm_arguments(random: np.random.Generator, depth: int, height: int, width: int, rounds: int) -> tuple[Any, ...]:
    kinds = (random.random((depth, height, width)) < 0.05).astype(np.int8)
    kinds[-2:-1] = 2
    fluid = WEIGHTS.astype(np.float32)[:, None, None, None] * (1 + random.random((19, *kinds.shape), np.float32) / 20)
    return kinds, 1.6, rounds, fluid, fluid.copy()


def check_lbm(
    found: np.ndarray, kinds: np.ndarray, omega: float, rounds: int, fluid: np.ndarray, _: np.ndarray
) -> None:
    fluid, inner = fluid.astype(float), np.s_[:, 1:-1, 1:-1, 1:-1]
    for _step in range(2 * rounds):
        arrived = np.stack([np.roll(f, c, (0, 1, 2)) for f, c in zip(fluid, DIRECTIONS, strict=True)])
        density = arrived.sum(axis=0)
        velocity = np.tensordot(DIRECTIONS.T, arrived, 1) / density
        velocity[:, kinds == 2] = LID[:, None]
        along = np.tensordot(DIRECTIONS, velocity, 1)
        shares = 1 + 3 * along + 4.5 * along**2 - 1.5 * (velocity**2).sum(axis=0)
        relaxed = (1 - omega) * arrived + omega * WEIGHTS[:, None, None, None] * density * shares
        fluid[inner] = np.where(kinds == 1, arrived[::-1], relaxed)[inner]
    close(found, fluid)


def bfs_arguments(random: np.random.Generator, vertices: int, degree: int) -> tuple[Any, ...]:
    degrees = random.integers(0, 2 * degree + 1, vertices)
    starts = np.append(0, np.cumsum(degrees)).astype(np.int32)
    return (
        starts,
        random.integers(0, vertices, starts[-1], np.int32),
        int(degrees.argmax()),
        np.zeros(vertices, np.int32),
    )


def as_graph(starts: np.ndarray, targets: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(targets)), targets, starts), (len(starts) - 1,) * 2)


def check_bfs(depths: np.ndarray, starts: np.ndarray, targets: np.ndarray, source: int, _: np.ndarray) -> None:
    expected = csgraph.dijkstra(as_graph(starts, targets), indices=source, unweighted=True)
    np.testing.assert_array_equal(depths, np.where(np.isinf(expected), -1, expected))


def tpacf_arguments(random: np.random.Generator, sets: int, size: int) -> tuple[Any, ...]:
    """The data are clustered. Five bins make a factor of ten, from one minute of arc."""
    points = random.standard_normal((sets, 3, size))
    points[0] = points[0][:, random.integers(0, size // 20 + 1, size)] + random.normal(0, 0.01, (3, size))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    edges = (2 * np.sin(np.radians(10 ** (np.arange(21) / 5) / 60) / 2)) ** 2
    return points.astype(np.float32), edges.astype(np.float32), np.zeros((3, 20), np.int64)


def pairs_within(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """For each of the three kinds of pair."""
    data, *others = trees = [spatial.KDTree(each.T) for each in points]
    own = [(tree.count_neighbors(tree, radii) - tree.n) // 2 for tree in trees]
    none = np.zeros(len(radii), int)
    return np.array([own[0], sum((data.count_neighbors(tree, radii) for tree in others), none), sum(own[1:], none)])


def check_tpacf(counts: np.ndarray, points: np.ndarray, edges: np.ndarray, _: np.ndarray) -> None:
    """A pair within rounding of an edge may fall on either side."""
    radii = np.sqrt(edges.astype(float))
    fewest, most = np.split(pairs_within(points, np.append(radii * (1 - 2e-7), radii * (1 + 2e-7))), 2, axis=1)
    assert np.all(fewest[:, 1:] - most[:, :-1] <= counts) and np.all(counts <= most[:, 1:] - fewest[:, :-1]), counts


def cutcp_arguments(random: np.random.Generator, depth: int, height: int, width: int, cutoff: int) -> tuple[Any, ...]:
    """An atom for every 80 points, which is the density of water at a spacing of half an angstrom."""
    shape = np.array([depth, height, width])
    places = (random.random((shape.prod() // 80, 3)) * shape).astype(np.float32)
    cells = -(-shape // CELL)
    keys = np.ravel_multi_index(tuple(places.T.astype(int) // CELL), cells, mode="clip")
    atoms = np.column_stack([places[:, ::-1], random.standard_normal(len(places), np.float32)])[np.argsort(keys)]
    firsts = np.arange(0, cells.prod(), cells[2]).reshape(*cells[:2], 1) + np.arange(cells[2] + 1)
    starts = np.searchsorted(np.sort(keys), firsts).astype(np.int32)
    return atoms, starts, float(cutoff), np.full(shape, np.nan, np.float32)


def check_cutcp(potential: np.ndarray, atoms: np.ndarray, _: np.ndarray, cutoff: float, blank: np.ndarray) -> None:
    """At every point of a small lattice, and at some 20,000 of a large one."""
    chosen = np.arange(0, blank.size, blank.size // 20_000 | 1)
    points = np.column_stack(np.unravel_index(chosen, blank.shape)[::-1])
    pairs = spatial.KDTree(points).sparse_distance_matrix(spatial.KDTree(atoms[:, :3]), cutoff, output_type="ndarray")
    terms = atoms[pairs["j"], 3] / pairs["v"] * (1 - (pairs["v"] / cutoff) ** 2) ** 2
    close(potential.ravel()[chosen], np.bincount(pairs["i"], terms, len(chosen)))


PROBLEMS = {
    "spmv": Problem(spmv_arguments, check_spmv, 5, (203, 6)),
    "sgemm": Problem(sgemm_arguments, check_sgemm, 4, (99, 70, 37)),
    "stencil": Problem(stencil_arguments, check_stencil, 0, (5, 9, 37, 2)),
    "lbm": Problem(lbm_arguments, check_lbm, 3, (5, 6, 21, 2)),
    "bfs": Problem(bfs_arguments, check_bfs, 3, (1500, 3)),
    "tpacf": Problem(tpacf_arguments, check_tpacf, 2, (2, 270)),
    "cutcp": Problem(cutcp_arguments, check_cutcp, 3, (11, 13, 21, 6)),
}


def solve(name: str, target: str, sizes: tuple[int, ...] | None = None, seed: int = 0) -> None:
    """Raises `AssertionError` if the result is wrong."""
    problem = PROBLEMS[name]
    arguments = problem.arguments(np.random.default_rng(seed), *(sizes or problem.small))
    problem.check(problem.run(lamina.load(FOLDER / f"{name}.mlir", target=target), arguments), *arguments)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Checks the programs in this folder on small inputs.")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(PROBLEMS)} (default: all)")
    parser.add_argument("--target", default="cpu")
    options = parser.parse_args()
    for each in options.names or PROBLEMS:
        solve(each, options.target)
        print(each, "is right")
