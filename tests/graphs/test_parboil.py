"""The programs of examples/parboil, against NumPy and SciPy."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from examples.parboil import problems

# Sizes that leave a grid empty, or smaller than a vector or a group.
CORNERS = {
    "spmv": [(0, 0), (1, 1)],
    "sgemm": [(1, 1, 0), (0, 3, 3), (96, 64, 32)],
    "stencil": [(1, 1, 1, 1), (3, 3, 3, 1), (3, 4, 18, 1), (3, 3, 4200, 1)],
    "lbm": [(2, 3, 3, 1), (3, 3, 5, 1)],
    "bfs": [(1, 0), (300, 40), (20_000, 2)],
    "tpacf": [(1, 1), (3, 256)],
    "cutcp": [(1, 1, 1, 2), (9, 9, 9, 20)],
}


@pytest.mark.parametrize("target", ["cpu", "cpu:scalar", pytest.param("opencl", marks=pytest.mark.opencl)])
@pytest.mark.parametrize("name", problems.PROBLEMS)
def test_results(name, target):
    for sizes in (None, *CORNERS[name]):
        problems.solve(name, target, sizes)


@pytest.mark.opencl
def test_oclgrind_finds_no_race_and_no_bad_access(tmp_path):
    """Its device is a GPU's kind."""
    words = ["oclgrind", "--data-races", "--log", tmp_path / "log", sys.executable, problems.__file__]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run([*words, "--target", "opencl"], env=environment, capture_output=True, text=True)
    assert done.stdout.count("is right") == len(problems.PROBLEMS), done.stderr
    assert not (tmp_path / "log").read_text()
