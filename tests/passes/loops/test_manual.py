"""Runs the examples about `sweep.mlir` in docs/loops.md."""

import shlex
from pathlib import Path

import pytest

from lamina.tools import opt
from tests.test_manual import blocks


def example(language):
    (found,) = [block for block in blocks("docs/loops.md", language) if "sweep" in block]
    return found


@pytest.fixture(autouse=True)
def _beside_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sweep.mlir").write_text(example("mlir"))


def test_the_remark_is_as_shown(capsys):
    command, _, shown = example("console").partition("\n")
    assert opt.main(shlex.split(command)[2:]) == 0
    assert capsys.readouterr().err == shown


def test_the_python_example_holds():
    exec(example("python"), {})
