import random
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import lamina

SCALED = "g (float[N, 12] x) => (float[N, 12] y) { y = Mul(x, w) }"
WEIGHTS, ONES = np.arange(12, dtype=np.float32), np.ones((1, 12), np.float32)


@pytest.fixture
def external(model):
    def make(location, **entries):
        made = model(SCALED, w=WEIGHTS)
        (tensor,) = made.graph.initializer
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": location, **entries}.items():
            tensor.external_data.add(key=key, value=str(value))
        return made

    return make


def test_external_data_may_lie_below_the_model_and_behind_a_link(load, external):
    Path("data").mkdir()
    Path("data/all").write_bytes(b"abc" + WEIGHTS.tobytes() + b"more")
    Path("link").symlink_to("data/all")
    for location in ("data/all", "./link"):
        assert load(external(location, offset=3, length=48))(ONES).tolist() == [WEIGHTS.tolist()]


def test_changed_external_data_is_read_again(load, external):
    for values in (WEIGHTS, -WEIGHTS):
        values.tofile("data")
        assert load(external("data"))(ONES).tolist() == [values.tolist()]


@pytest.mark.parametrize("location", ["../other", "{root}/other", "link", "up/other", "../folder/data"])
def test_external_data_never_comes_from_outside(location, load, external, tmp_path):
    for path in ("../other", "data"):
        WEIGHTS.tofile(path)
    Path("link").symlink_to("../other")
    Path("up").symlink_to("..")
    with pytest.raises(lamina.Error, match=r"model.onnx: the tensor `w` is in .*not a path within the model's folder"):
        load(external(location.format(root=tmp_path)))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent"}, "is in absent, and there is no such file"),
        ({"location": "."}, "is in ., and there is no such file"),
        ({"location": ""}, "expected the name of a file"),
        ({"offset": 1}, "expected 49 bytes in data, found 48"),
        ({"offset": -1}, "expected an offset"),
        ({"length": 44}, "expected a length of 48 bytes, found 44"),
    ],
)
def test_faulty_external_data(entries, cause, load, external):
    WEIGHTS.tofile("data")
    with pytest.raises(lamina.Error, match=f"model.onnx: the tensor `w` {cause}"):
        load(external(**{"location": "data", **entries}))


@pytest.mark.parametrize("extents", [[13], [2**40, 2**40], [-1], [0]])
def test_weights_must_fill_their_shape(extents, load, model):
    made = model(SCALED, w=WEIGHTS)
    made.graph.initializer[0].dims[:] = extents
    with pytest.raises(lamina.Error, match=r"model\.onnx: the tensor `w` expected"):
        load(made)


@pytest.mark.parametrize("indices", [[1, 11], [[0, 1], [0, 11]]])
def test_sparse_weights(indices, load, model):
    made, parts = (
        model(SCALED),
        (numpy_helper.from_array(np.float32([5, 7]), "w"), numpy_helper.from_array(np.int64(indices))),
    )
    made.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [1, 12]))
    assert load(made)(ONES).tolist() == [[0, 5, *[0] * 9, 7]]


def test_a_file_that_is_cut_off_anywhere_is_an_error(load, model):
    whole = model(SCALED, w=WEIGHTS)
    del whole.opset_import[1]
    for length in range(len(data := whole.SerializeToString())):
        with pytest.raises(lamina.Error, match=r"model\.onnx is not a whole ONNX model"):
            load(data[:length])


def test_damage_gives_an_error_or_a_network(load, model):
    text = """g (float[N, 2, H, 6] x) => (float[N, ?] y) <int64[2] shape = {0, -1}, float[4] scales = {1, 1, 2, 2}> {
      a = Conv<pads = [1, 1, 1, 1], strides = [2, 1], group = 2>(x, w)
      b = MaxPool<kernel_shape = [2, 2], auto_pad = "SAME_UPPER">(a)
      c = Resize<mode = "linear">(b, , scales)
      d = Transpose<perm = [0, 2, 3, 1]>(c)
      y = Reshape(d, shape)
    }"""
    data, chance, errors = model(text, w=np.ones((2, 1, 3, 3), np.float32)).SerializeToString(), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(data)
        damaged[chance.randrange(len(data))] = chance.choice([0, 1, 2, 7, 127, chance.randrange(256)])
        try:
            load(bytes(damaged))
        except lamina.Error as problem:
            errors += 1
            assert str(problem).startswith("model.onnx")
    assert 100 < errors < 300
