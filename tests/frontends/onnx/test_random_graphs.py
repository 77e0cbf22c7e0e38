import pytest

pytestmark = pytest.mark.peers


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_matches_onnx_runtime(seed, tmp_path):
    from tests.frontends.onnx import random_graphs

    random_graphs.check(
        *random_graphs.generate(seed), tmp_path / "model.onnx", target="cpu" if seed < 4 else "reference"
    )
