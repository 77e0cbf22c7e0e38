"""Runs the examples in the README and in the pages on the Python API and the commands, and the tutorial's."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lamina
from lamina.passes.pipelines import lowering
from lamina.target import Target
from lamina.tools.cli import main

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert found
    return found


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_examples_hold(page):
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", ["README.md", "docs/c.md", "docs/commands.md", "docs/targets.md", "docs/tutorial.md"])
def test_commands_print_what_is_shown(page, capsys):
    check_commands("".join(blocks(page, "console")), capsys)


def test_the_page_on_networks_holds(capsys):
    exec("\n".join(blocks("docs/networks.md", "python")), {})
    check_commands("".join(blocks("docs/networks.md", "console")), capsys)


@pytest.mark.opencl
def test_the_page_on_streams_holds(capsys):
    exec("\n".join(blocks("docs/streams.md", "python")), {})
    check_commands("".join(blocks("docs/streams.md", "console")), capsys)


def test_the_network_on_the_page_on_the_ir_runs():
    smooth = lamina.compile(blocks("docs/ir.md", "mlir")[0], target="reference")
    assert smooth(np.float32([[[1], [0], [-2]]])).ravel().tolist() == [2, 0, 0]


def check_commands(console, capsys):
    for example in re.split(r"^\$ lamina ", console, flags=re.MULTILINE)[1:]:
        command, _, shown = example.partition("\n")
        assert main(shlex.split(command)) == shown.startswith("error:"), capsys.readouterr().err
        printed = "".join(capsys.readouterr())
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


@pytest.mark.parametrize("step", ["inline", "root", "compute_at", "sliding", "tiled"])
def test_the_tutorial_shows_its_schedules_and_their_counts(step, capsys):
    page, path = (ROOT / "docs/tutorial.md").read_text(), f"examples/tutorial/{step}.lam"
    assert re.search(r"schedule blur .*?}\n", Path(path).read_text(), re.DOTALL)[0] in blocks("docs/tutorial.md", "lam")
    rows = re.findall(rf"^\| {step} \| (\S+) \| ([^|]+) \|", page, re.MULTILINE)
    for (name, producer), (per_point, storage) in zip([("blur", "bx"), ("waves", "wave")], rows, strict=True):
        assert Path(f"examples/{name}.lam").read_text().partition("\n")[2] in blocks("docs/tutorial.md", "lam")
        assert main(["explain", path, "--entry", name, "--set", "H=1280", "--set", "W=1920"]) == 0
        assert re.search(
            rf"^{producer} .*\b{per_point}$.*Peak storage is {storage},", capsys.readouterr().out, re.M | re.S
        )


def test_readme_shows_the_demo_and_its_result():
    assert Path("examples/quickstart/sketch.lam").read_text() in (ROOT / "README.md").read_text()
    assert main(["run", "examples/quickstart/sketch.lam", "examples/quickstart/coffee.jpg", "-o", "sketch.png"]) == 0
    made, shown = (np.asarray(Image.open(path), int) for path in ("sketch.png", ROOT / "docs/sketch.png"))
    assert np.abs(made - shown).mean() < 1  # JPEG decoders may differ in the last bit


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")):
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            found = page.parent / path if path else page
            assert found.exists() and (not anchor or anchor in anchors(found)), (page, path, anchor)


def test_architecture_lists_the_passes_in_order():
    table = (ROOT / "docs/architecture.md").read_text().partition("## Passes")[2].partition("##")[0]
    steps = lowering("tensor", "llvm", Target("x86_64-linux-gnu", "generic", ()))
    assert re.findall(r"^\| `([\w-]+)` \|", table, re.MULTILINE) == [step.name for step in steps]
