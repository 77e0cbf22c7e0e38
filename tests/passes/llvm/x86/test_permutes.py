import numpy as np
import pytest

from lamina.scalars import Element

LENGTH = 840  # a multiple of every stride


@pytest.mark.parametrize("element", ["u8", "i16", "f32"])
def test_strided_loads_stay_inside_the_array(check, element):
    """The first of each pair starts at the array's first element, and the second at its last."""
    a = np.random.default_rng(0).permutation(LENGTH).astype(Element[element].dtype)
    stages = []
    for stride in range(1, 9):
        declared = f"{element}[{LENGTH // stride}]"
        stages.append((declared, f"a[{stride} * x]", a[::stride]))
        stages.append((declared, f"a[{LENGTH - 1} - {stride} * x]", a[::-stride]))
    check(f"a: {element}[{LENGTH}]", {"a": a}, stages)
