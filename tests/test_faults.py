"""Kills, interrupts, full disks and a lack of memory. Each happens to a fork of this process, at a chosen moment."""

import itertools
import multiprocessing
import os
import resource
import shlex
import signal
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

import lamina
from lamina import compiler
from lamina.runtime import cache
from lamina.staging import staged_outputs
from lamina.tools import cli, files

SOURCE = "pipeline add(a: i32[N]) -> (out: i32[N]) { out[i] = a[i] + 1 }"
A = np.arange(3000, dtype=np.int32)
X = np.ones((1, 4), np.float32)
NOBODY = 65534
FORKS = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def _files(command, monkeypatch):
    monkeypatch.setenv("LAMINA_CACHE_DIR", "cache")
    Path("p.lam").write_text(SOURCE)
    np.save("a.npy", A)
    np.save("old.npy", A[:2])


def started(action):
    def run():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.exit(action())

    (child := FORKS.Process(target=run, daemon=True)).start()
    return child


def status_of(child):
    child.join(300)
    return child.exitcode


def apart(action):
    return status_of(started(action))


def lamina_command(line):
    return cli.main(shlex.split(line))


def signal_before(owner, name, number, call=0):
    """Has this process get the signal just before that call of the function."""
    function, calls = getattr(owner, name), itertools.count()

    def wrapped(*arguments, **keywords):
        if next(calls) == call:
            os.kill(os.getpid(), number)
        return function(*arguments, **keywords)

    setattr(owner, name, wrapped)


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*") if path.parts[0] != "cache"}


def adds():
    return np.array_equal(lamina.load("p.lam")(A), A + 1)


def network(seed):
    return lamina.compile(f"network n(x: f32[N, 4]) weights random({seed}) {{ Dense(300) }}", target="reference")


def test_a_kill_during_a_cache_write_leaves_no_entry():
    def load():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        lamina.load("p.lam")

    assert apart(load) == -signal.SIGXFSZ
    (draft,) = cache.folder().iterdir()
    assert draft.stat().st_size == 500 and draft.suffix != ".lamina" and adds()


