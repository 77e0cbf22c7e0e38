import os
import sys
import sysconfig
from pathlib import Path

from tests.plugin import offline_pip, tutorial

ROOT = Path(__file__).parents[2]


def test_the_tutorial_works(tmp_path, monkeypatch):
    tools, site, folder = tmp_path / "bin", tmp_path / "site", tmp_path / "work"
    for each in (tools, folder):
        each.mkdir()
    (tools / "pip").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{offline_pip.__file__}" "{site}" "$@"\n')
    # lit gives its tests no PYTHONPATH, and this one stands for the environment.
    scripts, python_path = sysconfig.get_path("scripts"), os.pathsep.join([str(ROOT), str(site)])
    (tools / "lamina-opt").write_text(f'#!/bin/sh\nPYTHONPATH="{python_path}" exec "{scripts}/lamina-opt" "$@"\n')
    for tool in tools.iterdir():
        tool.chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tools), scripts, os.environ["PATH"]]))
    monkeypatch.setenv("PYTHONPATH", python_path)
    tutorial.follow(folder)


def test_the_tutorial_shows_the_example_plugin():
    shown = {name.removeprefix("curves/"): text for name, text in tutorial.FILES.items() if name.startswith("curves/")}
    assert len(shown) == 4
    assert shown == {name: (ROOT / "examples/plugin" / name).read_text() for name in shown}
