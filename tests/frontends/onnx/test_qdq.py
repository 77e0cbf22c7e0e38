"""Models from ONNX Runtime's own quantizer."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import lamina
from lamina import compiler
from lamina.frontends import models
from lamina.passes.tensor import order

GRAPH = """g (float[N, 3, 8, 8] x) => (float[N, 5] y) {
  a = Conv<pads=[1, 1, 1, 1]>(x, first, bias)
  b = Relu(a)
  c = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(b)
  d = Conv<pads=[1, 1, 1, 1], group=8>(c, depthwise)
  e = Sigmoid(d)
  f = Mul(d, e)
  g = Add(f, c)
  h = Concat<axis=1>(g, d)
  i = GlobalAveragePool(h)
  j = Flatten(i)
  y = Gemm<transB=1>(j, last)
}"""
SHAPES = {"first": (8, 3, 3, 3), "bias": 8, "depthwise": (8, 1, 3, 3), "last": (5, 16)}


@pytest.mark.peers
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel", "target"),
    [
        ("QUInt8", "QInt8", True, "cpu"),
        ("QInt8", "QInt8", False, "reference"),
        ("QUInt16", "QUInt8", True, "reference"),
    ],
)
def test_a_qdq_model_runs_in_integers(activations, weights, per_channel, target, model, tmp_path, monkeypatch):
    from tests.frontends.onnx.random_graphs import decibels, oracle  # isort: skip
    from onnxruntime.quantization import QuantType, quantize_static

    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    values = {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in SHAPES.items()}
    onnx.save(model(GRAPH, opset=21, **values), "float.onnx")
    x = random.normal(size=(16, 3, 8, 8)).astype(np.float32)
    reader = SimpleNamespace(get_next=partial(next, iter([{"x": x}]), None))
    types = {"activation_type": QuantType[activations], "weight_type": QuantType[weights]}
    quantize_static("float.onnx", "qdq.onnx", reader, per_channel=per_channel, **types)
    (expected,) = oracle(onnx.load("qdq.onnx"), [x])
    assert decibels(lamina.load("qdq.onnx", target=target)(x), expected) > 50
    assert decibels(lamina.load("qdq.onnx", target="reference", strict_fp=True)(x), expected) > 60
    module, _ = models.read("qdq.onnx")
    compiler.run_passes(module, [make() for make in order.TO_IMAGE[:-1]])
    names = [op.name for op in module.walk()]
    assert names.count("tensor.dequantize") == names.count("tensor.quantize") == 1
