"""Matrix products, which run in blocks of registers, at sizes on either side of a block's."""

import numpy as np
import pytest

import lamina

SHAPES = [(0, 3, 4), (3, 0, 20), (1, 1, 1), (5, 7, 15), (6, 129, 16), (13, 300, 17), (47, 33, 70), (9, 5000, 33)]
FORMS = {
    "reduction": "out[i, j] = sum(a[i, k] * b[k, j] for k in range(K))",
    "update": "out[i, j] = 0\n out[i, j] += a[i, k] * b[k, j] for k in range(K)",
}


def product(form, element, result):
    signature = f"(a: {element}[M, K], b: {element}[K, N]) -> (out: {result}[M, N])"
    return lamina.compile(f"pipeline p{signature} {{ {FORMS[form]} }}")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("element", "dtype", "result"), [("f32", "f4", "f32"), ("i8", "i1", "i32")])
def test_small_integers_multiply_exactly(form, element, dtype, result):
    program, random = product(form, element, result), np.random.default_rng(0)
    for m, k, n in SHAPES:
        a, b = random.integers(-9, 10, (m, k)), random.integers(-9, 10, (k, n))
        np.testing.assert_array_equal(program(a.astype(dtype), b.astype(dtype)), a @ b)


def test_a_long_product_is_accurate():
    random = np.random.default_rng(0)
    a, b = random.random((7, 300_000), "f4"), random.random((300_000, 17), "f4")
    np.testing.assert_allclose(product("reduction", "f32", "f32")(a, b), a.astype("f8") @ b, rtol=4e-7)
