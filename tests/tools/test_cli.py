import os
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest

SOURCE = """
pipeline total(a: i32[N]) -> (out: i64) { out = sum(a[i] for i in range(N)) }
pipeline mix(flip: bool, a: T[N], b: T[N]) -> (sums: T[N], peak: f32, second: T[N]) {
  sums[i] = T(a[i] + b[i])
  peak = max(a[i] for i in range(N)) / 10
  second[i] = a[i] if flip else b[i]
}
pipeline step(a: i32[N]) -> (out: i32[N]) { out[i] = wrap_i32(3 * a[i] + 1) }
pipeline forever(a: i32[N]) -> (out: i32[N]) {
  b = step(a)
  repeat 1 << 60 { b = step(b) }
  out[i] = b[i]
}
pipeline add(a: i32[N], k: i32 = 1) -> (out: i32[N]) { out[i] = a[i] + k }
"""
LAMINA = [sys.executable, "-m", "lamina"]


@pytest.fixture(autouse=True)
def _files(command):
    Path("p.lam").write_text(SOURCE)
    Path("bad.lam").write_text("pipeline p(a: i32[N]) -> (out: i32[N]) {\n  out[i] = b[i]\n}")
    Path("cube.lam").write_text("pipeline p(a: u8[N, N, N]) -> (out: i64) { out = N }")
    Path("other").mkdir()
    for name, values in {"a": [1, 2], "b": [10, 20], "other/a": [5], "old": [7]}.items():
        np.save(name, np.array(values, np.int32))
    np.save("real", np.zeros(2))


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_run_takes_options_anywhere(command):
    assert command("run --threads 2 p.lam -o out.npy --set k=-3 a.npy --strict-fp --size N=2") == ""
    assert np.load("out.npy").tolist() == [-2, -1]


def test_run_writes_arrays_and_prints_scalars(command):
    assert command("run p.lam --entry mix a.npy b.npy -o s.npy -o t.npy --set flip=False") == "peak = 0.2\n"
    assert (np.load("s.npy").tolist(), np.load("t.npy").tolist()) == ([11, 22], [10, 20])


def test_run_replaces_a_file_through_its_link_and_keeps_its_mode(command):
    Path("a.npy").chmod(0o640)
    Path("link.npy").symlink_to("a.npy")
    command("run p.lam a.npy -o link.npy")
    assert Path("link.npy").is_symlink() and np.load("a.npy").tolist() == [2, 3]
    assert Path("a.npy").stat().st_mode & 0o777 == 0o640


def test_run_takes_many_inputs(command):
    command("run p.lam a.npy b.npy -o new/folder")
    assert {p.name: np.load(p).tolist() for p in Path("new/folder").iterdir()} == {"a.npy": [2, 3], "b.npy": [11, 21]}
    command("run p.lam b.npy -o other --format zarr")
    assert command("run p.lam --entry total a.npy other/b.zarr") == "a.npy: out = 3\nother/b.zarr: out = 32\n"


