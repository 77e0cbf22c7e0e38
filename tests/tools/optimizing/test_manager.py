"""Nested pipelines, dumps, timing and reproducers."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from lamina.passes import registry

PLUGIN = """\
from dataclasses import dataclass
from xdsl.dialects.builtin import UnitAttr
from xdsl.passes import ModulePass
from lamina.plugin import InvalidOp
@dataclass(frozen=True)
class Act(ModulePass):
    name = "act"
    how: str = "mark"
    def apply(self, ctx, module):
        ops = [op for op in module.walk() if op.name == "arith.constant"]
        if self.how == "refuse":
            raise InvalidOp(ops[0], "will not do")
        for op in ops:
            if self.how == "erase":
                op.detach()
            op.attributes[{"mark": "marked", "erase": "gone"}[self.how]] = UnitAttr()
def register(plugin):
    plugin.add_pass(Act)
"""
NESTED = """\
%top = arith.constant 0 : i32
func.func @f() -> i32 {
  %unused = arith.constant 9 : i32
  %f = arith.constant 1 : i32
  return %f : i32
}
module @inner {
  func.func @g() -> i32 {
    %g = arith.constant 2 : i32
    return %g : i32
  }
}
memref.global "private" @table : memref<4xi32> = dense<0>
func.func @h() -> memref<4xi32> {
  %h = arith.constant 3 : i32
  %t = memref.get_global @table : memref<4xi32>
  return %t : memref<4xi32>
}
"""


@pytest.fixture(autouse=True)
def _inputs(no_plugins):
    Path("act.py").write_text(PLUGIN)
    Path("in.mlir").write_text(NESTED)


def headers(err):
    return re.findall(r"^// -----// IR Dump (.*) //----- //\n(?:func.func (@\w+)|module)", err, re.MULTILINE)


@pytest.mark.parametrize(
    ("pipeline", "marked"),
    [
        ("builtin.module(act)", "top unused f g h"),
        ("builtin.module(func.func(act))", "unused f h"),
        ("func.func(act)", "unused f h"),
        ("builtin.module(builtin.module(func.func(act)))", "g"),
        ("builtin.module(builtin.module(act))", "g"),
        ("builtin.module(any(act))", "unused f g h"),
        ("builtin.module(gpu.module(act),func.func())", ""),
    ],
)
def test_a_nested_pass_sees_only_its_ops(opt, pipeline, marked):
    status, out, err = opt(f"in.mlir --load act.py -p '{pipeline}'")
    assert (status, err) == (0, "")
    assert re.findall(r"%(\w+) = arith.constant {marked}", out) == marked.split()
    assert out.replace("{marked} ", "") == opt("in.mlir")[1]


@pytest.mark.mlir_opt
@pytest.mark.parametrize(
    "flags",
    [
        "--mlir-print-ir-before-all --mlir-print-ir-after-all",
        "--mlir-print-ir-after=canonicalize --mlir-print-ir-before=cse",
        "--mlir-print-ir-after-all --mlir-print-ir-after-change",
    ],
)
def test_dumps_come_as_upstreams_do(opt, flags):
    line = f"in.mlir -p 'builtin.module(func.func(cse,canonicalize),cse)' --mlir-disable-threading {flags}"
    upstream = subprocess.run(["mlir-opt-22", *shlex.split(line)], capture_output=True, text=True, check=True)
    assert headers(opt(line)[2]) == headers(upstream.stderr) != []


def test_dumps_show_the_ir_of_the_moment(opt):
    _, _, err = opt("in.mlir -p 'func.func(dce)' --mlir-print-ir-before-all --mlir-print-ir-after=dce")
    assert headers(err) == [(f"{when} Dce (dce)", name) for name in ("@f", "@h") for when in ("Before", "After")]
    assert err.count("%unused") == 1
    _, _, err = opt("in.mlir -p 'func.func(dce)' --mlir-print-ir-after-all --mlir-print-ir-module-scope")
    assert headers(err) == [("After Dce (dce)", "")]


def test_timing_names_each_pass_and_adds_up(opt):
    _, out, err = opt("in.mlir -p 'func.func(cse),dce' --mlir-timing --verify-each=false")
    seconds, names = zip(*re.findall(r"^ +([\d.]+) \( *[\d.]+%\)  (.*)", err, re.MULTILINE), strict=True)
    assert names == ("Parser", "'func.func' Pipeline", "  CSE (cse)", "Dce (dce)", "Output", "Rest", "Total")
    assert sum(map(float, seconds[:-1])) - float(seconds[2]) == pytest.approx(float(seconds[-1]), abs=1e-3)
    assert out == opt("in.mlir -p 'func.func(cse),dce'")[1]


@pytest.mark.parametrize("local", ["", "--mlir-pass-pipeline-local-reproducer"])
@pytest.mark.parametrize(
    ("how", "message"),
    [
        ('\\"a \\\\b\\"', r"error: the plugin `act.py` failed in its pass `act`: KeyError: 'a \\\\b'\n.*act.py:16:"),
        ("erase", r"\.mlir:\d+:\d+: error: after `act` of the plugin `act.py`, "),
        ("refuse", r"\.mlir:\d+:\d+: error: .*will not do"),
    ],
)
def test_a_failing_pass_is_one_error_and_a_reproducer_that_replays_it(opt, how, message, local):
    status, out, err = opt(f'in.mlir --load act.py -p "func.func(dce,act{{how={how}}}),cse" {local}')
    assert (status, out, err.count("error: ")) == (1, "", 1)
    assert re.search(message, err), err
    replay = re.search(r"note: wrote a reproducer; to replay it: lamina-opt (.*)", err)[1]
    recorded = Path(replay.split()[-1]).read_text()
    assert ("%unused" in recorded) == ("dce" in recorded) == (not local)
    assert re.search(message, opt(replay)[2])
    assert len(list(Path().glob("lamina-reproducer-*.mlir"))) == 2


def test_a_fault_in_laminas_own_pass_is_reported_so_too(opt, monkeypatch):
    monkeypatch.setattr(registry.find("cse"), "apply", lambda *_: 1 / 0)
    status, _, err = opt("in.mlir --cse --mlir-pass-pipeline-crash-reproducer=r.mlir --mlir-print-ir-after-failure")
    assert status == 1 and "error: the pass `cse` failed: ZeroDivisionError" in err and "Traceback" not in err
    assert "IR Dump After CSE Failed (cse)" in err
    assert 'pipeline: "builtin.module(cse)"' in Path("r.mlir").read_text()
    assert "there is no reproducer" in opt("in.mlir --cse --mlir-pass-pipeline-crash-reproducer=.")[2]


def test_an_expected_failure_writes_no_reproducer(opt):
    text = "%a = arith.constant 0 : i32 // expected-error {{will not do}}"
    assert opt("--load act.py --act=how=refuse --verify-diagnostics", text) == (0, "", "")
    assert not list(Path().glob("lamina-reproducer-*"))


@pytest.mark.mlir_opt
def test_reproducers_are_exchanged_with_upstream(opt, monkeypatch):
    pipeline = "builtin.module(func.func(cse))"
    subprocess.run(["mlir-opt-22", "in.mlir", "-p", pipeline, "--mlir-generate-reproducer=theirs.mlir"], check=True)
    assert opt("theirs.mlir --run-reproducer --dump-pass-pipeline")[::2] == (0, f"{pipeline}\n")
    monkeypatch.setattr(registry.find("cse"), "apply", lambda *_: 1 / 0)
    opt(f"in.mlir -p '{pipeline}' --mlir-pass-pipeline-crash-reproducer=ours.mlir")
    replayed = subprocess.check_output(["mlir-opt-22", "ours.mlir", "--run-reproducer"], text=True)
    assert "constant 1" in replayed and "constant 9" not in replayed
