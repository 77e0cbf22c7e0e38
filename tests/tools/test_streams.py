"""The commands on mapped programs, and on folders."""

import json
from pathlib import Path

import numpy as np
import pytest

TEXT = """pipeline look(a: i32[N]) -> (out: i32[N]) { out[x] = a[a[x]] }
pipeline main(a: i32[N]) -> (out: i32[N], first: i32) {
  b = look(a)
  out[x] = b[x] + a[x]
  first = out[0]
}"""
ON_TWO = "--target reference --map b=reference#1"


@pytest.fixture
def frames(command):
    Path("p.lam").write_text(TEXT)
    Path("in/inner").mkdir(parents=True)
    Path("in/notes.txt").write_text("no frame")
    Path("in/.hidden.npy").write_text("no frame")
    arrays = np.random.default_rng(0).integers(0, 5, (11, 5), np.int32)
    for number, array in enumerate(arrays):
        np.save(f"in/{number:02}.npy", array)
    return arrays


def test_run_streams_a_folder_in_order(command, frames):
    printed = command(f"run p.lam in -o out {ON_TWO} --timeline t.json")
    assert printed.splitlines() == [f"in/{n:02}.npy: first = {a[a[0]] + a[0]}" for n, a in enumerate(frames)]
    assert [np.load(path).tolist() for path in sorted(Path("out").iterdir())] == [(a[a] + a).tolist() for a in frames]
    assert sum(event["ph"] == "X" for event in json.loads(Path("t.json").read_text())["traceEvents"]) == 22


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in -o out --timeline t.json", r"in/07.npy: `a` is read outside"),
        ("in -o in", "would replace an input"),
        ("in/inner -o out", "the folder in/inner has no inputs"),
        ("in -o out --map b", "--map expected NODE=DEVICE, found 'b'"),
        ("in -o out --map auto", "`auto` stands alone"),
        ("in -o out --map c=cpu", "`main` has no node `c`"),
    ],
)
def test_a_failure_leaves_every_file_as_it_was(command, frames, words, message):
    np.save("in/07.npy", np.int32([9]))
    Path("out").mkdir()
    Path("out/00.npy").write_text("old")
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    command(f"run p.lam {words} {ON_TWO}", fails=message)
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_explain_draws_the_graph_without_a_driver(command, frames):
    lines = command("explain p.lam --map b=opencl:7 --html g.html").splitlines()
    assert lines[0] == "main: 2 nodes in 2 parts, with 2 copies"
    assert [" ".join(line.replace("-", "").split()) for line in lines[6:]] == [
        *("cpu opencl:7", "a > a", "[b] a > b", "b < b", "[first] a, b > out, first")
    ]
    assert all(f">{label}</text>" in Path("g.html").read_text() for label in ("copy a", "to opencl:7", "first"))


def test_explain_times_the_parts(command, frames):
    assert command(f"explain p.lam in/00.npy {ON_TWO} --profile").count(" ms\n") == 2