def test_a_terminal_shows_progress():
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([*LAMINA, "run", "p.lam", "a.npy", "b.npy", "-o", "new"], stderr=terminal, check=True)
    assert b"0/2" in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("runn", "invalid choice"),
        ("run p.lam a.npy -o old.npy --sett k=1", "unrecognized.*lamina run --help"),
        ("run none.lam a.npy -o old.npy", "cannot read none.lam"),
        ("run bad.lam a.npy -o old.npy", r"bad.lam:2:12\n2 \|   out\[i\] = b\[i\]"),
        ("run p.lam -o old.npy", r"takes 1 input file \(a\), but got 0"),
        ("run p.lam none.npy -o old.npy", "cannot read none.npy: No such file"),
        ("run p.lam other -o old.npy", "but got a folder.*give -o a folder"),
        ("run p.lam real.npy -o old.npy", r"must be i32\[N\], found f64"),
        ("run p.lam a.npy", "give one -o for each of: out"),
        ("run p.lam a.npy -o old.npy --entry total", "leave -o out"),
        ("run p.lam a.npy -o old.npy --set k", "expected NAME=VALUE"),
        ("run p.lam a.npy -o old.npy --set k=1,5", "must be an integer"),
        ("run p.lam a.npy -o old.npy --set j=1", "no parameter `j`"),
        ("run p.lam a.npy -o old.npy --set a=1", "`a` is an array"),
        ("run p.lam a.npy -o old.npy --threads 0", "`threads` must be"),
        ("run p.lam a.npy -o old.npy --format png", "needs an output folder"),
        ("run p.lam a.npy -o none/out.npy", "there is no folder none"),
        ("run p.lam a.npy b.npy -o old.npy", "give -o a folder"),
        ("run p.lam a.npy b.npy -o old.npy/", "cannot write old.npy/a.npy"),
        ("run p.lam a.npy other/a.npy -o new/", "would both be written to new/a.npy"),
        ("run p.lam a.npy b.npy -o other/..", "would replace an input"),
        ("run p.lam a.npy real.npy -o other", "real.npy: `a` must be"),
        ("run p.lam a.npy none.npy -o new/", "cannot read none.npy"),
        ("run p.lam --entry mix --set flip=true a.npy b.npy -o old.npy -o ./old.npy", "would both be written"),
        ("run p.lam --entry mix --set flip=true a.npy b.npy -o old.npy -o t.png", "cannot write i32"),
        ("compile p.lam", "nothing to write.*--emit"),
        ("compile bad.lam --emit image -o old.npy", "bad.lam:2"),
        ("compile p.lam --emit image -o other", "not a regular file"),
        ("compile p.lam --emit image --entry mix", "`--type T=u8`"),
        ("compile p.lam --emit image --type T=u8", "`add` has no type variable `T`"),
        ("compile p.lam --emit image -o ./p.lam", "would replace the program"),
        ("compile p.lam --emit image --entry mix --type T=u64", "must be one of"),
        ("compile p.lam --emit asm --target reference", "reference"),
        ("bench p.lam --entry mix", "give it input files"),
        ("bench p.lam --set N=-1", "cannot be negative"),
        ("bench cube.lam --set N=2000000000", "out of memory"),
    ],
)
def test_a_failure_is_one_diagnostic_and_changes_no_file(command, line, message):
    before = snapshot()
    command(line, fails=message)
    assert snapshot() == before


def test_compile_goes_on_from_any_level_but_never_back(command):
    command("compile p.lam --emit affine -o p.mlir")
    assert 'lamina.level = "affine"' in Path("p.mlir").read_text()
    assert 'lamina.level = "llvm"' in command("compile p.mlir --emit llvm")
    assert "define " in command("compile p.mlir --emit llvm-ir")
    assert "lamina_entry:" in command("compile p.lam --emit asm --entry mix --type T=u8")
    command("compile p.mlir --emit image", fails="at the `affine` level already")


def test_bench_times_files_or_random_data(command):
    assert command("bench p.lam a.npy --seconds 0").startswith("add(a: i32[2]) on cpu\n")
    printed = command("bench p.lam --entry total --set N=77 --seconds 0")
    assert printed.startswith("total(a: i32[77]) on cpu\n") and "of 3 calls" in printed


@pytest.mark.parametrize("line", ["--help", "run --help", "compile --help", "bench --help", "devices --help"])
def test_help_lists_options(command, capfd, line):
    with pytest.raises(SystemExit, match="0"):
        command(line)
    assert capfd.readouterr().out.startswith(f"usage: lamina {line.removesuffix('--help')}[-h]")


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*LAMINA, "devices"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


def test_ctrl_c_stops_running_code():
    script = """
import os, signal, sys, threading
from lamina.runtime import native
from lamina.tools.cli import main

def link_and_interrupt(*objects, link=native.NativeCode):
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    return link(*objects)

signal.signal(signal.SIGINT, signal.default_int_handler)
native.NativeCode = link_and_interrupt
main("run p.lam --entry forever a.npy -o old.npy".split())
"""
    before = snapshot()
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"error: interrupted\n")
    assert snapshot() == before
