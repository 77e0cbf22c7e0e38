import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import lamina
from lamina.passes.quantization.grids import rounded_weights
from lamina.quantizing.statistics import Statistics

VARIED = """
  a = Conv2D(8, 3, padding="same", activation="relu6")(x)
  a = MaxPooling2D()(BatchNormalization()(DepthwiseConv2D(3, padding="same", activation="silu")(a)))
  gate = Dense(8, activation="sigmoid")(GlobalAveragePooling2D(keepdims=True)(a))
  b = Add()([a, Conv2D(8, 1)(Multiply()([a, gate]))])
  c = Concatenate()([AveragePooling2D()(b), Conv2D(4, 3, strides=2, padding="same", activation="hard_swish")(b)])
  return Dense(5)(Flatten()(Conv2DTranspose(4, 2, strides=2, activation="relu")(c)))
"""
SMALL = 'Conv2D(8, 3, activation="relu")\nFlatten()\nDense(5)'


def saved_text(program, folder):
    program.save(folder / "saved.mlir")
    return (folder / "saved.mlir").read_text()


@pytest.mark.parametrize(
    "options",
    [{}, {"per_channel": False}, {"calibration": "percentile"}, {"calibration": "min-max"}, {"fixed_point": True}],
    ids=str,
)
def test_all_between_the_ends_is_integer(options, network, images, decibels, tmp_path):
    found = lamina.quantize(net := network(VARIED), images[:32], **options)
    assert decibels(found(images[32:]), net(images[32:])) > 28
    text = saved_text(found, tmp_path)
    floats = re.findall(r"= tensor\.(?!constant|weights|view)(\w+).*f32\b[^<]*$", text, re.MULTILINE)
    assert floats == ["dequantize"] and found.float_layers == []
    if "fixed_point" in options:  # the scales of the two ends
        assert len(re.findall(r"= tensor\.(constant|weights).*f32>$", text, re.MULTILINE)) == 2


def test_sixteen_bits_gain_over_eight(network, decibels):
    """A few hot pixels leave the others few of 256 levels."""
    images = np.random.default_rng(0).normal(size=(32, 8, 8, 3)).astype(np.float32)
    images[:4, 3, 3] = 200
    net = network(SMALL)
    eight, sixteen = (lamina.quantize(net, images, activations=kind)(images[4:]) for kind in ("int8", "int16"))
    assert decibels(eight, net(images[4:])) + 15 < decibels(sixteen, net(images[4:]))


