import numpy as np
import pytest

import lamina
from lamina.scalars import Element
from tests.programs.guard_pages import call_guarded

ELEMENTS = ["u8", "i16", "f32", "f64"]


def check(text, arguments, wanted):
    program = lamina.compile(text)
    for flush in ("start", "end"):
        for found, expected in zip(call_guarded(program, arguments, wanted, flush), wanted, strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


def random(element, *shape):
    return np.random.default_rng(0).integers(0, 100, shape).astype(Element[element].dtype)


@pytest.mark.parametrize("element", ELEMENTS)
def test_neighbours_are_found_at_both_ends_of_an_array(element):
    windows = [[0, 1], [0, 1, 2], [0, 3, 5], [0, 1, 2, 3, 4, 5, 6, 7], [0, 2, 9, 11, 16, 18]]
    table, keys = random(element, 3000), np.resize(np.uint16([0, 5000, 7, 2990, 1234]), 70)
    outputs = ", ".join(f"out{k}: i32[N]" for k in range(len(windows)))
    sums = [" + ".join(f"{d + 1} * table[min(keys[x], {2999 - w[-1]}) + {d}]" for d in w) for w in windows]
    body = "\n".join(f"out{k}[x] = i32({value})" for k, value in enumerate(sums))
    wanted = [sum((d + 1) * table[np.minimum(keys, 2999 - w[-1]) + d].astype(np.int32) for d in w) for w in windows]
    text = f"pipeline p(table: {element}[3000], keys: u16[N]) -> ({outputs}) {{\n{body}\n}}"
    check(text, {"table": table, "keys": keys}, wanted)


@pytest.mark.parametrize("element", ELEMENTS)
def test_transposes(element):
    text = f"""pipeline p(a: {element}[H, W], b: {element}[H, W, 3]) -> (c: {element}[W, H], d: {element}[W, H, 3]) {{
        c[x, y] = a[y, x]
        d[x, y, k] = b[H - 1 - y, x, k]
    }}"""
    a, b = random(element, 70, 37), random(element, 70, 37, 3)
    check(text, {"a": a, "b": b}, [a.T.copy(), b[::-1].transpose(1, 0, 2).copy()])
