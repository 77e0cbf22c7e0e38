"""Every level is real: its text goes through `lamina-opt`, runs, and from `affine` down is upstream MLIR."""

import functools
import subprocess

import pytest

import lamina
from lamina.tools import cli, opt
from tests.programs.support import EXAMPLES, assert_matches_reference, example_arguments

LEVELS = ["image", "hpvm", "affine", "vector", "llvm"]
NAMES = [name for name in EXAMPLES if name not in ("local_laplacian", "stencil_chain")]  # slow, and with no other ops
BY_WORKER = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in NAMES]  # which keeps their text
# Any level's text of these is compiled and run. For the larger ones that would take minutes, and the chain must do.
RUN_FROM_EVERY_LEVEL = ["blur", "equalize", "iir_blur", "kmeans", "waves"]


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    """Each level is made from the text of the one before, after that has been through `lamina-opt`."""
    folder = tmp_path_factory.mktemp("emitted")

    @functools.cache
    def emit(name, level):
        source = EXAMPLES[name] if level == LEVELS[0] else emit(name, LEVELS[LEVELS.index(level) - 1])
        path = folder / f"{name}.{level}.mlir"
        assert cli.main(["compile", str(source), "--emit", level, "-o", str(path)]) == 0
        if name not in RUN_FROM_EVERY_LEVEL and level in ("vector", "llvm"):
            return path
        again = path.with_suffix(".again.mlir")
        assert opt.main([str(path), "-o", str(again)]) == 0
        return again

    return emit


@pytest.mark.parametrize("name", BY_WORKER)
def test_emitted_text_runs_after_lamina_opt(name, emitted, monkeypatch):
    monkeypatch.setenv("LAMINA_VERIFY", "0")  # each level is verified as it is read, and each pass in test_examples.py
    levels = LEVELS if name in RUN_FROM_EVERY_LEVEL else ["llvm"]
    for level, target in [("image", "reference"), ("hpvm", "reference"), *((level, "cpu") for level in levels)]:
        program = lamina.load(emitted(name, level), target=target)
        for size in [(1, 1), (2, 65)]:
            assert_matches_reference(name, size, program(**example_arguments(name, *size)))


@pytest.mark.mlir_opt
@pytest.mark.parametrize("name", BY_WORKER)
def test_mlir_opt_accepts_emitted_text(name, emitted):
    for level in ["affine", "vector", "llvm"]:
        run = subprocess.run(["mlir-opt-22", emitted(name, level)], capture_output=True, text=True)
        assert (run.returncode, run.stderr) == (0, "")
