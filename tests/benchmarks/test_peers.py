"""Each example agrees with the same algorithm in Halide, as closely as the benchmark demands."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent


@pytest.mark.peers
@pytest.mark.parametrize("source", sorted((ROOT / "examples").glob("*.lam")), ids=lambda source: source.stem)
def test_example_agrees_with_halide(source, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    harness = importlib.import_module("harness")
    (case,) = (case for case in importlib.import_module("run").CASES if case.name == source.stem)
    size = harness.SIZES["small"]
    arguments, ours, theirs = case.arguments(*size), case.output(*size), case.output(*size)
    harness.compile_lamina(source, arguments, ours)()
    harness.compile_halide(case, "hand", arguments, theirs)()
    assert case.agree(ours, theirs)
