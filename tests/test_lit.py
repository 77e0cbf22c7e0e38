"""Runs each .mlir and .lam file through lit, as a test of its own."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
LIT = Path(sysconfig.get_path("scripts")) / "lit"
FILES = sorted(
    path
    for kind in ("*.mlir", "*.lam")
    for path in TESTS.rglob(kind)
    if {"corpus", "saved"}.isdisjoint(path.relative_to(TESTS).parts)
)


def case(path):
    marks = [pytest.mark.mlir_opt] if "mlir-opt-22" in path.read_text(encoding="utf-8") else []
    return pytest.param(path, id=path.relative_to(TESTS).as_posix(), marks=marks)


@pytest.fixture(scope="session")
def warm_tools(tmp_path_factory):
    folder, environment = tmp_path_factory.mktemp("tools"), {**os.environ, "PYTHONPATH": str(TESTS.parent)}
    words = [sys.executable, "-P", TESTS / "warm_tools.py", folder]
    with subprocess.Popen(words, env=environment, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline()
        yield folder
        server.kill()


@pytest.mark.parametrize("path", [case(path) for path in FILES])
def test_file(path, tmp_path, warm_tools):
    environment = {**os.environ, "LAMINA_LIT_OUTPUT": str(tmp_path), "LAMINA_LIT_TOOLS": str(warm_tools)}
    done = subprocess.run([LIT, "--verbose", "--workers=1", path], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
