"""Each algorithm gives what `reference` gives, on every kind of target, with fixed extents and at any size."""

import numpy as np
import pytest

import lamina
from lamina import api, compiler
from tests.programs.guard_pages import call_guarded
from tests.programs.support import COMPILED_TARGETS

# By the kernels that they must have: the channels of the input, and the layers.
NETWORKS = {
    "product": (3, "Conv2D(16, 5, strides=2, padding='same', activation='relu'); Conv2D(11, (1, 3), dilation_rate=2)"),
    "product pool": (8, "Conv2D(12, 2, groups=2); MaxPooling2D(3, 2, padding='same'); Dense(3)"),
    "winograd": (16, "a = Conv2D(16, 3, padding='same')(x); Add()([a, x]); Conv2D(32, 3, activation='relu')"),
    "separable": (8, "Conv2D(48, 1, activation='relu6'); DepthwiseConv2D(3, 2, 'same'); Conv2D(16, 1)"),
    "depthwise": (20, "DepthwiseConv2D(5, padding='same', activation='silu'); GlobalAveragePooling2D(); Softmax()"),
    "winograd copy": (16, "a = UpSampling2D()(MaxPooling2D()(x)); Concatenate()([a, a]); Conv2D(16, 3); Flatten()"),
}


def source(name):
    channels, layers = NETWORKS[name]
    return f"network net(x: f32[N, H, W, {channels}]) weights random(1) {{\n{layers.replace('; ', chr(10))}\n}}"


def assert_agrees(program, name, shape):
    x = np.random.default_rng(0).normal(size=(*shape, NETWORKS[name][0])).astype(np.float32)
    expected = lamina.compile(source(name), target="reference")(x)
    (found,) = call_guarded(program, {"x": x}, [expected], "end")
    np.testing.assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max(initial=0), rtol=0)


@pytest.mark.parametrize("name", NETWORKS)
def test_one_compile_is_right_at_every_size(name):
    program = lamina.compile(source(name), threads=3)
    for shape in [(1, 5, 9), (0, 9, 9), (3, 6, 10), (1, 13, 31), (2, 50, 37), (9, 8, 12)]:
        assert_agrees(program, name, shape)


@pytest.mark.parametrize(("number", "name"), list(enumerate(NETWORKS)))
def test_fixed_extents_on_each_target(number, name):
    shape, target = [(1, 56, 50), (12, 6, 10)][number % 2], COMPILED_TARGETS[number % len(COMPILED_TARGETS)]
    sizes = dict(zip("NHW", shape, strict=True))
    assert_agrees(lamina.compile(source(name), target=target, sizes=sizes, threads=2), name, shape)


@pytest.mark.parametrize("name", NETWORKS)
def test_the_expected_algorithm_is_chosen(name, tmp_path):
    (path := tmp_path / "net.lam").write_text(source(name))
    text = compiler.emit(api.request_for_file(path, None, "cpu:haswell", False, None), "image")
    assert all(f"@kernel.{algorithm}" in text for algorithm in name.split())


def test_a_layer_whose_weights_outgrow_the_cache():
    text = "network net(x: f32[1, 6, 6, 256]) weights random(0) {\nConv2D(256, 3, padding='same')\nDense(1000)\n}"
    x = np.random.default_rng(0).normal(size=(1, 6, 6, 256)).astype(np.float32)
    expected = lamina.compile(text, target="reference")(x)
    np.testing.assert_allclose(lamina.compile(text, threads=2)(x), expected, atol=2e-5 * np.abs(expected).max())
