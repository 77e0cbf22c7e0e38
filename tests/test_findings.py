"""Inputs on which fuzzing (see tests/fuzz) once met a crash, a hang or an unclear error."""

import io
import json
from pathlib import Path

import h5py
import onnx
import pytest
from xdsl.ir import Block

import lamina
from lamina.dialects.tensor.building import Builder, known_values
from lamina.dialects.tensor.layers import Constant
from lamina.scalars import F32


def pipeline(body, parameters="a: i32[N]"):
    return ".lam", f"pipeline p({parameters}) -> (out: i32[N]) {{\n{body}\n}}"


def network(body, parameters="x: f32[N, 4]"):
    return ".lam", f"network n({parameters}) weights random(0) {{\n{body}\n}}"


def function(body, parameters=""):
    return ".mlir", f"func.func @f({parameters}) {{\n{body}\nreturn\n}}"


def generic(name, properties, end):
    return ".mlir", f'"{name}"() <{{{properties}}}> ({{ "{end}"() : () -> () }}) : () -> ()'


def kernel(marks):
    made = f'"gpu.func"() <{{function_type = () -> ()}}> ({{ gpu.return }}) {{{marks}}} : () -> ()'
    return ".mlir", f"gpu.module @m {{ {made} }}"


def loop(marks):
    return function(f"scf.for %i = %n to %n step %n {{ }} {{{marks}}}", "%n: index")


def graph(body, inputs="float[N] x", outputs="float[N] y", rest=""):
    text = f'<ir_version: 10, opset_import: ["": 18, "my": 1]> g ({inputs}) => ({outputs}) {{ {body} }} {rest}'
    return ".onnx", onnx.parser.parse_model(text).SerializeToString()


def keras(layers, **config):
    """Each layer's config has its `class_name` too. Without a graph in `config`, the model is sequential."""
    layers = [{"class_name": "InputLayer", "batch_shape": [None, 4]}, *layers]
    entries = [
        {"class_name": each.pop("class_name"), "name": f"l{k}", "config": each, "inbound_nodes": []}
        for k, each in enumerate(layers)
    ]
    description = {"class_name": "Functional" if config else "Sequential", "config": {"layers": entries, **config}}
    with h5py.File(content := io.BytesIO(), "w") as file:
        file.attrs["model_config"] = json.dumps(description)
    return ".h5", content.getvalue()


def doubled(first, step):
    return "\n".join([first, *(step.format(i=i, h=i - 1) for i in range(1, 31))])


