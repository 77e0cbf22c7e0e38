"""Networks that no front end's usual model looks like compile quickly, and give what `reference` gives."""

import numpy as np
import pytest

import lamina
from lamina import api, compiler, text
from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.building import Network
from lamina.scalars import F32, Element

N, H, W = map(dims.size, "NHW")
GENERATOR = np.random.default_rng(0)


def source(write, *shapes, element=F32):
    build = Network("net")
    inputs = [build.input(f"x{k}", element, shape) for k, shape in enumerate(shapes)]
    text.WeightsOutput().take(module := build.module({"out": write(build, *inputs)}), "<string>", {})
    return text.print_module(module)


def assert_agrees(program, *shapes, dtype=np.float32, **options):
    inputs = [GENERATOR.uniform(0, 4, shape).astype(dtype) for shape in shapes]
    expected = lamina.compile(program, target="reference")(*inputs)
    found = lamina.compile(program, **options)(*inputs)
    np.testing.assert_allclose(found, expected, atol=2e-5 * float(np.abs(expected).max()), rtol=0)


def at_image_level(program, tmp_path):
    (path := tmp_path / "net.mlir").write_text(program)
    return compiler.emit(api.request_for_file(path, None, "cpu", False, None), "image")


@pytest.fixture(autouse=True)
def verifying(monkeypatch):
    monkeypatch.setenv("LAMINA_VERIFY", "1")


def test_one_image_of_any_size_reads_only_the_packed_weights(tmp_path):
    def write(build, x):
        kernel = build.constant(GENERATOR.normal(size=(3, 3, 3, 32)), F32)
        return build.map("relu", build.add(layers.Conv((1, 1), (1, 1), ((0, 0), (0, 0))), x, kernel))

    program = source(write, (1, H, W, 3))
    assert at_image_level(program, tmp_path).count("image.weights") == 1
    assert_agrees(program, (1, 5, 6, 3))


def test_a_chain_of_resizes_is_not_one_expression(tmp_path):
    def write(build, x):
        for axis in (0, 1) * 4:
            x = build.add(layers.Resize("cubic", axis, 4, 3, 0, 4), x)
        return x

    assert at_image_level(source(write, (4, 4)), tmp_path).count("image.launch") == 4


def test_a_chain_of_shifts_is_not_one_expression(tmp_path):
    def write(build, x):
        for _ in range(8):
            shifts = [((0, 0), (1, -1)), ((1, -1), (0, 0))]
            x = build.map("add", *(build.add(layers.Extend(shift, "mirror"), x) for shift in shifts))
        return x

    assert at_image_level(source(write, (N, W)), tmp_path).count("image.launch") == 3


def test_a_long_concatenation_is_a_tree(tmp_path):
    program = source(lambda build, x, y: build.add(layers.Concatenate(0), *[x, y, y] * 11), (1,), (1,))
    assert at_image_level(program, tmp_path).count("image.launch") == 3
    assert_agrees(program, (1,), (1,))


@pytest.mark.parametrize("function", ["sum", "min"])
def test_an_open_axis_that_is_reduced_may_be_empty(function):
    def write(build, x):
        return build.add(layers.Reduce(function, (1,)), build.map("min", x, 2))

    assert_agrees(source(write, (N, W), element=Element.u8), (2, 0), dtype=np.uint8)


@pytest.mark.parametrize("channels, groups", [(3, 1), (16, 16)])
def test_a_convolution_of_nothing_but_padding(channels, groups):
    def write(build, x):
        kernel = build.constant(GENERATOR.normal(size=(3, 3, channels // groups, 16)), F32)
        padded = build.add(layers.Extend(((0, 0), (2, 2), (2, 2), (0, 0))), x)
        return build.map("add", build.add(layers.Conv((1, 1), (1, 1), ((0, 0), (0, 0)), groups), padded, kernel), 1)

    program = lamina.compile(source(write, (1, H, W, channels)))
    for height, width in (0, 5), (5, 0), (0, 0):
        found = program(np.ones((1, height, width, channels), np.float32))
        np.testing.assert_array_equal(found, np.ones((1, height + 2, width + 2, 16)))


def test_an_empty_array_is_not_read_with_other_extents():
    def write(build, x, y):
        return build.add(layers.Concatenate(0), build.view(x, [N // 5000, 5000]), y)

    with pytest.raises(lamina.Error, match="a reshaped operand that is not empty"):
        lamina.compile(source(write, (N,), (1, 5000)))(np.zeros(0, np.float32), np.zeros((1, 5000), np.float32))


def test_an_operand_that_makes_no_difference():
    program = source(lambda build, x, y: build.map("add", build.map("mul", x, 0), y), (9,), (9,), element=Element.i32)
    assert_agrees(program, (9,), (9,), dtype=np.int32)


def test_f16_is_normalized_before_it_is_rounded():
    def write(build, x):
        statistics = (build.constant([value], Element.f16) for value in (1.1, 0, 100, 1))
        return build.add(layers.BatchNorm(1, 0.0), build.map("add", x, 100), *statistics)

    x = np.linspace(0, 1, 8, dtype=np.float16)[:, None]
    found = lamina.compile(source(write, (8, 1), element=Element.f16))(x)
    np.testing.assert_allclose(found, (x + 100 - 100) * 1.1, atol=2e-3)


def test_strict_fp_keeps_subnormal_weights():
    def write(build, x):
        return build.add(layers.Matmul(), build.map("mul", x, 1e30), build.constant(np.full((9, 2), 1e-39), F32))

    assert_agrees(source(write, (1, 9)), (1, 9), strict_fp=True)


def test_too_many_open_sizes_are_an_error():
    program = source(lambda build, x: build.add(layers.Extend(((1, 0),) * 7), x), [*map(dims.size, "ABCDEFG")])
    with pytest.raises(lamina.Error, match="too many open sizes"):
        lamina.compile(program)


@pytest.mark.parametrize("options", [{}, {"strict_fp": True}, {"target": "cpu:scalar"}])
def test_factors_are_rounded_to_bf16(options):
    def write(build, x):
        def conv(x, shape, groups=1):
            layer = layers.Conv((1, 1), (1, 1), ((shape[0] // 2,) * 2,) * 2, groups, bf16=True)
            return build.add(layer, x, build.constant(GENERATOR.normal(size=shape), F32))

        # Each reads the input, since another's rounding error could tip a bf16 over.
        dense = build.add(layers.Matmul(bf16=True), x, build.constant(GENERATOR.normal(size=(20, 7)), F32))
        return build.add(layers.Concatenate(3), conv(x, (3, 3, 20, 32)), conv(x, (3, 3, 1, 20), 20), dense)

    assert_agrees(source(write, (N, 5, 9, 20)), (2, 5, 9, 20), **options)
