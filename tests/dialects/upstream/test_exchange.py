"""`mlir-opt` and Lamina read each other's output, custom and generic, and find the same IR in it."""

import subprocess
from pathlib import Path

import pytest

from lamina.text import Document, print_module

pytestmark = pytest.mark.mlir_opt
CORPUS = sorted((Path(__file__).parent / "corpus").glob("*.mlir"))
GEMM = Path(__file__).parents[3] / "examples" / "loops" / "gemm.mlir"


def upstream(text, *flags):
    command = ["mlir-opt-22", "--allow-unregistered-dialect", *flags]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_upstream_has_it(text):
    return upstream(upstream(text))  # twice, since reading its own output simplifies some maps further


def check_exchange(text):
    expected = as_upstream_has_it(text)
    for spelling in (text, expected, upstream(text, "--mlir-print-op-generic", "--mlir-print-debuginfo")):
        module = Document(spelling, "in.mlir", allow_unregistered=True).module
        assert as_upstream_has_it(print_module(module, aliases=True)) == expected
    assert as_upstream_has_it(print_module(module, generic=True, debuginfo=True)) == expected


@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_hand_written(path):
    check_exchange(path.read_text())


@pytest.mark.parametrize(
    "passes",
    [
        "--pass-pipeline=builtin.module(func.func(affine-loop-tile{separate},affine-loop-unroll-jam,canonicalize))",
        "--affine-parallelize=parallel-reductions --lower-affine",
        "--affine-super-vectorize=virtual-vector-size=4,8 --convert-vector-to-scf",
        "--affine-super-vectorize=virtual-vector-size=8 --lower-affine --convert-scf-to-cf --convert-vector-to-llvm"
        " --convert-to-llvm --reconcile-unrealized-casts",
    ],
    ids=["tiled", "parallel", "vectorized", "llvm"],
)
def test_what_upstream_makes(passes):
    check_exchange(upstream(GEMM.read_text(), *passes.split()))
