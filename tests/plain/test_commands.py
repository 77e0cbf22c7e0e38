"""`lamina run`, `bench` and `compile` on a plain function, and each level that they print."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lamina

SOURCE = """
func.func @split(%a: memref<3xf32>, %scale: f32, %low: memref<3xf32>, %high: memref<3xf32>, %n: index) -> f32 {
  %zero = arith.constant 0.0 : f32
  %sum = affine.for %i = 0 to %n iter_args(%s = %zero) -> f32 {
    %v = affine.load %a[%i] : memref<3xf32>
    %l = arith.subf %v, %scale : f32
    %h = arith.mulf %v, %scale : f32
    affine.store %l, %low[%i] : memref<3xf32>
    affine.store %h, %high[%i] : memref<3xf32>
    %t = arith.addf %s, %v : f32
    affine.yield %t : f32
  }
  return %sum : f32
}"""


@pytest.fixture(autouse=True)
def _files(command):
    Path("f.MLIR").write_text("\ufeff" + SOURCE, newline="\r\n")
    np.save("a", np.float32([1, 2, 3]))
    np.save("old", np.float32([9, 9, 9]))


def saved(*names):
    return [np.load(f"{name}.npy").tolist() for name in names]


def test_run_writes_what_the_function_writes_and_leaves_the_inputs(command):
    assert command("run f.MLIR a.npy -2e0 old.npy old.npy --set n=2 -o low.npy -o high.npy") == "result = 3.0\n"
    assert saved("low", "high", "old") == [[3, 4, 9], [-2, -4, 9], [9, 9, 9]]


def test_run_starts_from_zeros_and_writes_the_arrays_that_are_named(command):
    assert command("run f.MLIR a.npy 2 1 -o high=old.npy") == "result = 1.0\n"
    assert saved("old") == [[2, 0, 0]]
    assert command("run f.MLIR a.npy 2 3") == "result = 6.0\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.npy 2 3 -o old.npy", "one -o for each of: low, high"),
        ("a.npy 2 3 -o a=old.npy", "`a` is no array that the function writes"),
        ("a.npy 2 3 -o low=old.npy -o new.npy", "every -o as NAME=PATH"),
        ("a.npy a.npy 2 3", r"takes 3 input files \(a, low, high\), but got 2"),
        ("a.npy 2 3 4", "2 scalars to set, but got 3"),
        ("a.npy 2", "needs a value for `n`"),
        ("a.npy 2 4 -o low=old.npy", r"out of bounds.*f.MLIR:5:10.*%v = affine.load"),
        ("a.npy 2 3 --target reference", "use the target `cpu`"),
    ],
)
def test_a_failed_run_writes_nothing(command, arguments, message):
    command(f"run f.MLIR {arguments}", fails=message)
    assert saved("old") == [[9, 9, 9]]


def test_bench_makes_its_own_arrays(command):
    assert command("bench f.MLIR --set n=3 --seconds 0").startswith("split(a: f32[3], low: f32[3], high: f32[3])")


GEMM = Path(__file__).parents[2] / "examples/loops/gemm.mlir"


def check_gemm(path):
    a, b, c = np.arange(35.0).reshape(5, 7), np.arange(63.0).reshape(7, 9), np.ones((5, 9))
    lamina.load(path)(2, 3, c, a, b)
    assert (c == 2 * a @ b + 3).all()


@pytest.mark.parametrize("level", ["affine", "vector", "llvm"])
def test_each_level_runs_and_goes_on(command, opt, level):
    command(f"compile f.MLIR --emit {level} -o level.mlir")
    assert opt("level.mlir -p lower-to-llvm -o lowered.mlir")[0] == 0
    for path in "level.mlir", "lowered.mlir":
        assert command(f"run {path} a.npy 2 3 -o high=new.npy") == "result = 6.0\n"
        assert saved("new") == [[2, 4, 6]]


def test_optimized_code_refuses_arguments_that_overlap(opt):
    assert opt("f.MLIR -p lower-to-vector -o level.mlir")[0] == 0
    with pytest.raises(lamina.Error, match="optimized for ones that do not"):
        lamina.load("level.mlir")(a := np.zeros(3, np.float32), 1, a, a, 3)


@pytest.mark.mlir_opt
@pytest.mark.parametrize("level", ["affine", "vector", "llvm"])
def test_upstream_reads_each_level(command, level):
    command(f"compile {GEMM} --emit {level} -o level.mlir")
    subprocess.run(["mlir-opt-22", "level.mlir", "--mlir-print-debuginfo", "-o", "upstream.mlir"], check=True)
    check_gemm("upstream.mlir")


@pytest.mark.mlir_opt
@pytest.mark.parametrize(
    "flags", ["--mlir-print-debuginfo", "--affine-super-vectorize=virtual-vector-size=2,4 --convert-vector-to-scf"]
)
def test_what_upstream_makes_of_a_function_runs(flags):
    subprocess.run(["mlir-opt-22", GEMM, *flags.split(), "-o", "upstream.mlir"], check=True)
    check_gemm("upstream.mlir")


def test_explain_tells_of_checks_and_of_loops_that_are_left_alone(command):
    Path("count.mlir").write_text("""func.func @count(%keys: memref<9xindex>, %counts: memref<4xindex>) {
      affine.for %i = 0 to 9 {
        %key = affine.load %keys[%i] : memref<9xindex>
        memref.store %i, %counts[%key] : memref<4xindex>
      }
      return
    }""")
    assert re.search(
        r"2 \| affine.for .*\n += not optimized.*\n\n +4 \| memref.store .*\n += checked in .*`%counts` is written",
        command("explain count.mlir"),
    )


@pytest.mark.parametrize("line", ["tune f.MLIR", "explain f.MLIR --profile", "compile f.MLIR --emit schedule"])
def test_what_needs_stages_says_so(command, line):
    command(line, fails="a plain function")
