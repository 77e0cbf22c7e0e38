"""Layer specs: what their lines mean, their weights, and calls between them and pipelines."""

import contextlib
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors.numpy import save_file

import lamina
from lamina.dialects import facts
from tests.frontends.keras import cases

SAVED = Path(__file__).parents[1] / "keras" / "saved"
TARGETS = ["reference", "cpu"]
GENERATOR = np.random.default_rng(0)
X, KERNEL, BIAS = (GENERATOR.standard_normal(shape, np.float32) for shape in ((2, 4), (4, 3), (3,)))
DENSE = 'network n(x: f32[N, 4]) weights "{}" {{\n  Dense(3, name="fc")\n}}'
HALVE = """
pipeline halve(a: T[N, W], gain: f32 = 0.5, step: i32 = 2) -> (out: f32[N, W // step], total: f32) {
  out[n, x] = a[n, x * step] * gain
  total = sum(out[n, x] for n in range(N) for x in range(W // step))
}
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, arrays):
    if path.lower().endswith(".npz"):
        with open(path, "wb") as file:
            np.savez(file, **arrays)
    elif path.endswith(".safetensors"):
        save_file(arrays, path)
    else:
        with h5py.File(path, "w") as file:
            for index, values in enumerate(arrays.values()):
                file[f"layers/dense/vars/{index}"] = values


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("layers", "given", "expected"),
    [
        (['Conv1D(1, 3, 2, "same", use_bias=False, name="ones")'], [1, 2, 3, 4], [6, 7]),
        (["ZeroPadding1D(1)", "MaxPooling1D(2)"], [-1, -2], [0, 0]),
        (["Reshape((1, W, 1))", 'UpSampling2D((1, 2), interpolation="bilinear")'], [0, 4], [0, 1, 3, 4]),
        (['Conv1D(1, 3, padding="same", name="dead")', "BatchNormalization()"], [5, 6], [0.5, 0.5]),
    ],
    ids=["same padding with a stride", "zero padding before a max pool", "bilinear upsampling", "a dead channel"],
)
def test_cases_that_break_other_tools(layers, given, expected, target):
    arrays = {"ones/kernel": np.ones((3, 1, 1)), "dead/kernel": np.zeros((3, 1, 1)), "dead/bias": [0.5]}
    statistics = {"gamma": [0], "beta": [0.5], "moving_mean": [0.5], "moving_variance": [0]}
    save("w.npz", arrays | {f"batch_normalization/{name}": values for name, values in statistics.items()})
    text = 'network n(x: f32[1, W, 1]) weights "w.npz" {\n' + "\n".join(layers) + "\n}"
    assert lamina.compile(text, target=target)(np.float32(given)[None, :, None]).ravel().tolist() == expected


@pytest.mark.parametrize("path", ["w.npz", "W.NPZ", "w.safetensors", "w.weights.h5"])
def test_each_format_of_weights(program, path):
    save(path, {"fc/kernel": KERNEL.astype(float), "fc/bias": BIAS})
    assert np.allclose(program(DENSE.format(path))(X), X @ KERNEL + BIAS, atol=1e-6)


@pytest.mark.parametrize("path", ["w.npz", "w.safetensors", "w.weights.h5"])
def test_bad_weights(refusal, path):
    assert re.search(f"cannot read {path}: there is no such file\n.*test.lam:1:33", refusal(DENSE.format(path)))
    save(path, {"fc/kernel": KERNEL.T.copy(), "fc/bias": BIAS})
    expected = rf"`kernel` of the layer `fc` must have the shape \(4, 3\), .* {path} has \(3, 4\)\n.*test.lam:2:3"
    assert re.search(expected, refusal(DENSE.format(path)))
    save(path, {"fc/kernel": KERNEL})
    assert re.search(r"has no `fc/bias`|2 variables \(kernel, bias\), but .* has 1", refusal(DENSE.format(path)))
    Path(path).write_bytes(Path(path).read_bytes()[:-20])
    assert f"{path} is cut off or damaged" in refusal(DENSE.format(path))


def test_a_pickle_is_not_loaded(refusal):
    class Marker:
        def __reduce__(self):
            return open, ("unpickled", "w")

    save("w.npz", {"fc/kernel": KERNEL, "fc/bias": np.array([Marker()] * 3)})
    assert "`fc/bias` in w.npz is object" in refusal(DENSE.format("w.npz"))
    assert not Path("unpickled").exists()


def test_the_cache_notices_new_weights():
    for bias in (BIAS, BIAS + 1):
        save("w.npz", {"fc/kernel": KERNEL, "fc/bias": bias})
        assert np.allclose(lamina.compile(DENSE.format("w.npz"))(X), X @ KERNEL + bias, atol=1e-5)


def test_paths_start_from_the_file_that_names_them(program):
    Path("inner").mkdir()
    save("inner/w.npz", {"fc/kernel": KERNEL, "fc/bias": BIAS})
    Path("inner/n.lam").write_text(DENSE.format("w.npz"))
    assert np.allclose(program('import "inner/n.lam"', entry="n")(X), X @ KERNEL + BIAS, atol=1e-6)


def test_automatic_names_follow_the_order_of_creation(program):
    scales = {"dense": 2, "named": 3, "dense_1": 5, "inner/dense": 7}
    save("w.npz", {f"{name}/kernel": [[scale]] for name, scale in scales.items()})
    text = """
    network inner(x: f32[1, 1]) { Dense(1, use_bias=False) }
    network n(x: f32[1, 1]) weights "w.npz" {
      a = Dense(1, None, False)(Dense(1, None, False, name="named")(x) + Dense(1, None, False)(x))
      return a, inner(x)
    }"""
    assert [y.item() for y in program(text)(np.ones((1, 1), np.float32))] == [2 * (3 + 5), 7]


def test_random_weights_depend_only_on_the_seed(program):
    text = "network n(x: f32[N, 4]) weights random({}) {{\n for i in range(20) {{ Dense(32, 'relu') }} }}"
    first, again, other = (program(text.format(seed))(X) for seed in (0, "1 - 1", 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert 0.01 < first.std() < 100


def test_constants_loops_and_sizes_are_options(build):
    text = """
    const WIDTHS = [2, 3]
    def twice(n) = 2 * n
    network n(x: f32[N, H, W, 1])
      weights random(0)
    {
      for i in range(2) { Conv2D(twice(WIDTHS[i]), 1, strides=2 if i == 0 else 1) }
      for filters in [] { }
      pooled = GlobalMaxPooling2D()
      pooled
    }"""
    assert facts.signature(build(text)).outputs[0].extents == ("N", 6)


def test_sizes_are_fixed_before_the_weights_get_their_shapes(program, refusal):
    text = "network n(x: f32[N, H, 2]) weights random(0) {\n Flatten()\n Dense(3)\n}"
    assert "depends on `2 * H`, so that extent must be fixed" in refusal(text)
    assert program(text, sizes={"H": 2})(X.reshape(2, 2, 2)).shape == (2, 3)
    assert "`n` has no size `W`" in refusal(text, sizes={"W": 2})


@pytest.mark.parametrize("target", TARGETS)
def test_a_pipeline_calls_networks(target):
    save("w.npz", {"fc/kernel": KERNEL, "fc/bias": BIAS})
    text = """
    network sized(x: f32[N, W], gain: f32) { return ZeroPadding1D()(Reshape((W, 1))(x)) * gain, ops.sum(x) }
    pipeline p(img: u8[H, 4]) -> (best: i64[H], padded: f32[H, 5, 1], total: f32) {
      scaled: f32[H, 4]
      scaled[y, x] = img[y, x] / 255
      scores = n(scaled)
      best[y] = argmax(scores[y, k] for k in range(3))
      padded, total = sized(scores, gain=H)
    }"""
    img = GENERATOR.integers(0, 256, (7, 4), np.uint8)
    best, padded, total = lamina.compile(DENSE.format("w.npz") + text, target=target)(img)
    scores = img / 255 @ KERNEL + BIAS
    assert np.array_equal(best, scores.argmax(1)) and np.isclose(total, scores.sum(), atol=1e-4)
    assert np.allclose(padded[..., 0], np.pad(scores, [(0, 0), (1, 1)]) * 7, atol=1e-4)


@pytest.mark.parametrize("target", TARGETS)
def test_a_network_calls_pipelines(target):
    text = "network n(x: f32[N, W]) {\n a, total = halve(ReLU()(x), step=1)\n halve(a + total, 3)\n}"
    out, total = lamina.compile(HALVE + text, target=target)(X)
    half = np.maximum(X, 0) / 2
    expected = (half + half.sum())[:, ::2] * 3
    assert np.allclose(out, expected) and np.isclose(total, expected.sum())


@pytest.mark.parametrize("target", TARGETS)
def test_open_extents_are_checked_at_each_call(target):
    callees = "network inner(x: f32[N, 4]) { ReLU() }\npipeline same(a: f32[N, 4]) -> (b: f32[N, 4]) { b = a }\n"
    for caller in ("network n(x: f32[N, W]) { inner }", "network n(x: f32[N, W]) { same }"):
        with pytest.raises(lamina.Error, match=r"W == 4"):
            lamina.compile(callees + caller, target=target)(X[:, :3])
    with pytest.raises(lamina.Error, match=r"`x` of `inner` must be `f32\[N, 4\]`"):
        lamina.compile(callees + "pipeline p(a: f32[N, W]) -> (b: f32[N, 4]) { b = inner(a) }", target=target)(X[:, :3])


def test_a_loaded_model_is_a_layer_and_an_entry_point(program, build):
    shutil.copy(SAVED / "keras3" / "sequential.keras", "digits.keras")
    arrays = np.load(SAVED / "keras3" / "sequential.npz")
    load = 'network digits = load "digits.keras"\n'
    assert np.allclose(program(load, sizes={"N": 2})(arrays["in0"]), arrays["out0"], atol=1e-6)
    doubled = load + "network n(x: f32[N, 12, 12]) {\n Reshape((12, 12, 1))\n digits\n Rescaling(2)\n}"
    assert np.allclose(program(doubled)(arrays["in0"][..., 0]), 2 * arrays["out0"], atol=1e-6)
    assert facts.get(build(doubled), facts.LEVEL) == "tensor"


def test_a_program_that_reaches_no_network_does_not_pay_for_them():
    text = "# a sorting network\npipeline p(a: u8[N]) -> (b: u8[N]) { b = a }"
    script = f"import sys, lamina.frontends.lam as lam; lam.parse({text!r}, 'p.lam').build(None, {{}}, {{}})"
    script += "; assert not [name for name in sys.modules if 'keras' in name or 'lam.networks' in name]"
    script += "; lam.parser._lark(False); assert lam.parser._lark.cache_info().currsize == 1"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[3])


@pytest.mark.parametrize(
    ("line", "column", "words"),
    [
        ("Conv2d(4, 3)", 1, "does not support `Conv2d`.*did you mean `Conv2D`"),
        ("ops.fft(LSTM(3)(Lambda(f)(x)))", 9, "does not support `LSTM`, `Lambda` and `ops.fft`"),
        ("Conv2D(4, 3, stride=2)", 14, "no option `stride`.*did you mean `strides`"),
        ("Conv2D(4, 3, padding='full')", 14, '`"valid"`, `"same"` or `"causal"`, found `"full"`'),
        ("Conv2D(4.5, 3)", 8, "`filters` of `Conv2D` must be a positive integer, found `4.5`"),
        ("Conv2D(4)", 1, "needs `kernel_size`"),
        ("Conv2D(4, 3, filters=2)", 14, "given twice"),
        ("Conv2D(filters=4, 3)", 19, "by position follows one by name"),
        ("Conv2D(4, (3, 3, 3))", 1, "one value or 2"),
        ("Conv2D(4, 9)", 1, "`conv2d` cannot take f32\\[N, 8, 8, 3\\].*as large as the window"),
        ("Conv2D(4, 3, groups=2)", 1, "as many channels as the kernel takes"),
        ("Conv1D(4, 3)", 1, "takes 3 axes"),
        ("Dense(2, activation='rleu')", 10, "did you mean `relu`"),
        ("Dense(2**30)", 1, "a variable holds at most"),
        ("Dense(2, dtype='int8')", 10, "a type of floats"),
        ("Dropout(0.5)(x, training=True)", 1, "`training`"),
        ("Add()(x)", 1, "called wrongly.*a list"),
        ("Add()([x, MaxPooling2D()(x)])", 1, "extents that are equal"),
        ("Reshape((5, -1))", 1, "cannot give 192 elements the shape"),
        ("Softmax(7)", 1, "needs the axis 7"),
        ("ReLU(name='a')(ReLU(name='a')(x))", 16, "another layer is called `a`"),
        ("ReLU", 1, "is a kind of layer"),
        ("ReLU()(y)", 8, "`y` is not defined"),
        ("return ReLU()", 8, "expected tensors, found a layer"),
        ("a, b = ReLU()(x)", 1, "2 names here, for a tensor"),
        ("x[0]", 1, "expected a list, found a tensor"),
        ("abs(x)", 5, "ops.abs"),
        ("layers.Dense(3)", 1, "a layer's name alone"),
        ("n(x)", 1, "used before it is defined"),
        ("halve(x)", 1, "takes 2 axes in `a`"),
        ("halve(Flatten()(x), step=0.5)", 1, "a value of type `i32` as `step`"),
        ("halve(Flatten()(x), rate=2)", 1, "no parameter `rate`"),
        ("return x\nReLU()", 8, "must be the last line"),
        ("for i in range(10**9) { ReLU() }", 10, "more than 100,000 terms"),
    ],
)
def test_mistakes_are_named_and_placed(refusal, line, column, words):
    message = refusal(f"{HALVE}network n(x: f32[N, 8, 8, 3]) weights random(0) {{\n{line}\n}}")
    assert f"test.lam:7:{column}\n" in message and re.search(words, message, re.DOTALL), message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("network n(x: f32[N, 4]) { Dense(3) }", "does not say where they are.*weights random"),
        ("network n(x: f32[N, 4]) { }", "calls no layers"),
        ("network n(x: f32[None, 4]) { ReLU() }", "an extent that varies has a name"),
        ("network n(x: f32[N, 4] border clamp) { ReLU() }", "cannot have a border"),
        ("network n(x: f32[N, 4]) weights zeros { ReLU() }", "expected a path in quotes"),
        ('network n(x: f32[N, 4]) weights "w.txt" { ReLU() }', "must end in"),
        ('network n = load "w.txt"', "takes a `.keras`"),
        ('network n = load "w.keras"', "w.keras is cut off.*test.lam:1:18"),
        ("network n(x: f32[N]) { ReLU() }\nschedule n for cpu { }", "is a network; only a pipeline has a schedule"),
        ("network n(x: f32[N]) { ReLU() }\npipeline p(a: u8[N]) -> (b: f32[N]) { b = n(a) }", "nothing is converted"),
        ("network n(x: f32[N]) { ReLU() }\npipeline p(a: f32[N]) -> (b: f32) { b = n(a)[0] }", "statement of its own"),
        ('network n(x: f32[N]) { ReLU() }\npipeline p() -> (b: f32) { b = "a" }', "only a network can use text"),
    ],
)
def test_mistakes_outside_the_layers(refusal, text, words):
    for name in ("w.txt", "w.keras"):
        Path(name).write_text("PK")
    assert re.search(words, refusal(text), re.DOTALL)


def test_damaged_specs_build_or_get_a_diagnostic():
    from lamina.frontends.lam import parse

    generator, built = random.Random(0), 0
    texts = [re.sub(r"(?s)(.*)\) {", r"\1) weights random(0) {", text) for text in cases.KERAS_3.values()]
    for _ in range(60):
        words = re.findall(r'"\w+"|\w+|\s+|.', generator.choice(texts))
        position = generator.choice([k for k, word in enumerate(words) if word.strip('"').isalnum()])
        words[position] = generator.choice([*(word for word in words if word.strip('"').isalnum()), "None", "-1", "[]"])
        with contextlib.suppress(lamina.Error):
            built += bool(parse("".join(words), "test.lam").build(None, {}, {}))
    assert built
