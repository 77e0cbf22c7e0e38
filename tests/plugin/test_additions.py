"""What a plugin adds, used from end to end."""

import re
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

import lamina
from lamina.passes import pipelines

pytestmark = pytest.mark.usefixtures("no_plugins")

CURVES = (Path(__file__).parents[2] / "examples/plugin/lamina_curves.py").read_text()
FADE = "pipeline fade(v: f32[N], top: f32) -> (out: f32[N]) { out[x] = smoothstep(1, top, v[x]) }"
PLAIN_FADE = """
func.func @fade(%v: memref<?xf32>, %top: f32) {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  %n = memref.dim %v, %c0 : memref<?xf32>
  affine.for %x = 0 to %n {
    %a = affine.load %v[%x] : memref<?xf32>
    %b = curves.smoothstep %a from %one to %top : f32
    affine.store %b, %v[%x] : memref<?xf32>
  }
  return
}
"""
VALUES = np.linspace(0, 6, 37, dtype=np.float32)
FADED = (lambda t: t * t * (3 - 2 * t))(np.clip((VALUES - 1) / 4, 0, 1))
COPY = "pipeline copy(v: f32[N]) -> (out: f32[N]) { out[x] = v[N - 1 - x] }"


def load(text):
    Path("plugin.py").write_text(dedent(text))
    lamina.load_plugin("plugin.py")


@pytest.mark.parametrize(("place", "target"), [("input", "cpu"), ("image", "reference"), ("hpvm", "cpu")])
def test_an_op_runs_from_a_lam_program(place, target):
    load(CURVES.replace('at="input"', f'at="{place}"'))
    np.testing.assert_allclose(lamina.compile(FADE, target=target)(VALUES, 5), FADED, atol=1e-6)


@pytest.mark.parametrize("place", ["input", "affine"])
def test_an_op_runs_from_a_hand_written_function(place):
    load(CURVES.replace('at="input"', f'at="{place}"'))
    lamina.compile(PLAIN_FADE)(values := VALUES.copy(), 5)
    np.testing.assert_allclose(values, FADED, atol=1e-6)


def test_an_op_goes_through_the_image_levels_text(command, opt):
    load(CURVES.replace('at="input"', 'at="image"'))
    Path("fade.lam").write_text(FADE)
    text = command("compile fade.lam --emit image")
    assert "curves.smoothstep" in text
    assert "image.div" in opt("--lower-curves", text)[1]
    np.testing.assert_allclose(lamina.compile(opt("--lower-to-vector", text)[1])(VALUES, 5), FADED, atol=1e-6)


@pytest.mark.parametrize(("text", "target"), [(FADE, "cpu"), (FADE, "reference"), (PLAIN_FADE, "cpu")])
def test_an_op_that_nothing_lowers_is_refused(text, target):
    load(CURVES.replace(', at="input"', ""))
    with pytest.raises(lamina.Error, match=r"(?s)curves.smoothstep.*`plugin.py` is not lowered before.*<string>:\d+"):
        lamina.compile(text, target=target)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pipeline p(a: f32) -> (b: f32) { b = smoothstep(a, 1) }", "`smoothstep` takes 3 arguments, found 2"),
        ("pipeline p(a: f32) -> (b: f32) { b = smoothstep(a, a, 1) }", "expected two edges"),
        ("const K = smoothstep(0, 2, 1)\npipeline p() -> (b: f32) { b = K }", "compile time"),
        ("pipeline p(a: f32) -> (b: f32[i64(smoothstep(0, 1, a))]) { b[x] = x }", "extent"),
    ],
)
def test_a_misused_function_is_an_error_in_the_program(text, message):
    load(CURVES)
    with pytest.raises(lamina.Error, match=rf"(?s){message}.*<string>:1:"):
        lamina.compile(text)


def test_passes_run_at_their_places():
    places = [
        *({"at": level} for level in ("llvm", "vector", "affine", "hpvm", "image", "input")),
        *({"after": "vectorize"}, {"before": "vectorize"}, {"after": "vectorize"}),
        {"before": "vectorize", "target": "other"},
    ]
    load(f"""
        from dataclasses import dataclass
        from xdsl.passes import ModulePass
        @dataclass(frozen=True)
        class Log(ModulePass):
            name = "log"
            number: int
            def apply(self, ctx, op):
                with open("log", "a") as log:
                    print(self.number, op.attributes["lamina.level"].data, end=", ", file=log)
        def register(plugin):
            plugin.add_target("other", base="cpu:scalar")
            for number, place in enumerate({places}):
                plugin.add_pass(Log(number), **place)
    """)
    lamina.compile(COPY)
    log = "5 image, 4 image, 3 hpvm, 2 affine, 7 affine, 6 vector, 8 vector, 1 vector, 0 llvm, "
    assert Path("log").read_text() == log
    assert lamina.compile(COPY, target="other")(np.float32([1, 2])).tolist() == [2, 1]
    assert Path("log").read_text() == log + log.replace("7 affine", "7 affine, 9 affine")


def test_every_standard_pass_is_a_place():
    names = pipelines.standard_names()
    load(f"""
        from xdsl.passes import ModulePass
        class Idle(ModulePass):
            name = "idle"
            def apply(self, ctx, op): pass
        def register(plugin):
            for name in {names}:
                plugin.add_pass(Idle, after=name)
    """)
    assert {"image-inline", "plain-flatten", "convert-to-llvm"} <= set(names)
    assert lamina.compile(COPY)(VALUES).tolist() == VALUES[::-1].tolist()


