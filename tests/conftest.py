import gc
import io
import os
import re
import shlex
import signal
import sys
import sysconfig
from pathlib import Path

import pytest

_USERS_OF_THE_COMPILER = (
    *("benchmarks", "c", "chunks", "library", "quantizing", "registration", "runtime", "tools"),
    *("test_api.py", "test_faults.py", "test_jobs.py", "test_manual.py"),
    "passes/affine/test_approximations.py",  # long programs, whose passes are verified on the examples
)


def pytest_collection_finish():
    """The peers' modules have millions of objects, which every full collection would visit."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True, scope="session")
def _compiler_settings(tmp_path_factory):
    """Gives the workers one new cache, and has every compile verify its module after each pass."""
    own = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAMINA_CACHE_DIR", str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"))
        patch.setenv("LAMINA_VERIFY", "1")
        yield


@pytest.fixture(autouse=True, scope="session")
def _as_from_a_terminal():
    """With the commands on the path, and with Ctrl-C, which a job in the background starts out ignoring."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def _verified_only_where_passes_are_tested(request, monkeypatch):
    """Verifying takes a third of a compile."""
    if any(request.path.is_relative_to(Path(__file__).parent / each) for each in _USERS_OF_THE_COMPILER):
        monkeypatch.setenv("LAMINA_VERIFY", "0")


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a `lamina` command line in an empty folder. It gives what was printed, or checks the one diagnostic."""
    from lamina.tools.cli import main

    monkeypatch.chdir(tmp_path)

    def run(line, fails=None):
        status = main(shlex.split(line))
        out, err = capfd.readouterr()
        if fails:
            assert status == 1 and not out
            assert err.startswith("error: ") and err.count("error: ") == 1 and re.search(fails, err, re.DOTALL), err
        else:
            assert (status, err) == (0, "")
        return out

    return run


@pytest.fixture
def no_plugins(tmp_path, monkeypatch):
    """Works in an empty folder, and forgets afterwards the plugins that the test loaded from there."""
    from lamina.extensions import added, present

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(added, "loaded", {})
    monkeypatch.setattr(present, "files", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("LAMINA_TRACEBACK", raising=False)
    present.packages.cache_clear()
    yield
    present.packages.cache_clear()
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def opt(no_plugins, tmp_path, monkeypatch, capfd):
    """Runs a `lamina-opt` command line in an empty folder, and gives its status, output and errors."""
    from lamina.tools.opt import main

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def run(line, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return main(shlex.split(line)), *capfd.readouterr()

    return run
