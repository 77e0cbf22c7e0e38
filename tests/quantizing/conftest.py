import numpy as np
import pytest

import lamina


@pytest.fixture
def network():
    """Compiles layers with random weights, by default for `reference`."""

    def compiled(body, shape="N, 8, 8, 3", target="reference", **options):
        return lamina.compile(
            f"network net(x: f32[{shape}]) weights random(0) {{\n{body}\n}}", target=target, **options
        )

    return compiled


@pytest.fixture
def images():
    return np.random.default_rng(0).normal(size=(48, 8, 8, 3)).astype(np.float32)


@pytest.fixture
def decibels():
    return lambda found, exact: 10 * np.log10(np.sum(exact**2) / (np.sum((found - exact) ** 2) or 1e-30))
