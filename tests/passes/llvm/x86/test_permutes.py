import numpy as np
import pytest

import lamina
from lamina.scalars import Element
from tests.programs.guard_pages import call_guarded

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


@pytest.mark.parametrize("element", ["u8", "i16", "f32"])
def test_channels_change_places(element):
    program = lamina.compile(f"""pipeline p(a: {element}[N, 4]) -> (out: {element}[N, 3]) {{
        out[x, c] = a[N - 1 - x, 2 - c]
    }}""")
    a = np.random.default_rng(0).permutation(4 * 70).astype(Element[element].dtype).reshape(70, 4)
    wanted = a[::-1, 2::-1].copy()
    for flush in ("start", "end"):
        np.testing.assert_array_equal(call_guarded(program, {"a": a}, [wanted], flush)[0], wanted)


def test_a_load_of_several_registers_may_be_paired_with_itself():
    program = lamina.compile("""pipeline p(a: i16[N]) -> (twice: i16[2 * N], products: i32[N - 1]) {
        twice[x] = a[x // 2]
        products[x] = wrap_i32(a[x] * a[x] + a[x] * a[x + 1])
    }
    schedule p for cpu {
        twice.vectorize(x, 64)
        products.vectorize(x, 64)
    }""")
    a = np.random.default_rng(0).permutation(300).astype(np.int16)
    twice, products = program(a)
    np.testing.assert_array_equal(twice, a.repeat(2))
    np.testing.assert_array_equal(products, a[:-1].astype(int) * (a[:-1] + a[1:]))
