"""Runs the examples about `axpy.mlir` in docs/functions.md."""

from pathlib import Path

import numpy as np
import pytest

from tests.test_manual import blocks, check_commands


def example(language):
    return "".join(block for block in blocks("docs/functions.md", language) if "axpy" in block)


@pytest.fixture(autouse=True)
def _beside_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("axpy.mlir").write_text(example("mlir"))


def test_the_examples_hold(capsys):
    exec(example("python"), {})
    check_commands(example("console"), capsys)
    assert np.load("z.npy").tolist() == [3, 5, 7]
