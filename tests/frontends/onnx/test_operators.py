"""What ONNX's node tests leave out: open sizes, older opsets and rarer options. ONNX's own evaluator is the oracle."""

import random

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import lamina

SHAPES = [(1, 2, 5, 8), (3, 2, 12, 7), (2, 2, 9, 9)]
NUMBERS = {"zero": [0], "one": [1], "two": [2], "three": [3], "minus": [-1], "far": [2**63 - 1], "hw": [2, 3]}
EXTENTS = "n = Shape<end = 1>(x)  h = Shape<start = 2, end = 3>(x)  w = Shape<start = 3>(x)"
KERNEL = np.random.default_rng(0).normal(size=(2, 2, 3, 3)).astype(np.float32)


def image(shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


@pytest.fixture
def compare(load, model):
    def check(body, opset=19, **weights):
        text = f"g (float[N, 2, H, W] x) => (float[] y) {{ {EXTENTS if opset >= 15 else ''} {body} }}"
        net = load(made := model(text, opset, **NUMBERS, **weights))
        for x in map(image, SHAPES):
            (expected,) = ReferenceEvaluator(made).run(None, {"x": x})
            np.testing.assert_allclose(net(x), expected, 1e-4, 1e-5, strict=True)

    return check


@pytest.mark.parametrize(
    "body",
    [
        "c = Conv(x, k)  a = Shape<start = 2>(c)  s = Concat<axis = 0>(minus, a)  y = Reshape(c, s)",
        "a = Mul(h, w)  s = Concat<axis = 0>(n, minus, a)  y = Reshape(x, s)",
        "s = Shape(x)  a = ReduceProd(s)  y = Reshape(x, a)",
        "a = Div(h, two)  b = Neg(a)  y = Slice(x, b, far, two)",
        "a = Sub(h, w)  b = Div(a, two)  y = Slice(x, b, minus, three)",
        "a = Mod(h, three)  b = Sub(h, w)  d = Mod<fmod = 1>(b, two)  c = Abs(d)"
        "  p = Concat<axis = 0>(a, c, c, a)  y = Pad(x, p, , hw)",
        "a = Slice(x, minus, far, two)  b = Slice(x, one, two, three)  y = Add(a, b)",
        "i = ArgMax<axis = 1, keepdims = 0>(x)  j = Sub(i, two)  y = Gather<axis = 1>(k, j)",
        "s = Shape(x)  a = Gather(s, hw)  y = ConstantOfShape(a)",
        "a = Squeeze(w)  b = Squeeze(one)  c = Squeeze(three)  r = Range(b, a, c)  y = Gather<axis = 3>(x, r)",
        "i = ArgMax<axis = 2>(x)  y = GatherElements<axis = 2>(x, i)",
        "y = Trilu<upper = 0>(x, minus)",
        "p, y = MaxPool<kernel_shape = [3, 2], strides = [2, 2]>(x)",
        "a = Sub(h, one)  y = Gather<axis = 2>(x, a)",
        "a = Div(w, three)  b = Sub(w, a)  s = Concat<axis = 0>(a, b)  p, q = Split<axis = 3>(x, s)"
        "  y = Concat<axis = 3>(q, p)",
        "p, y = Split<axis = 2, num_outputs = 2>(x)",
        "m = ReduceMean(x, hw)  s = Concat<axis = 0>(minus, minus, h, w)"
        "  e = Equal(s, minus)  t = Where(e, one, s)  y = Expand(m, t)",
        "s = Concat<axis = 0>(one, n, two, h)  y = Tile(x, s)",
        "a = Cast<to = 1>(w)  b = Sqrt(a)  y = Div(x, b)",
        "a = Cast<to = 1>(h)  b = Mul(a, f)  c = Ceil(b)  d = Cast<to = 7>(c)"
        "  s = Concat<axis = 0>(d, w)  y = ConstantOfShape(s)",
        'a = Max(h, w)  s = Concat<axis = 0>(a, a)  y = Resize<mode = "linear", axes = [2, 3]>(x, , , s)',
        'y = Resize<mode = "cubic", axes = [2, 3], keep_aspect_ratio_policy = "not_smaller">(x, , , hw)',
        'y = Resize<mode = "linear", axes = [3], coordinate_transformation_mode = "half_pixel_symmetric">(x, , f)',
        'y = Resize<axes = [2], nearest_mode = "ceil", coordinate_transformation_mode = "align_corners">(x, , f)',
        'y = Conv<auto_pad = "SAME_LOWER", strides = [2, 3], dilations = [2, 1]>(x, k)',
        'y = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, k)',
        'y = AveragePool<auto_pad = "SAME_UPPER", kernel_shape = [3, 2], strides = [2, 2], count_include_pad = 1>(x)',
        "y = ArgMax<axis = 2, select_last_index = 1, keepdims = 0>(x)",
        'y = Einsum<equation = "nchw,ndhw,cd...->n...">(x, x, k)',
    ],
)
def test_open_sizes(body, compare):
    compare(body, k=KERNEL, f=np.float32([1.625]))


def test_random_arithmetic_on_extents(load, model):
    chance = random.Random(0)
    for _ in range(25):
        names, lines = ["h", "w", "n", "two", "three", "minus"], []
        for k in range(3):
            kind, a, b = (
                chance.choice(["Add", "Sub", "Sub", "Mul", "Div", "Mod", "Min", "Max"]),
                names[0],
                chance.choice(names),
            )
            lines.append(f"t{k} = {kind}({a}, {chance.choice(['w', 'two', 'minus']) if kind in ('Div', 'Mod') else b})")
            names.insert(0, f"t{k}")
        step = chance.choice(["one", "two", "minus"])
        lines.append(f"y = Slice(x, t1, t2, two, {step})")
        text = f"g (float[N, 2, H, W] x) => (float[] y) {{ {EXTENTS} {' '.join(lines)} }}"
        net = load(made := model(text, **NUMBERS))
        for x in map(image, SHAPES):
            (start,), (end,) = ReferenceEvaluator(made).run(["t1", "t2"], {"x": x})
            # Unlike NumPy, ONNX starts a backward slice at the first element at the earliest.
            expected = x[:, :, max(start, -x.shape[2]) : end : NUMBERS[step][0]]
            np.testing.assert_array_equal(net(x), expected, text, strict=True)


@pytest.mark.parametrize("kind", ["Softmax", "LogSoftmax"])
def test_softmax_flattened_its_axes_before_opset_13(kind, load, model):
    x = image((2, 3, 4))
    got = load(model(f"g (float[N, 3, W] x) => (float[] y) {{ y = {kind}(x) }}", opset=12))(x)
    expected = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    np.testing.assert_allclose(got, expected if kind == "Softmax" else np.log(expected), 1e-5)


def test_axes_were_attributes_in_opset_11(compare):
    body = """a = Unsqueeze<axes = [0, -1]>(x)  b = ReduceSum<axes = [3]>(a)  c = Squeeze<axes = [0, 3]>(b)
      p, y = Split<axis = 1, split = [1, 1]>(c)"""
    compare(body, opset=11)


def test_group_normalization_scaled_each_group_in_opset_18(load, model):
    text, x = (
        "g (float[1, 4, 1] x) => (float[] y) { y = GroupNormalization<num_groups = 2, epsilon = 0.0>(x, s, s) }",
        image((1, 4, 1)),
    )
    got = load(model(text, s=np.float32([1, 10])))(np.sort(x, 1))
    np.testing.assert_allclose(got.ravel(), [0, 2, 0, 20], atol=1e-5)


@pytest.mark.parametrize(
    ("body", "values", "expected"),
    [
        ('y = Conv<auto_pad = "SAME_UPPER", strides = [2]>(x, ones)', [1, 2, 3, 4], [6, 7]),
        ("a = Pad(x, both, , last)  y = MaxPool<kernel_shape = [2], strides = [2]>(a)", [-1, -2], [0, 0]),
        ("y = MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1]>(x)", [-1, -2], [-1, -2]),
        ('y = Resize<mode = "linear", axes = [2]>(x, , double)', [0, 4], [0, 1, 3, 4]),
        ("a = Sub(ones, ones)  y = Conv(x, a, half)", [1, 2, 3], [0.5]),
        (
            "y = AveragePool<kernel_shape = [3], strides = [2], pads = [1, 0], ceil_mode = 1,"
            " count_include_pad = 1>(x)",
            [3, 3, 5],
            [2, 4],
        ),
        ('y = Pad<mode = "wrap">(x, shift, , last)', [1, 2, 3], [2, 3, 2]),
    ],
)
def test_edges(body, values, expected, load, model):
    weights = {"ones": np.ones((1, 1, 3), np.float32), "double": np.float32([2]), "half": np.float32([0.5])}
    made = model(
        f"g (float[1, 1, W] x) => (float[] y) {{ {body} }}", 19, both=[1, 1], shift=[-1, 1], last=[2], **weights
    )
    assert load(made)(np.float32([[values]])).ravel().tolist() == expected


@pytest.mark.parametrize(
    ("body", "lack"),
    [
        ("y = Squeeze(x)", "`Squeeze` with no `axes` for an open shape"),
        ("y = Squeeze(x, n)", "`Squeeze` with `axes` that depends on an open size"),
        ('y = Resize<mode = "linear", antialias = 1, axes = [2, 3]>(x, , , hw)', "`antialias` along an open axis"),
        ("y = Conv(x, x)", "`Conv` with weights of an open shape"),
    ],
)
def test_what_needs_fixed_sizes(body, lack, compare):
    with pytest.raises(lamina.Error, match=lack):
        compare(body)


def test_an_open_extent_of_1_is_not_stretched_silently(load, model):
    net = load(model("g (float[A] a, float[Long] b) => (float[] y) { s = Shape(b)  y = Expand(a, s) }"))
    assert net(image(3), image(3)).shape == (3,)
    with pytest.raises(lamina.Error, match="A == Long"):
        net(image(1), image(3))


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_an_index_that_is_outside_is_an_error(target, load, model):
    net = load(model("g (float[2, W] x, int64[N, 2] i) => (float[] y) { y = GatherND(x, i) }"), target)
    x = np.float32([[1, 2], [3, 4]])
    assert net(x, np.int64([[1, -2], [0, 1]])).tolist() == [3, 2]
    assert net(x, np.zeros((0, 2), np.int64)).size == 0
    for outside in ([0, 2], [-3, 0], [2**62, 0]):
        with pytest.raises(lamina.Error, match="an index that is outside"):
            net(x, np.int64([[1, 0], outside]))


def test_tensors_without_axes_are_scalars(load, model):
    net = load(model("g (float[N] x, float k) => (float y) { a = Mul(x, k)  y = ReduceSum<keepdims = 0>(a) }"))
    assert net(np.float32([1, 2]), 2.0) == net(np.float32([1, 2]), np.array(2, np.float32)) == 6


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_compiled_padding_reaches_any_distance(mode, load, model):
    made = model(f'g (float[3] x) => (float[] y) {{ y = Pad<mode = "{mode}">(x, pads) }}', 19, pads=[2, 7])
    np.testing.assert_array_equal(load(made, "cpu")(image(3)), np.pad(image(3), (2, 7), mode))
