"""`--verify-diagnostics` and `--split-input-file`."""

import re
from pathlib import Path

import pytest

PLUGIN = """\
from xdsl.passes import ModulePass
from lamina import plugin
class Say(ModulePass):
    name = "say"
    def apply(self, ctx, module):
        for op in module.ops:
            getattr(plugin, op.op_name.data.removeprefix("say."))(op, "found 12 (twelve)")
def register(plugin):
    plugin.add_pass(Say)
"""
REMARK, WARNING, NOTE = (f'"say.{severity}"() : () -> ()' for severity in ("remark", "warning", "note"))


@pytest.fixture
def say(opt):
    Path("say.py").write_text(PLUGIN)
    return lambda flags, *lines: opt(f"--load say.py --say --allow-unregistered-dialect {flags}", "\n".join(lines))


def test_remarks_are_printed_at_their_lines(say):
    status, out, err = say("", "", f"\t{REMARK}")
    assert (status, err) == (0, f"<stdin>:2:2: remark: found 12 (twelve)\n    {REMARK}\n    ^\n")
    assert REMARK in out


@pytest.mark.parametrize(
    "lines",
    [
        [f"{REMARK} // expected-remark {{{{12 (tw}}}}"],
        ["// expected-warning @below {{found}}", "// expected-warning@below{{12}}\r", WARNING],
        [WARNING, "// expected-warning @above {{found}}", "// expected-note @+2 {{found}}", "", NOTE],
        [REMARK, "", "// expected-remark-re @-2 {{found {{[0-9]{2}}} ({{t.*e}})}}"],
    ],
)
def test_comments_that_are_met(say, lines):
    assert say("--verify-diagnostics", *lines)[::2] == (0, "")


@pytest.mark.parametrize(
    ("lines", "errors"),
    [
        ([REMARK], ["1: unexpected remark"]),
        (["// expected-error {{found}}"], ['1: expected error "found" was not produced']),
        ([f"{REMARK} // expected-warning {{{{found}}}}"], ["1: unexpected remark", "1: expected warning"]),
        ([f"{REMARK} // expected-remark {{{{f.und}}}}"], ["1: unexpected remark", "1: expected remark"]),
        (["// expected-remark @below {{found}}", "//", REMARK], ["3: unexpected remark", "1: expected remark"]),
        ([f"{REMARK} // expected-remark @unknown {{{{found}}}}"], ["1: unexpected remark", "1: expected remark"]),
        ([REMARK, "// expected-remark-re @above {{a {{(}}}}"], ["2: invalid regular expression"]),
        (["nonsense // expected-error @+1 {{}}"], ["1: unexpected error", "1: expected error"]),
    ],
)
def test_comments_that_are_not(say, lines, errors):
    status, _, err = say("--verify-diagnostics", *lines)
    found = [": ".join(each) for each in re.findall(r"^<stdin>:(\d+):\d+: error: (.*)", err, re.MULTILINE)]
    assert status == 1 and len(found) == len(errors) and all(map(str.startswith, found, errors)), err


def test_only_expected_lets_other_diagnostics_by(say):
    assert say("--verify-diagnostics=only-expected", REMARK)[::2] == (0, "")
    assert say("--verify-diagnostics=only-expected", "// expected-remark {{found}}")[0] == 1


@pytest.mark.parametrize(("flag", "marker"), [("", "// -----"), ("", "  // -----\t"), ("='// cut'", "// cut")])
def test_every_part_is_tried_and_keeps_its_line_numbers(opt, flag, marker):
    text = "\ufeff" + f"\r\n{marker}\r\n".join(["nonsense", "module @good {}\r\n// ---------", "more nonsense"])
    status, out, err = opt(f"--split-input-file{flag}", text)
    assert (status, out) == (1, "// -----\nmodule @good {\n}\n// -----\n")
    assert re.findall(r"<stdin>:(\d+):", err) == ["1", "6"]
    assert opt(f"--split-input-file{flag} -o out.mlir", text)[0] == 1 and not Path("out.mlir").exists()
