import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import lamina


@pytest.fixture
def model():
    """Parses ONNX's text syntax. Keywords are initializers."""

    def parse(text, opset=18, **weights):
        made = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "my": 1]> {text}')
        made.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items())
        return made

    return parse


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Compiles a model, saved as `model.onnx` in the working folder, which is otherwise empty."""
    (folder := tmp_path / "folder").mkdir()
    monkeypatch.chdir(folder)

    def save_and_load(model, target="reference", **options):
        (folder / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return lamina.load("model.onnx", target=target, **options)

    return save_and_load
