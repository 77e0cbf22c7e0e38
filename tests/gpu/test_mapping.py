"""Marked loops give what they would in order, with no race."""

import subprocess
import sys

import pytest

from tests.gpu import marked_loops

pytestmark = pytest.mark.opencl


@pytest.mark.parametrize("name", marked_loops.CASES)
def test_marked_loops_are_right(name):
    marked_loops.check(name, "opencl")


def test_a_grid_with_too_many_rows_runs_in_batches():
    marked_loops.check("tile", "opencl", [64 * 70_000])


def test_a_grid_with_too_much_scratch_memory_runs_in_batches():
    marked_loops.check("scratch", "opencl", [64 * 2_000])  # 1 GB at once


def test_oclgrind_finds_no_race():
    command = ["oclgrind", "--data-races", "--uniform-writes", sys.executable, marked_loops.__file__, "opencl"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
