import re
import shlex

import pytest


@pytest.fixture(autouse=True, scope="session")
def _compiler_settings(tmp_path_factory):
    """Keeps tests out of the user's cache, and has every compile verify its module after each pass."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAMINA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("LAMINA_VERIFY", "1")
        yield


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