def test_two_processes_compile_the_same_program(monkeypatch):
    both = FORKS.Barrier(2)

    def load():
        replace = os.replace
        os.replace = lambda *paths: (both.wait(100), replace(*paths), setattr(os, "replace", replace))
        assert adds()

    assert [*map(status_of, [started(load), started(load)])] == [0, 0]
    monkeypatch.delattr(compiler, "build")
    assert adds() and {path.suffix for path in cache.folder().iterdir()} == {".lamina"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_save_that_is_stopped_leaves_the_old_program_or_the_new(number):
    old, new = network(1), network(2)
    for moment in range(3):
        old.save("net.mlir")
        names = {*snapshot()}
        assert apart(lambda moment=moment: signal_before(os, "replace", number, moment) or new.save("net.mlir"))
        expected = old if number == signal.SIGKILL and moment < 2 else new
        assert np.array_equal(lamina.load("net.mlir", target="reference")(X), expected(X))
        assert number == signal.SIGKILL or {*snapshot()} == names
    new.save("net.mlir")
    new.save("fresh.mlir")
    assert Path("net.safetensors").read_bytes() == Path("fresh.safetensors").read_bytes()


def test_an_interrupt_while_a_folder_is_replaced_loses_nothing():
    def replace():
        signal_before(os, "replace", signal.SIGINT)
        with pytest.raises(KeyboardInterrupt), staged_outputs() as write:
            write("folder", lambda draft: (draft / "new").mkdir(parents=True))

    Path("folder/old").mkdir(parents=True)
    assert apart(replace) == 0 and os.listdir("folder") == ["new"]


@pytest.mark.parametrize("line", ["run p.lam a.npy -o old.npy", "compile p.lam -o old.o"])
def test_a_kill_while_a_command_writes_spares_the_old_files(line):
    Path("old.o").write_text("old")
    before = snapshot()
    assert apart(lambda: signal_before(os, "chmod", signal.SIGKILL) or lamina_command(line)) == -signal.SIGKILL
    assert {path: content for path, content in snapshot().items() if not str(path).startswith(".lamina-")} == before


@pytest.mark.parametrize(
    ("number", "said"), [(signal.SIGINT, "error: interrupted\n"), (signal.SIGTERM, "")], ids=["SIGINT", "SIGTERM"]
)
@pytest.mark.parametrize("step", [(compiler, "build", 0), (files, "read", 9)], ids=["compiling", "streaming"])
def test_a_command_that_is_stopped_leaves_nothing(step, number, said, capfd):
    def run():
        signal_before(*step[:2], number, step[2])
        lamina_command("run p.lam frames -o results/")

    os.mkdir("frames")
    for k in range(12):
        np.save(f"frames/{k}.npy", A)
    before = snapshot()
    assert (apart(run), capfd.readouterr().err, snapshot()) == (-number, said, before)


def test_a_compile_that_was_interrupted_can_be_done_again_on_any_thread():
    def load():
        signal_before(compiler.building, "run_passes", signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            adds()
        (other := threading.Thread(target=lambda: os._exit(not adds()), daemon=True)).start()
        other.join(100)
        return 1

    assert apart(load) == 0


@pytest.mark.parametrize(
    "line",
    [
        "run p.lam a.npy -o old.npy",
        "run p.lam a.npy old.npy -o new/",
        "compile p.lam -o old.a",
        "compile p.lam --emit llvm -o old.mlir",
        "compile net.mlir --emit tensor -o net2.mlir",
    ],
)
def test_a_full_disk_is_one_error_and_changes_nothing(line, capfd):
    def run():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        return lamina_command(line)

    network(1).save("net.mlir")
    before = snapshot()
    assert apart(run) == 1 and snapshot() == before
    assert (error := capfd.readouterr().err).startswith("error: cannot write ") and error.count("\n") == 1
    assert all(path.suffix == ".lamina" for path in cache.folder().glob("*"))


def test_a_read_only_home_only_costs_time():
    def load():
        del os.environ["LAMINA_CACHE_DIR"]
        os.environ.pop("XDG_CACHE_HOME", None)
        os.environ["HOME"] = home
        if os.getuid() == 0:  # whom no mode stops
            os.seteuid(NOBODY)
        assert np.array_equal(lamina.compile(SOURCE)(A), A + 1)

    assert adds()  # so that all is imported, from where that user may not read
    with tempfile.TemporaryDirectory() as home:
        os.chmod(home, 0o555)
        assert apart(load) == 0 and not os.listdir(home)


def limit_memory(spare_bytes):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + spare_bytes, resource.getrlimit(resource.RLIMIT_AS)[1]))


HUNGRY = {
    "output": "pipeline p(a: i32[N]) -> (out: i32[1000000000]) { out[i] = i }",
    "stage": """pipeline p(a: i32[N]) -> (out: i32[N]) {
      counts: i32[1000000000]
      counts[j] = 0
      counts[a[i]] += 1 for i in range(N)
      out[i] = counts[a[i]]
    }""",
    "weights": "network n(a: i32[N, 30000]) weights random(0) { Dense(30000) }",
}


@pytest.mark.parametrize("what", HUNGRY)
def test_a_lack_of_memory_is_one_error(what, capfd):
    def run():
        limit_memory(1 << 30)
        with pytest.raises(lamina.Error, match="out of memory"):
            lamina.load("hungry.lam")(A)
        assert adds()
        return lamina_command("run hungry.lam a.npy -o old.npy") + 1

    Path("hungry.lam").write_text(HUNGRY[what])
    before = snapshot()
    assert apart(run) == 2 and snapshot() == before
    assert (error := capfd.readouterr().err).count("error: ") == 1 and "out of memory" in error


def test_no_room_for_a_thread_is_one_error(capfd):
    def run():
        threading.stack_size(1 << 30)
        limit_memory(1 << 29)
        return lamina_command("run p.lam a.npy -o old.npy")

    before = snapshot()
    assert apart(run) == 1 and snapshot() == before
    assert capfd.readouterr().err.startswith("error: cannot start a thread")


def test_more_threads_than_cores_give_the_same_result_and_are_not_all_started():
    def run():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        totals = [lamina.compile(source, threads=threads)(values) for threads in (1, 3, 64, 1024) for _ in range(3)]
        assert len({*totals}) == 1 and np.isclose(totals[0], values.sum(dtype=np.float64))
        assert len(os.listdir("/proc/self/task")) == 4

    source = "pipeline total(a: f32[H, W]) -> (s: f32) { s = sum(a[y, x] for y in range(H) for x in range(W)) }"
    values = np.random.default_rng(0).random((2000, 2000), np.float32)
    assert apart(run) == 0
