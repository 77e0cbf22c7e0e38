import itertools

import numpy as np
import pytest

from lamina.scalars import Element

# `pmaddubsw` takes signed bytes as weights and saturates its sums; `pmaddwd` takes signed shorts.
BYTES = [
    (77, 150, 29),
    (127, 127, 0),
    (64, 65, 0),
    (128, 1, 128),
    (254, 2, 1),
    (255, 1, 1),
    (-127, -127, 3),
    (-128, 127, 1),
]
SHORTS = [(19595, 38470, 7471), (32767, 32767, -32767), (-32768, -32768, 1), (65534, -65534, 65535)]


@pytest.mark.parametrize("element", ["u8", "i8", "u16", "i16"])
def test_weighted_sums_of_channels_are_exact(check, element):
    dtype = Element[element].dtype
    lo, hi = Element[element].limits
    corners = list(itertools.product([lo, 1, hi], repeat=3))
    pixels = np.concatenate([corners, np.random.default_rng(0).integers(lo, hi + 1, (150, 3))])
    stages = []
    for weights in BYTES + SHORTS if element == "u8" else BYTES[:2] + SHORTS:
        total = " + ".join(f"{weight} * a[x, {c}]" for c, weight in enumerate(weights))
        stages.append(("i32[N]", f"wrap_i32({total})", (pixels @ weights).astype(np.int32)))
        if weights in BYTES:
            stages.append(("u16[N]", f"wrap_u16({total} + 128)", (pixels @ weights + 128).astype(np.uint16)))
    check(f"a: {element}[N, 3]", {"a": pixels.astype(dtype)}, stages)


@pytest.mark.parametrize("element", ["u8", "u16", "i16"])
def test_weighted_sums_of_neighbours_and_of_products_are_exact(check, element):
    lo, hi = Element[element].limits
    a = np.concatenate([*itertools.product([lo, hi], repeat=3), np.random.default_rng(0).integers(lo, hi + 1, 150)])
    p, q, r = a[:-2], a[1:-1], a[2:]
    products = "a[x] * a[x + 1] + a[x + 2] * a[x + 2] + a[x] * a[x + 2] + 3 * a[x]"
    stages = [("i32[N - 2]", f"wrap_i32({products})", (p * q + r * r + p * r + 3 * p).astype(np.int32))]
    squares = "(a[x] - a[x + 1]) ** 2 + (a[x + 1] - a[x + 2]) ** 2"
    stages.append(("i32[N - 2]", f"wrap_i32({squares})", ((p - q) ** 2 + (q - r) ** 2).astype(np.int32)))
    for weights in [(1, -2, 1), *(BYTES[::3] if element == "u8" else SHORTS[2:])]:
        total = " + ".join(f"{weight} * a[x + {d}]" for d, weight in enumerate(weights))
        wanted = np.dot(weights, [p, q, r])
        stages.append(("i32[N - 2]", f"wrap_i32({total})", wanted.astype(np.int32)))
        stages.append(("u8[N - 2]", f"({total} + 5) >> 7", ((wanted + 5) >> 7).clip(0, 255).astype(np.uint8)))
    check(f"a: {element}[N]", {"a": a.astype(Element[element].dtype)}, stages)


def test_signed_and_unsigned_channels_of_one_load_keep_their_signs(check):
    a = np.random.default_rng(0).integers(0, 256, (150, 2), np.uint8)
    wanted = 300 * a[:, 0].astype(np.int8).astype(np.int32) + 500 * a[:, 1].astype(np.int32)
    check("a: u8[N, 2]", {"a": a}, [("i32[N]", "300 * wrap_i8(a[x, 0]) + 500 * a[x, 1]", wanted)])
