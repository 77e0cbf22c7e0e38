"""Runs the examples in docs/keras.md."""

import re
import shutil
import zipfile
from pathlib import Path

import lamina
from lamina.frontends.keras.activations import ACTIVATIONS
from lamina.frontends.keras.operations import OPERATIONS
from lamina.frontends.keras.table import LAYERS

MANUAL = (Path(__file__).parents[3] / "docs" / "keras.md").read_text(encoding="utf-8")


def test_examples_hold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).parent / "saved" / "keras3" / "sequential.keras", "digits.keras")
    Path("digits.weights.h5").write_bytes(zipfile.ZipFile("digits.keras").read("model.weights.h5"))
    for name, text in re.findall(r"```lam\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL):
        Path(name).write_text(text)
    load = lamina.load
    monkeypatch.setattr(lamina, "load", lambda path, **options: load(path, target="reference", **options))
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)), names := {})
    assert "sharp" in names


def test_everything_that_is_supported_is_listed():
    listed = {
        word for span in re.findall("`([^`]+)`", MANUAL.partition("## What is supported")[2]) for word in span.split()
    }
    layers = {re.sub(r"\dD", "2D", name) for name in LAYERS if not name.startswith("Random")}
    assert (layers | {*ACTIVATIONS, *OPERATIONS}) - listed == {"re_lu", "get_item"}
