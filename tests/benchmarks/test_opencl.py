"""The OpenCL benchmark runs, with every entrant on the device."""

import math
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "opencl.py"


@pytest.mark.peers
@pytest.mark.opencl
def test_a_row_has_all_its_times():
    done = subprocess.run([sys.executable, BENCHMARK, "--size", "small", "gamma"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (row,) = (line.split() for line in done.stdout.splitlines() if line.startswith("gamma"))
    assert all(math.isfinite(float(cell)) for cell in (*row[1:5], *row[6:10])), row
