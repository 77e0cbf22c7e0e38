import numpy as np
import pytest

import lamina
from lamina.scalars import Element

TERMS = ["a", "a > 1", "abs(a - b)", "(a - b) ** 2", "a * b"]


@pytest.mark.parametrize("element", ["u8", "i8", "i16"])
def test_sums_are_exact_at_the_ends_of_the_range(element):
    lo, hi = Element[element].limits
    a, b = np.repeat([[lo, hi, lo, hi], [lo, hi, hi, lo]], [130, 70, 33, 5], axis=1)
    text = "".join(f"def f{k}(a, b) = {term}\n" for k, term in enumerate(TERMS))
    outputs = ", ".join(f"out{k}: i64" for k in range(len(TERMS)))
    body = "\n".join(f"out{k} = sum(f{k}(p[x], q[x]) for x in range(N))" for k in range(len(TERMS)))
    program = lamina.compile(f"{text}pipeline sums(p: {element}[N], q: {element}[N]) -> ({outputs}) {{\n{body}\n}}")
    found = program(*(operand.astype(Element[element].dtype) for operand in (a, b)))
    assert list(map(int, found)) == [eval(term, {"a": a, "b": b}).sum() for term in TERMS]