HUGE = 1 << 70
ONNX_FUNCTION = '<domain: "my", opset_import: ["": 18, "my": 1]> '
CALLS = "f{i}(a) => (b) {{ c = my.f{h}(a)  b = my.f{h}(c) }}"
REFUSED = {
    "many axes": (pipeline("out[i] = 0", f"a: i32[{'N, ' * 40}]"), "at most 8 axes, found 40"),
    "empty image": (network("Resizing(4, 5)", "x: f32[N, 0, 4, 4]"), "cannot resize an empty axis"),
    "foreign digit": (function("%c = arith.constant \u00b2 : i64"), "digits, from 0 to 9"),
    "long number": (function(f"%c = arith.constant {'9' * 5000} : i64"), "at most 3000 digits"),
    "no name": (generic("func.func", "function_type = () -> ()", "func.return"), "requires attribute 'sym_name'"),
    "no type": (generic("func.func", 'function_type = index, sym_name = "f"', "func.return"), "op index should be"),
    "visibility": (
        (".mlir", "llvm.func @f() attributes {visibility_ = 33 : i64}"),
        "0 to 2 as visibility_",
    ),
    "lanes": (loop("lamina.vectorize = 0.0"), "1 to 4096 lanes"),
    "counter": (loop("lamina.counter = [1]"), r"\[least, greatest\] as `lamina.counter`"),
    "range": (function("", '%n: index {lamina.range = "a"}'), r"\[least, greatest\] as `lamina.range`"),
    "wide integer": (function("%c = arith.constant 1 : i9999999999"), "limited to 16777215 bits"),
    "huge extent": (function("", f"%m: memref<{HUGE}xf32>"), "invalid dimension"),
    "huge basis": (
        function(f"%x = affine.linearize_index [%n, %n] by ({HUGE}, 1) : index", "%n: index"),
        "integer constant out of range",
    ),
    "huge term": (function(f"%x = affine.apply affine_map<() -> ({HUGE})>()"), "constant too large for index"),
    "huge sum": ((".mlir", f"#s = affine_set<(i) : (i - 10 >= {2**63 - 1})>"), "constant too large for index"),
    "huge float": (function("", "%n: index {a = array<f32: 1.0e39>}"), "too large for its type"),
    "open constant": ((".mlir", "memref.global @g : memref<255x?xf64> = dense<2>"), "must have static shape"),
    "inner module": (function("module { }"), "cannot be run inside a function"),
    "reshape to nothing": (network("ops.reshape(x, (-1, 0))"), "what -1 stands for beside 0"),
    "no groups": (network("GroupNormalization(-1)", "x: f32[N, 0]"), "into 0 groups"),
    "address space": ((".mlir", "llvm.mlir.global external @g() {addr_space} : i32"), "an integer `addr_space`"),
    "bound": (generic("affine.for", 'lowerBoundMap = "a", upperBoundMap = "b"', "affine.yield"), "'affine.for' op"),
    "outside": ((".mlir", "func.func @f() { return }\n%m = memref.alloca() : memref<1xf32>"), "outside a function"),
    "no such kind": (
        function("%x = vector.reduction <sum>, %v : vector<4xf32> into f32", "%v: vector<4xf32>"),
        "'sum'",
    ),
    "its own grid": (function('hpvm.node "a" grid [%x] () { %x = hpvm.id x }'), "does not dominate"),
    "kernel's name": (kernel("sym_name = true"), "'gpu.func' op"),
    "said twice": (kernel('sym_name = "k", function_type'), "both as a property and as an attribute"),
    "large splat": (function("%c = arith.constant dense<1> : vector<2000000000xi64>"), "at most 1,073,741,824 bytes"),
    "doubled attributes": ((".mlir", doubled("#a0 = [1]", "#a{i} = [#a{h}, #a{h}]")), "add at most 1,000,000"),
    "doubled types": ((".mlir", doubled("!a0 = i32", "!a{i} = tuple<!a{h}, !a{h}>")), "add at most 1,000,000"),
    "doubled locations": (
        (".mlir", doubled("module {} loc(#a30)\n#a0 = loc(unknown)", "#a{i} = loc(fused[#a{h}, #a{h}])")),
        "add at most 1,000,000",
    ),
    "deep aliases": ((".mlir", doubled("#a0 = [1]", "#a{i} = [[[#a{h}]]]")), "at most 64 deep"),
    "doubled networks": (
        (".lam", doubled("network n0(x: f32[N]) { ReLU() }", "network n{i}(x: f32[N]) {{ n{h}(n{h}(x)) }}")),
        "at most 50,000 operations",
    ),
    "doubled functions": (
        graph("y = my.f30(x)", rest=doubled(ONNX_FUNCTION + "f0(a) => (b) { b = Relu(a) }", ONNX_FUNCTION + CALLS)),
        "at most 100,000 nodes",
    ),
    "unrolled terms": (
        pipeline(f"for k in range(9000) {{ f(k)[i] = undefined + {' + '.join('i' * 9)} }}"),
        "more than 100,000 terms",
    ),
    "output of no layer": (keras([], input_layers=["l0", 0, 0], output_layers={"y": True}), "not as Keras writes it"),
    "unnamed output": (graph('"" = Acos(x)', outputs='float[N] ""'), "the output `` expected an input, weights"),
    "infinite coefficient": (
        graph('s = Constant<value_floats = [2.0]>()  y = Resize<mode = "cubic", cubic_coeff_a = inf>(x, , s)'),
        "a finite `cubic_coeff_a`",
    ),
    "huge whole float": (function(f"%c = arith.constant {'9' * 400} : f32"), "too large for its type"),
    "huge position": (
        function(f"%w = vector.shuffle %v, %v [{HUGE}] : vector<2xi8>, vector<2xi8>", "%v: vector<2xi8>"),
        "integer constant out of range",
    ),
    "wide window": (graph("y = LRN<size = 2147483647>(x)", "float[1, N, 5] x"), "a `size` from 1 to 1024"),
    "NaN range": (
        graph("z = Constant<value_float = 0.0>()  n = Div(z, z)  y = Range(z, n, n)"),
        "finite values as `limit`",
    ),
}


def written(suffix, content, folder):
    path = Path(folder, f"input{suffix}")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name, tmp_path):
    file, cause = REFUSED[name]
    with pytest.raises(lamina.Error, match=cause):
        lamina.load(written(*file, tmp_path))


@pytest.mark.filterwarnings("error")
def test_a_constant_beyond_its_type_is_infinite():
    made = Builder(Block()).add(Constant((1e300,), F32, ()))
    assert known_values(made) == float("inf")
