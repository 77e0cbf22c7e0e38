"""Every level is real: its text goes through `lamina-opt`, runs, and from `affine` down is upstream MLIR."""

import functools
import subprocess

import pytest

import lamina
from lamina.tools import cli, opt
from tests.programs.support import EXAMPLES, assert_matches_reference, example_arguments

LEVELS = ["image", "hpvm", "affine", "vector", "llvm"]


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emitted")

    @functools.cache
    def emit(name, level):
        path = folder / f"{name}.{level}.mlir"
        assert cli.main(["compile", str(EXAMPLES[name]), "--emit", level, "-o", str(path)]) == 0
        return path

    return emit


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", EXAMPLES)
def test_emitted_text_runs_after_lamina_opt(name, level, emitted, tmp_path):
    path = tmp_path / "again.mlir"
    assert opt.main([str(emitted(name, level)), "-o", str(path)]) == 0
    for target in ["cpu", "reference"] if level in ("image", "hpvm") else ["cpu"]:
        program = lamina.load(path, target=target)
        for size in [(1, 1), (2, 65)]:
            assert_matches_reference(name, size, program(**example_arguments(name, *size)))


@pytest.mark.mlir_opt
@pytest.mark.parametrize("level", ["affine", "vector", "llvm"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_mlir_opt_accepts_emitted_text(name, level, emitted):
    run = subprocess.run(["mlir-opt-22", emitted(name, level)], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
