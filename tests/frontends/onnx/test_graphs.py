import re

import numpy as np
import pytest

import lamina
from tests.test_manual import blocks

ROW = np.float32([[1, -2, 3]])


def test_one_error_lists_all_that_is_unsupported(load, model):
    text = """g (float[N, 4] x, int64[2] s) => (float[N, 4] y) {
      [encoder] a = LSTM(x, x, x)
      b = Relu(a)
      faulty = Softmax<axis = 9>(x)
      [decoder] c = LSTM(b, x, x)
      [head] d = Reshape(x, s)
      [align] y = com.example.Warp(c, d)
    }"""
    with pytest.raises(lamina.Error) as raised:
        load(model(text))
    assert f"error: {raised.value}\n" in blocks("docs/onnx.md", "text")


def test_the_list_covers_options_types_branches_and_functions(load, model):
    text = """g (float[N, 4] x, bool c, uint64[1] u, seq(float[1]) q) => (float[N, 4] y) {
      a = If(c) <then_branch = t () => (float[] r) { r = Det(x) }, else_branch = e () => (float[] s) { s = Neg(x) }>
      b = my.Outer(a)
      d = Gelu<approximate = "rough">(b)
      t = Constant<value_string = "text">()
      y = Cast<to = 16>(x)
    }
    <domain: "my", opset_import: ["": 20]> Outer (v) => (w) { [inner] w = NonZero(v) }"""
    with pytest.raises(lamina.Error) as raised:
        load(model(text, opset=20))
    assert str(raised.value).splitlines()[1:-1] == [
        "  `Cast` with the type bfloat16, in `y`",
        "  `Constant` with the attribute `value_string`, in `t`",
        "  `Det`, in `r`",
        '  `Gelu` with `approximate="rough"`, in `d`',
        "  `If` with `cond` computed at run time, in `a`",
        "  `NonZero`, in `b/inner`",
        "  an input with a sequence type, in `q`",
        "  an input with the type uint64, in `u`",
    ]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Relu(z)", "the layer `y` expected an input, weights or a layer to give `z`"),
        ("z = Relu(x)", "the output `y` expected an input, weights or a layer to give `y`"),
        ("y = Relu(z) z = Relu(y)", "the layer `[yz]` depends on its own result"),
        ("y = Relu(x) y = Neg(x)", "the layer `y` defines `y` again"),
        ("y = Conv(x)", "the layer `y` expected at least 2 inputs"),
        ("y = Conv(x, w)", r"the layer `y` cannot take .* as many channels as the kernel takes, found 3 and 2"),
        ("y = Conv<group = 0>(x, w)", "the layer `y` cannot take .* 0 groups"),
        ("y = Conv<strides = [1]>(x, w)", "the layer `y` expected `strides` of length 2"),
        ("y = Conv<kernel_shape = [3, 3]>(x, w)", r"the layer `y` expected a kernel of \[3, 3\]"),
        ("y = MaxPool(x)", "the layer `y` expected the attribute `kernel_shape`"),
        ("y = Softmax<axis = 4>(x)", "the layer `y` expected an axis from -4 to 3, found 4"),
        ("y = Softmax<axis = 1.0>(x)", "the layer `y` expected `axis` of type int"),
        ("y = Relu<alpha = 1.0>(x)", "the layer `y` expected an attribute of `Relu` in opset 18, found `alpha`"),
        ("y = Gelu(x)", "the layer `y` expected an operator of opset 18"),
        ("y = Expand(x, huge)", "the layer `y` cannot take .* extents from 0 to 2147483647"),
        ("y = my.Again(x)", "its functions and branches are nested more than 32 deep"),
    ],
)
def test_a_faulty_graph_is_one_error(body, cause, load, model):
    again = '<domain: "my", opset_import: ["my": 1]> Again (v) => (w) { w = my.Again(v) }'
    text = f"g (float[N, 3, 4, 1] x) => (float[] y) {{ {body} }} {again}"
    with pytest.raises(lamina.Error, match=f"^model.onnx: {cause}"):
        load(model(text, w=np.ones((1, 2, 1, 1), np.float32), huge=[2**40]))


def test_an_old_opset_will_do_only_for_unchanged_operators(load, model):
    assert load(model("g (float[1, 3] x) => (float[] y) { y = Relu(x) }", opset=7))(ROW).tolist() == [[1, 0, 3]]
    for opset in (9, 999):
        with pytest.raises(lamina.Error, match=rf"`Softmax` with opset {opset} \(Lamina takes 11 to \d+\), in `y`"):
            load(model("g (float[1, 3] x) => (float[] y) { y = Softmax(x) }", opset=opset))


def test_nodes_may_be_out_of_order(load, model):
    text = "g (float[1, 3] x) => (float[] y) { y = Add(a, b) b = Neg(a) a = Relu(x) }"
    assert load(model(text))(ROW).tolist() == [[0, 0, 0]]


def test_functions_take_attributes_and_optional_inputs(load, model):
    text = """g (float[1, 3] x) => (float[] y, float[] z) <float top = {2}> {
      y = my.Twice<slope = 0.5>(x)
      z = my.Once(x, top)
    }
    <domain: "my", opset_import: ["my": 1]> Twice <slope> (x) => (y) {
      a = my.Once<slope: float = @slope>(x)
      y = my.Once<slope: float = @slope>(a)
    }
    <domain: "my", opset_import: ["": 18]> Once <slope: float = 3.0> (x, limit) => (y) {
      a = LeakyRelu<alpha: float = @slope>(x)
      y = Clip(a, , limit)
    }"""
    assert [each.tolist() for each in load(model(text))(ROW)] == [[[1, -0.5, 3]], [[1, -6, 2]]]


def test_a_branch_on_a_fixed_extent(load, model):
    text = """g (float[N, {}] x) => (float[] y) <int64[1] one = {{1}}> {{
      columns = Shape<start = 1>(x)
      is_single = Equal(columns, one)
      y = If(is_single) <
        then_branch = t () => (float[] r) {{ r = Squeeze(x, one) }},
        else_branch = e () => (float[] s) {{ s = Identity(x) }}
      >
    }}"""
    assert load(model(text.format(1)))(ROW.T).shape == (3,)
    assert load(model(text.format(3)))(ROW).shape == (1, 3)
    with pytest.raises(lamina.Error, match="`If` with `cond` that depends on an open size, in `y`"):
        load(model(text.format("W")))


def test_names_become_distinct_identifiers(load, model):
    text = """g (float["batch size", ?] "input.1", float["batch size", "out"] "out", float[3] w)
        => (float[] "7", float[] "out", float[] w) { "7" = Add("input.1", "out") }"""
    net = load(model(text, w=ROW[0]), sizes={"batch_size": 1, "input_1_1": 3})
    assert [each.tolist() for each in net(input_1=ROW, out_1=2 * ROW)] == [[[3, -6, 9]], [[2, -4, 6]], [1, -2, 3]]


def test_an_error_at_run_time_names_the_layer(load, model):
    net = load(model("g (float[N, C, W] x) => (float[] y) { [stem] y = Conv(x, w) }", w=np.ones((1, 2, 3), np.float32)))
    assert net(np.ones((1, 2, 3), np.float32)).tolist() == [[[6]]]
    for shape, rule in (((1, 3, 3), "C == 2"), ((1, 2, 2), "3 <= W")):
        with pytest.raises(lamina.Error, match=f"(?s)the layer `stem` .*{re.escape(rule)}"):
            net(np.ones(shape, np.float32))
