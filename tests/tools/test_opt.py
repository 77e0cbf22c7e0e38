import io
import re
import shlex
from pathlib import Path

import pytest

from lamina.passes import registry
from lamina.tools.opt import main

MANUAL = (Path(__file__).parents[2] / "docs/lamina-opt.md").read_text(encoding="utf-8")
RAMP, GRAPH = re.findall(r"```mlir\n(.*?)```", MANUAL, re.DOTALL)[:2]


@pytest.fixture
def opt(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("ramp.mlir").write_text(RAMP)

    def run(command, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return main(shlex.split(command)), *capsys.readouterr()

    return run


@pytest.mark.parametrize("command", re.findall(r"^lamina-opt (.*)", MANUAL, re.MULTILINE))
def test_the_manuals_commands_work(opt, command):
    status, out, err = opt(command)
    assert (status, err) == (0, "")
    assert out or Path("out.mlir").read_text()


def test_the_manuals_graph_is_what_is_printed(opt):
    assert " ".join(GRAPH.split()) in " ".join(opt("ramp.mlir -p image-to-hpvm")[1].split())


@pytest.mark.parametrize(
    "command",
    [
        "- -p image-to-hpvm -p hpvm-merge-nodes",
        "--image-to-hpvm ramp.mlir --hpvm-merge-nodes",
        "--image-to-hpvm -p hpvm-merge-nodes",
        "--pass-pipeline='builtin.module(image-to-hpvm, hpvm-merge-nodes)'",
    ],
)
def test_spellings_agree(opt, command):
    assert opt(command, RAMP) == opt("ramp.mlir -p image-to-hpvm,hpvm-merge-nodes")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("missing.mlir", "cannot read missing.mlir: No such file"),
        ("binary.mlir", "not UTF-8 text"),
        ("ramp.mlir --canonicalise", "did you mean `canonicalize`?"),
        ("ramp.mlir -p 'cse{'", "cannot read the list of passes"),
        ("ramp.mlir -p 'cse{depth=1}'", "`cse` has no option `depth`"),
        ("ramp.mlir -p 'lower-to-llvm{cpu=haswell}'", "its options are `target`"),
        ("ramp.mlir -p 'lower-to-llvm{target=cpu:nonsense}'", "nonsense"),
        ("ramp.mlir -p image-to-hpvm,image-to-hpvm", "found level `hpvm`"),
        ("ramp.mlir -p lower-to-affine,image-inline", "level `image` or `hpvm`, found `affine`"),
        ("ramp.mlir -p lower-to-llvm,narrow-lanes", "level `affine` or `vector`, found `llvm`"),
        ("ramp.mlir -p vectorize", "`lamina compile --emit affine`"),
        ("ramp.mlir -p lower-to-vector,lower-to-affine", "already below `affine`"),
        ("ramp.mlir -p 'lower-to-affine{target=cpu:haswell},lower-to-llvm{target=cpu:x86-64}'", "another target"),
    ],
)
def test_a_failure_is_one_diagnostic_and_leaves_the_output_alone(opt, command, message):
    Path("out.mlir").write_text("before")
    Path("binary.mlir").write_bytes(b"ML\xefR")
    status, out, err = opt(f"{command} -o out.mlir", "builtin.module {}")
    assert (status, out, err.count("error: ")) == (1, "", 1)
    assert message in err
    assert Path("out.mlir").read_text() == "before"


def test_split_parts_keep_their_line_numbers(opt):
    assert "<stdin>:3:" in opt("--split-input-file", "builtin.module {}\r\n// -----\r\nnonsense")[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("builtin.module {} // expected-error {{anything}}", "was not produced"),
        ("%a = image.neg %b : i64 // expected-error {{something else}}", "unexpected error"),
        ("%a = image.neg %b : i64 // expected-error @+1 {{not defined}}", "unexpected error"),
    ],
)
def test_expectations_must_match(opt, text, message):
    status, _, err = opt("--verify-diagnostics", text)
    assert status == 1
    assert message in err


def test_the_module_is_verified_after_every_pass(opt, monkeypatch):
    def remove_terminator(self, ctx, module):
        next(op for op in module.walk() if op.name == "image.yield").detach()

    monkeypatch.setattr(registry.find("cse"), "apply", remove_terminator)
    assert "after `cse`" in opt("ramp.mlir -p cse,dce")[2]
