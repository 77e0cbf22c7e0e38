import doctest
import inspect
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from xdsl.passes import ModulePass

import lamina.passes
from lamina.passes import registry

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "lamina-opt.md").read_text(encoding="utf-8")
RAMP, GRAPH = re.findall(r"```mlir\n(.*?)```", (DOCS / "ir.md").read_text(encoding="utf-8"), re.DOTALL)[1:3]


@pytest.fixture(autouse=True)
def _inputs(no_plugins):
    Path("ramp.mlir").write_text(RAMP)
    for name, text in re.findall(r"`(\w+.mlir)`:\n\n```mlir\n(.*?)```", MANUAL, re.DOTALL):
        Path(name).write_text(text)


@pytest.mark.parametrize("line", re.findall(r"^lamina-opt (.*)", MANUAL, re.MULTILINE))
def test_the_manuals_commands_work(opt, line):
    status, out, err = opt(line)
    assert (status, re.sub(r".*: remark: .*\n.*\n.*\n", "", err)) == (0, "")
    assert out or Path("out.mlir").read_text()


@pytest.mark.parametrize(("line", "shown"), re.findall(r"(?ms)^\$ lamina-opt (.*?)\n(.*?)(?=^\$|^```)", MANUAL))
def test_the_manuals_diagnostics_are_what_is_printed(opt, line, shown):
    status, out, err = opt(line)
    assert status == bool(shown)
    assert doctest.OutputChecker().check_output(shown, out + err, doctest.ELLIPSIS), out + err


def test_the_manuals_flags_exist(opt):
    named = {*re.findall(r"`(--[\w-]+)", MANUAL)} - {"--emit"}
    assert named - {*re.findall(r"^  (--[\w-]+)", opt("--help")[1], re.MULTILINE)} == set()


def test_the_manuals_graph_is_what_is_printed(opt):
    assert " ".join(GRAPH.split()) in " ".join(opt("ramp.mlir -p image-to-hpvm")[1].split())


@pytest.mark.parametrize(
    "command",
    [
        "- -p image-to-hpvm -p hpvm-merge-nodes",
        "--image-to-hpvm ramp.mlir --hpvm-merge-nodes",
        "--image-to-hpvm -p hpvm-merge-nodes",
        "-image-to-hpvm -hpvm-merge-nodes= -o=- -verify-each=0 -- ramp.mlir",
        "--pass-pipeline ' any( image-to-hpvm{} , hpvm-merge-nodes ) ' --mlir-disable-threading",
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
        ("ramp.mlir --mlir-print-generic", "did you mean `mlir-print-op-generic`?"),
        ("ramp.mlir --mlir-print-ir-after=ces", "there is no pass `ces`"),
        ("ramp.mlir --mlir-timing=maybe", "expected `true` or `false` for `mlir-timing`"),
        ("ramp.mlir --cse a=1", "takes its options in one word"),
        ("ramp.mlir --run-reproducer", "records no pipeline"),
        ("ramp.mlir --mlir-pass-pipeline-crash-reproducer ./ramp.mlir", "would replace the input"),
        ("ramp.mlir -p 'cse{'", "this `{` is never closed"),
        ("ramp.mlir -p 'func.func(cse'", "expected `,` or `)`"),
        ("ramp.mlir -p 'cse,'", "expected the name of a pass"),
        ("ramp.mlir -p 'cse dce'", "expected `,` between passes"),
        (f"ramp.mlir -p '{'any(' * 100}'", "at most 64 deep"),
        ("missing.mlir -p 'func.func(ces)'", "there is no pass `ces`"),
        ("ramp.mlir -p 'func.func(image.stage(cse))'", "isolated from above"),
        ("ramp.mlir -p 'func.func(lower-to-llvm)'", "cannot be nested"),
        ("ramp.mlir -p 'cse{depth=1}'", "`cse` has no option `depth`"),
        ("ramp.mlir -p 'lower-to-llvm{cpu=haswell}'", "its options are `target`"),
        ("ramp.mlir -p 'lower-to-llvm{target=cpu:nonsense}'", "nonsense"),
        ("ramp.mlir -p image-to-hpvm,image-to-hpvm", "found level `hpvm`"),
        ("ramp.mlir -p lower-to-affine,image-inline", "level `image` or `hpvm`, found `affine`"),
        ("ramp.mlir -p lower-to-llvm,narrow-lanes", "level `affine` or `vector`, found `llvm`"),
        ("ramp.mlir -p vectorize", "`lamina compile --emit affine`"),
        ("ramp.mlir -p lower-to-vector,lower-to-affine", "already below `affine`"),
        ("ramp.mlir -p 'lower-to-affine{target=cpu:haswell},lower-to-llvm{target=cpu:x86-64}'", "not for `cpu:x86-64`"),
    ],
)
def test_a_failure_is_one_diagnostic_and_leaves_the_output_alone(opt, command, message):
    Path("out.mlir").write_text("before")
    Path("binary.mlir").write_bytes(b"ML\xefR")
    status, out, err = opt(f"{command} -o out.mlir", "builtin.module {}")
    assert (status, out, err.count("error: ")) == (1, "", 1)
    assert message in err
    assert Path("out.mlir").read_text() == "before"


def test_a_device_can_be_the_output(opt):
    assert opt("ramp.mlir -o /dev/null") == (0, "", "")


def test_every_pass_is_found_and_listed(opt):
    modules = [import_module(each.name) for each in pkgutil.walk_packages(lamina.passes.__path__, "lamina.passes.")]
    kinds = [
        kind
        for module in modules
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, ModulePass) and kind.__module__ == module.__name__ and "name" in vars(kind)
    ]
    assert [registry.find(kind.name) for kind in kinds] == kinds
    listing = opt("--list-passes")[1]
    assert [kind.name for kind in kinds if not re.search(rf"^  --{kind.name}\s+[^\s-]", listing, re.MULTILINE)] == []
    assert re.search(
        r"--set-target .*\n +triple=<string> .*\(required\)\n.* scalar=<bool> .*default: false", listing, re.S
    )


def test_it_says_what_it_has(opt):
    assert re.fullmatch(r"Available Dialects: affine,arith,.*,image,.*,vector\n", opt("--show-dialects")[1])
    assert re.fullmatch(r"lamina-opt \d+\.\d+\S*\n", opt("--version")[1])


def test_it_imports_only_the_passes_that_it_runs():
    script = "import sys; from lamina.tools.opt import main; main(['twice.mlir', '--cse']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], env={"PYTHONPATH": str(DOCS.parent)}, text=True)
    assert "lamina.passes.cleanup" in printed
    assert not re.search(r"islpy|llvmlite|lark|importlib.metadata|lamina.passes.image", printed)
