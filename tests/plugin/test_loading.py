"""How plugins are found, what a broken one reports, and what the cache makes of them."""

import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import lamina
from lamina.extensions import added, present
from tests.plugin.offline_pip import declare

pytestmark = pytest.mark.usefixtures("no_plugins")

IMPORTS = """\
from dataclasses import dataclass
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.passes import ModulePass
class Idle(ModulePass):
    name = "idle"
    def apply(self, ctx, op): pass
"""
PROGRAM = "pipeline p(a: i64) -> (b: i64) { b = a + 100 }"
SETTER = """\
from xdsl.dialects.builtin import IntegerAttr
from xdsl.passes import ModulePass
class Setter(ModulePass):
    name = "setter"
    def apply(self, ctx, module):
        from amounts import AMOUNT
        for op in module.walk():
            if op.name == "arith.constant":
                op.properties["value"] = IntegerAttr(AMOUNT + {}, 64)
def register(plugin):
    plugin.add_pass(Setter, at="image")
"""


def write_plugin(body):
    """Gives the number of the line that is marked as the one at fault."""
    Path("bad.py").write_text(text := IMPORTS + dedent(body))
    return text[: text.index("# here")].count("\n") + 1


def registering(call, before=""):
    return f"{dedent(before)}\ndef register(plugin):\n    plugin.{call}  # here\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import no_such_module  # here", "ModuleNotFoundError: No module named 'no_such_module'"),
        ("def register(plugin:  # here", "SyntaxError"),
        ("raise SystemExit(3)  # here", "SystemExit: 3"),
        ("import lamina\nraise lamina.Error('no licence')  # here", "no licence"),
        (registering("add_pas(Idle)"), "AttributeError"),
        (registering("add_pass(Idle, place='x')"), "TypeError"),
        (registering("add_pass(print)"), "expected a subclass of `xdsl.passes.ModulePass`"),
        (registering("add_pass(type('P', (Idle,), {'name': 'cse'}))"), "Lamina has a pass `cse` already"),
        (registering("add_pass(type('P', (Idle,), {'name': 'lower-to-llvm'}))"), "Lamina has a pass"),
        (registering("add_pass(type('P', (Idle,), {'name': 'a b'}))"), "needs a `name`"),
        (registering("add_pass(type('P', (ModulePass,), {'name': 'pp'}))"), "needs the method `apply"),
        (registering("add_pass(P)", "class P(Idle):\n  size: int = 1"), "needs the decorator `@dataclass"),
        (registering("add_pass(P)", "@dataclass(frozen=True)\nclass P(Idle):\n  size: dict"), "an option is a bool"),
        (registering("add_pass(P, at='input')", "@dataclass(frozen=True)\nclass P(Idle):\n  n: int"), "an instance"),
        (registering("add_pass(Idle, at='afine')"), "did you mean `affine`"),
        (registering("add_pass(Idle, after='cse')"), "a pass of the standard pipeline"),
        (registering("add_pass(Idle, at='affine', before='vectorize')"), "one place at a time"),
        (registering("add_pass(Idle, at='affine', target='gpu')"), "no target `gpu`"),
        (registering("add_dialect(Idle)"), "expected an `xdsl.ir.Dialect`, found the class `Idle`"),
        (registering("add_dialect(Dialect('arith'))"), "Lamina has a dialect `arith` already"),
        (registering("add_dialect(Dialect('d', [Idle]))"), "subclasses of `Operation`"),
        (registering("add_dialect(Dialect('d', [O]))", "class O(IRDLOperation):\n  name = 'e.o'"), "in its dialect"),
        (registering("add_dialect(Dialect('d', [O]))", "class O(IRDLOperation):\n  name = 'd.o'"), "the decorator"),
        (registering("add_function('sqrt', abs)"), "Lamina has a function `sqrt` already"),
        (registering("add_function('f', abs, ['u8'])"), "expected `types` among"),
        (registering("add_front_end('.LAM', print)"), "Lamina has a front end `.lam` already"),
        (registering("add_front_end('poly', print)"), "a dot and a word"),
        (registering("add_target('cpu:mine')"), "Lamina has a target"),
        (registering("add_target('mine', level='fpga')"), "as `level`"),
    ],
)
def test_a_plugin_that_cannot_load_is_one_error_at_its_line(opt, body, message):
    line = write_plugin(body)
    status, out, err = opt("--load bad.py")
    assert (status, out, err.count("error: ")) == (1, "", 1)
    assert err.startswith("error: the plugin `bad.py` failed to load: ")
    assert message in err and f"bad.py:{line}:" in err
    assert not added.loaded


def test_a_plugin_needs_a_file_and_a_register_function(command):
    command("devices --load missing.py", fails="cannot read the plugin missing.py: No such file")
    Path("idle.py").write_text(IMPORTS)
    command("devices --load idle.py", fails=r"`idle.py` failed to load: it needs a function `register\(plugin\)`")