def test_equalization_rescues_a_per_tensor_model(images, decibels, tmp_path, monkeypatch):
    """Each channel has a gain that the next layer undoes, as batch normalization leaves in a MobileNet."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(1)
    first, second = (np.exp(random.uniform(-3, 3, 8)) for _ in range(2))
    weights = {
        "a/kernel": random.normal(size=(1, 1, 3, 8)) * first,
        "a/bias": random.normal(size=8) * first,
        "b/kernel": random.normal(size=(3, 3, 8, 1)) * (second / first)[:, None],
        "c/kernel": random.normal(size=(1, 1, 8, 4)) / second[:, None],
    }
    np.savez("uneven.npz", **{name: values.astype(np.float32) for name, values in weights.items()})
    text = """network net(x: f32[N, 8, 8, 3]) weights "uneven.npz" {
      Conv2D(8, 1, activation="relu", name="a")
      DepthwiseConv2D(3, activation="relu", use_bias=False, name="b")
      Conv2D(4, 1, use_bias=False, name="c")
    }"""
    net = lamina.compile(text, target="reference")
    without, by_default = (lamina.quantize(net, images[:32], per_channel=False, equalize=e) for e in (False, None))
    assert decibels(without(images[32:]), net(images[32:])) < 10
    assert decibels(by_default(images[32:]), net(images[32:])) > 28


def test_bias_correction_removes_the_error_in_the_mean(network, images):
    net, images = network("Conv2D(16, 1)"), images + 30
    errors = [lamina.quantize(net, images, correct_bias=c)(images) - net(images) for c in (False, True)]
    without, corrected = (np.abs(error.mean((0, 1, 2))).mean() for error in errors)
    assert corrected < without / 10


def test_a_bias_fits_32_bits_beside_tiny_weights():
    integers, scale = rounded_weights(np.float32([[1e-12, 1, 0]]), np.array([5.0, 5, 0]), is_per_channel=True)
    assert integers.tolist() == [[0, 127, 0]] and (scale > 0).all() and 5 / scale[0] < 2**31


def test_the_errors_of_a_window_cancel():
    weights = np.random.default_rng(0).normal(size=(5, 5, 4, 6)).astype(np.float32)
    integers, scale = rounded_weights(weights, np.zeros(()), is_per_channel=True)
    errors = integers - weights / scale
    assert np.abs(errors).max() < 1 and np.abs(errors.sum((0, 1))).max() < 0.501


def test_the_methods_treat_an_outlier_differently():
    values = np.random.default_rng(0).normal(size=(400_000, 1)).astype(np.float32)
    values[0] = 40
    (statistics := Statistics(1, keeps_sample=True)).add(values[:200_000])
    methods = ("min-max", "least-error", "percentile")
    extreme, least, percentile = (statistics.ranges(method, 99.9, False).high.item() for method in methods)
    assert extreme == 40 and 5 < least < 35 and 3 < percentile < 3.2


def test_calibration_streams_in_bounded_memory(network):
    net, random = network("Conv2D(4, 1)", "N, 64, 64, 4"), np.random.default_rng(0)
    tracemalloc.start()
    lamina.quantize(net, (random.random((4, 64, 64, 4), np.float32) for _ in range(160)), calibration="percentile")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 160 * 4 * 64 * 64 * 4 * 4 / 3


def test_layers_without_an_integer_form_are_named(network, images, decibels):
    net = network('Conv2D(8, 3)\nLayerNormalization(name="norm")\nDense(4)\nSoftmax(name="last")')
    assert (found := lamina.quantize(net, images)).float_layers == ["norm"]
    assert decibels(found(images), net(images)) > 35


def test_inputs_go_by_position_or_name(images, decibels):
    layers = "return Conv2D(2, 1)(Add()([Conv2D(3, 1)(a), b]))"
    text = f"network net(a: f32[1, H, W, 3], b: f32[1, H, W, 3]) weights random(0) {{\n{layers}\n}}"
    net, a, b = lamina.compile(text, target="reference"), images[:1], images[1:2]
    found = lamina.quantize(net, [(images[:8], images[8:16]), {"b": b[:, :3], "a": a[:, :3]}])
    assert decibels(found(a, b), net(a, b)) > 30


def test_it_is_saved_at_a_quarter_the_size_and_loads_to_the_same_bits(network, images, tmp_path):
    net = network('Conv2D(16, 3, activation="relu")\nFlatten()\nDense(128)', target="cpu")
    (found := lamina.quantize(net, images)).save(tmp_path / "int8.mlir")
    net.save(tmp_path / "float.mlir")
    small, large = (sum(path.stat().st_size for path in tmp_path.glob(f"{name}.*")) for name in ("int8", "float"))
    assert small < 0.27 * large
    np.save(tmp_path / "x.npy", images)
    script = "import lamina, numpy as np; np.save('y.npy', lamina.load('int8.mlir')(np.load('x.npy')))"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "y.npy"), found(images))
    assert np.array_equal(lamina.load(tmp_path / "int8.mlir", target="reference")(images), found(images))


INSIDE = """
network net(x: f32[1, H, W, 1]) weights random(0) {
  Conv2D(4, 3, activation="relu")
  Conv2D(1, 1)
}
pipeline inner(a: u8[H, W], gain: f32) -> (out: f32[1, H // 2 - 2, W - 2, 1]) {
  b: f32[1, H // 2, W, 1]
  b[n, y, x, c] = (a[2 * y, x] - 128) * gain
  out = net(b)
}
pipeline outer(img: u8[P, Q], more: i32 = 1) -> (peak: f32, out: f32[P // 2 - 2, Q + more - 2]) {
  wide: u8[P, Q + more]
  wide[y, x] = img[y, x % Q]
  found = inner(wide, 0.001)
  out[y, x] = found[0, y, x, 0]
  peak = max(out[y, 0] for y in range(P // 2 - 2))
}
schedule outer for cpu { out.vectorize(x, 4) }
"""


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_pipeline_prepares_its_own_samples(target, decibels, tmp_path):
    photos = [np.random.default_rng(k).integers(0, 256, (20 + k, 9 + k), np.uint8) for k in range(4)]
    found = lamina.quantize(lamina.compile(INSIDE, target=target), [photos[0], photos[1], (photos[2], 3)])
    exact = lamina.compile(INSIDE, target="reference")(photos[3])[1]
    assert 30 < decibels(found(photos[3])[1], exact) < 70  # ranges from the raw pixels would leave nothing
    found.save(tmp_path / "whole.mlir")
    assert np.array_equal(lamina.load(tmp_path / "whole.mlir", target="reference")(photos[3])[1], found(photos[3])[1])


@pytest.mark.parametrize("calls", ["r = net(a)\nb = net(r)", "b = a\nrepeat 2 { b = net(b) }"])
def test_a_pipeline_must_run_its_network_once(calls):
    text = "network net(x: f32[1, 2]) weights random(0) { Dense(2) }\npipeline p(a: f32[1, 2]) -> (b: f32[1, 2]) {"
    with pytest.raises(lamina.Error, match="`p` must run one network once"):
        lamina.quantize(lamina.compile(f"{text}\n{calls}\n}}", target="reference"), np.ones((1, 2), np.float32))


def test_a_pipeline_calls_a_saved_one(network, images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (found := lamina.quantize(network(SMALL), images)).save("int8.mlir")
    text = """network net = load "int8.mlir"
    pipeline twice(x: f32[N, 8, 8, 3]) -> (out: f32[N, 5]) {
      scores = net(x)
      out[n, k] = 2 * scores[n, k]
    }"""
    twice = lamina.compile(text, target="reference")
    assert np.array_equal(twice(images), 2 * found(images))
    twice.save("twice.mlir")
    with pytest.raises(lamina.Error, match="is not a saved network"):
        lamina.compile(text.replace("int8", "twice"), target="reference")


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        (lambda x: [], {}, "there are no sample inputs"),
        (lambda x: x[:0], {}, "there are no sample inputs"),
        (lambda x: None, {}, "must be an iterable of arrays, found NoneType"),
        (lambda x: "photos", {}, "must be an iterable of arrays, found str"),
        (lambda x: [x, x * np.nan], {}, "in batch 1 of the sample inputs, `x` holds NaN"),
        (lambda x: [x + np.inf], {}, "`x` holds an infinity"),
        (lambda x: [x[:, :5]], {}, r"(?s)in batch 0 .*its extents must be \[48, 8, 8, 3\]"),
        (lambda x: [*x], {}, r"in batch 0 .*f32\[N, 8, 8, 3\]"),
        (lambda x: x.astype(float), {}, "nothing is converted silently"),
        (lambda x: [(x, x)], {}, "has 1 parameter, but got 2"),
        (lambda x: np.full_like(x, 3e38), {}, "gives NaN or an infinity"),
        (lambda x: x, {"activations": "int4"}, "`activations` must be `int8` or `int16`"),
        (lambda x: x, {"percentile": 0.999}, "`percentile` must be above 50"),
        (lambda x: x, {"per_channel": "no"}, "`per_channel` must be True or False"),
    ],
)
def test_bad_samples_and_options_are_refused(batches, options, message, network, images):
    with pytest.raises(lamina.Error, match=message):
        lamina.quantize(network(SMALL), batches(images), **options)


def test_only_a_float_network_with_weights_is_taken(network, images, tmp_path):
    (found := lamina.quantize(network(SMALL), images)).save(tmp_path / "int8.mlir")
    for program, message in (
        (found, "quantized already"),
        (lamina.load(tmp_path / "int8.mlir", target="reference"), "quantized already"),
        (network("MaxPooling2D()"), "has nothing to quantize"),
        (lamina.compile("pipeline f(a: u8[N]) -> (b: u8[N]) { b[i] = a[i] }", target="reference"), "is not a network"),
        ("net.onnx", "expected a network from `lamina.load`, found str"),
    ):
        with pytest.raises(lamina.Error, match=message):
            lamina.quantize(program, images)


def test_samples_of_zeros_give_finite_results(network, images):
    assert np.isfinite(lamina.quantize(network(VARIED), images * 0)(images)).all()


def test_a_changed_model_is_refused(network, images, tmp_path):
    network(SMALL).save(path := tmp_path / "net.mlir")
    net = lamina.load(path, target="reference")
    Path(path).with_suffix(".safetensors").unlink()
    with pytest.raises(lamina.Error, match=r"cannot quantize the network: .* has changed or gone"):
        lamina.quantize(net, images)
