import pytest

pytestmark = pytest.mark.peers


@pytest.mark.parametrize("seed", range(6))
def test_integers_agree_with_the_floats_that_they_replace(seed, tmp_path):
    from tests.quantizing import random_networks

    assert random_networks.check(seed, tmp_path)