def test_a_clash_names_both_plugins(opt):
    for name in "ab":
        Path(f"{name}.py").write_text(IMPORTS + registering("add_pass(Idle)"))
    assert opt("--load a.py --load ./a.py --idle")[0] == 0
    assert "`b.py` failed to load: the plugin `a.py` has a pass `idle` already" in opt("--load b.py")[2]


def test_a_fault_in_a_module_beside_the_plugin_is_shown_there():
    Path("helper.py").write_text("\n1 / 0\n")
    Path("bad.py").write_text("import helper\n")
    with pytest.raises(lamina.Error, match=r"(?s)`bad.py` failed to load: ZeroDivisionError.*helper.py:2:") as raised:
        lamina.load_plugin(Path("bad.py"))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("apply", "message"),
    [
        ("def apply(self, ctx, op):\n    return {}['key']  # here", "in its pass `idle`: KeyError: 'key'"),
        ("def apply(self, ctx, op):\n    op.body.block.add_op(None)  # here", "in its pass `idle`: AttributeError"),
        ("def apply(self, ctx, op):  # here\n    list(op.walk())[-1].detach()", "it left invalid IR"),
        ("def apply(self, ctx, op):  # here\n    op.attributes['n'] = 3", "invalid IR.*found Python's `3`"),
    ],
)
def test_a_pass_that_fails_in_a_compile_is_one_error_at_its_line(command, monkeypatch, apply, message):
    monkeypatch.delenv("LAMINA_VERIFY")
    line = write_plugin(f"{apply}\nIdle.apply = apply\ndef register(plugin): plugin.add_pass(Idle, at='hpvm')")
    Path("p.lam").write_text(PROGRAM)
    command("run --load bad.py p.lam --set a=1", fails=rf"the plugin `bad.py` failed .*{message}.*bad.py:{line}:")


@pytest.mark.parametrize("method", ["verify_(self)", "parse(cls, parser)", "print(self, printer)"])
def test_a_fault_in_an_ops_own_code_is_the_plugins(opt, method):
    line = write_plugin(f"""
        @irdl_op_definition
        class Op(IRDLOperation):
            name = "d.op"
            {"@classmethod" if "cls" in method else ""}
            def {method}:
                return [][1]  # here
        def register(plugin): plugin.add_dialect(Dialect("d", [Op]))
    """)
    status, _, err = opt("--load bad.py", "d.op" if "cls" in method else '"d.op"() : () -> ()')
    assert status == 1 and re.match(rf"(?s)error: the plugin `bad.py` failed: IndexError.*bad.py:{line}:", err), err


def test_a_broken_installed_plugin_can_be_left_out(opt, monkeypatch):
    declare("site", "broken", {"mine": "no_such_module:register"})
    sys.path.append("site")
    assert re.match(r"(?s)error: the plugin `mine` failed to load: ModuleNotFoundError.*uninstall", opt("")[2])
    monkeypatch.setenv(present.SWITCH, "1")
    present.packages.cache_clear()
    assert opt("")[0] == 0


def forget_plugins():
    added.loaded.clear()
    present.files.clear()


def in_a_new_process():
    script = f"import sys, lamina; print(lamina.compile({PROGRAM!r})(0), 'xdsl' in sys.modules)"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(Path(lamina.__file__).parents[1]), "site"])}
    return subprocess.check_output([sys.executable, "-B", "-c", script], env=environment, text=True).strip()


def test_the_cache_follows_an_installed_plugin_without_importing_it():
    assert lamina.compile(PROGRAM)(0) == 100
    declare("site", "setting", {"setter": "setting.passes:register"})
    Path("site/setting").mkdir()
    Path("site/setting/passes.py").write_text(SETTER.format(0).replace("amounts", ".amounts"))
    Path("site/setting/amounts.py").write_text("AMOUNT = 1")
    assert [in_a_new_process(), in_a_new_process()] == ["1 True", "1 False"]
    Path("site/setting/amounts.py").write_text("AMOUNT = 2")
    assert in_a_new_process() == "2 True"


def test_the_cache_follows_a_file_and_the_modules_beside_it():
    def result(extra, amount):
        Path("setter.py").write_text(SETTER.format(extra))
        Path("amounts.py").write_text(f"AMOUNT = {amount}")
        sys.modules.pop("amounts", None)
        lamina.load_plugin("setter.py")
        return lamina.compile(PROGRAM)(0)

    assert [lamina.compile(PROGRAM)(0), result(0, 1), result(10, 1)] == [100, 1, 11]
    forget_plugins()
    assert result(10, 2) == 12
    forget_plugins()
    assert lamina.compile(PROGRAM)(0) == 100
