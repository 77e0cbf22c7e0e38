import itertools

import numpy as np
import pytest

import lamina
from lamina.scalars import Element

FORMS = ["(a + b + 1) >> 1", "(a + b) // 2", "abs(a - b)", "max(a - b, 0)", "min(a + b, 255)", "min(a + b, 65535)"]
PRODUCTS = ["(a * b) >> 16", "(a * b + 16384) >> 15", "(a * 77 + 128) >> 8", "(a * -77) >> 8", "(a * 200 + 128) >> 8"]


@pytest.mark.parametrize("element", ["u8", "i8", "u16", "i16"])
def test_short_forms_are_exact_at_the_ends_of_the_range(element):
    lo, hi = Element[element].limits
    a, b = np.array(list(itertools.product([lo, lo + 1, 0, 1, 2, 100, hi // 2, hi - 1, hi], repeat=2))).T
    values = [*FORMS, *(f"wrap_i16({product})" for product in PRODUCTS)]
    outputs = ", ".join(f"out{k}: i32[N]" for k in range(len(values)))
    body = "\n".join(f"out{k}[x] = f{k}(p[x], q[x])" for k in range(len(values)))
    text = "".join(f"def f{k}(a, b) = {value}\n" for k, value in enumerate(values))
    text += f"pipeline forms(p: {element}[N], q: {element}[N]) -> ({outputs}) {{\n{body}\n}}"
    found = lamina.compile(text)(*(operand.astype(Element[element].dtype) for operand in (a, b)))
    names = {"a": a, "b": b, "min": np.minimum, "max": np.maximum, "wrap_i16": lambda v: v.astype(np.int16)}
    for result, value in zip(found, values, strict=True):
        np.testing.assert_array_equal(result, eval(value, names), value)