FRONT_ENDS = """
    from lamina.plugin import Error, parse_module
    def register(plugin):
        plugin.add_front_end(".number", lambda text, path: parse_module(
            "func.func @f() -> i64 { %%n = arith.constant %d : i64\\n return %%n : i64 }" % int(text), path))
        plugin.add_front_end(".formula", lambda text, path: "pipeline p(x: i64) -> (y: i64) { y = %s }" % text)
        plugin.add_front_end(".body", lambda text, path: "func.func @f(%%x: i64) -> i64 { %s }" % text)
        plugin.add_front_end(".nothing", lambda text, path: None)
"""


@pytest.mark.parametrize(
    ("name", "text", "arguments"),
    [("a.NUMBER", "42", ()), ("a.formula", "6 * x", (7,)), ("a.body", "return %x : i64", (42,))],
)
def test_a_front_end_gives_a_module_or_a_program(name, text, arguments):
    load(FRONT_ENDS)
    Path(name).write_text(text)
    assert lamina.load(name)(*arguments) == 42


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.number", r"failed in its front end for `.number`: ValueError.*plugin.py:5:"),
        ("a.formula", r"`z` is not defined.*a.formula \(as translated\):1:"),
        ("a.nothing", "expected it to give a `ModuleOp`, or MLIR or `.lam` text, found NoneType"),
    ],
)
def test_a_front_ends_failure_is_one_error(command, name, message):
    load(FRONT_ENDS)
    Path(name).write_text("z")
    command(f"compile {name} --emit affine", fails=message)


TARGETS = """
    from lamina.plugin import evaluate, signature
    def load(module):
        def run(arguments, outputs, sizes):
            if outputs:
                outputs[0][...] = evaluate(module, arguments, [sizes["N"]])[0]
            else:
                arguments[0][...] = arguments[1]
        return run
    def register(plugin):
        plugin.add_target("numpy", level="hpvm", load=load)
        plugin.add_target("fill", level="affine", load=load, emit=lambda module: signature(module).name)
        plugin.add_target("broken", level="image", load=lambda module: lambda *given: 1 / 0)
        plugin.add_target("giving", level="image", load=lambda module: lambda arguments, *_: arguments)
"""


def test_a_target_computes_checked_calls():
    load(TARGETS)
    program, values = lamina.compile(COPY, target="numpy"), VALUES.copy()
    assert program(values, out=values) is values
    assert values.tolist() == VALUES[::-1].tolist()
    with pytest.raises(lamina.Error, match="`v` must be"):
        program(VALUES.astype("f8"))
    with pytest.raises(lamina.Error, match=r"(?s)in its target `broken`: ZeroDivisionError.*plugin.py:13:"):
        lamina.compile(COPY, target="broken")(VALUES)
    with pytest.raises(lamina.Error, match="fill its `outputs` and return nothing"):
        lamina.compile(COPY, target="giving")(VALUES)
    with pytest.raises(lamina.Error, match=r"(?s)unknown target `nump`.*`numpy`"):
        lamina.compile(COPY, target="nump")


def test_a_target_takes_a_hand_written_function_and_emits_text(command):
    load(TARGETS)
    Path("f.mlir").write_text(re.sub("curves.*", "arith.addf %a, %top : f32", PLAIN_FADE))
    fill, values = lamina.load("f.mlir", target="fill"), VALUES.copy()
    assert fill(values, 2) is None
    assert set(values) == {2}
    with pytest.raises(lamina.Error, match="read-only, and the function writes to it"):
        fill(np.broadcast_to(values, values.shape), 2)
    command("bench f.mlir --target numpy", fails="`numpy` takes the `hpvm` level, but f.mlir is at `affine`")
    assert command("compile f.mlir --target fill --emit asm") == "fade\n"
    assert re.search("^fill +from the plugin `plugin.py`", command("devices"), re.MULTILINE)


def test_a_pass_may_match_and_make_xdsls_classes(opt):
    load("""
        from xdsl.dialects import affine
        from xdsl.passes import ModulePass
        from xdsl.rewriter import Rewriter
        class Reload(ModulePass):
            name = "reload"
            def apply(self, ctx, module):
                for op in [op for op in module.walk() if isinstance(op, affine.LoadOp)]:
                    first = affine.AffineMapAttr(affine.AffineMap.point_map(0))
                    Rewriter.replace_op(op, affine.LoadOp(op.memref, [], first))
                for op in [op for op in module.walk() if isinstance(op, affine.ForOp)]:
                    assert len(op.upperBoundOperands) == op.upperBoundMap.data.num_symbols
                    op.lowerBoundMap = affine.AffineMapAttr(affine.AffineMap.point_map(1))
        def register(plugin):
            plugin.add_pass(Reload, after="plain-entry")
    """)
    lamina.compile(re.sub("curves.*", "arith.addf %a, %top : f32", PLAIN_FADE))(values := np.zeros(3, "f4"), 1)
    assert values.tolist() == [0, 1, 1]


def test_a_pass_that_gives_a_new_module_is_told_so():
    load("""
        from xdsl.passes import ModulePass
        class Copy(ModulePass):
            name = "copy"
            def apply(self, ctx, op): return op.clone()
        def register(plugin):
            plugin.add_pass(Copy, at="input")
    """)
    with pytest.raises(lamina.Error, match="in its pass `copy`: `apply` gave a new op"):
        lamina.compile(COPY)
