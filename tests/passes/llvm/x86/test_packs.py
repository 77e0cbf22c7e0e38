import numpy as np
import pytest

import lamina
from lamina.scalars import Element

NARROW = ["u8", "i8", "u16", "i16"]
ENDS = [end + step for name in NARROW for end in Element[name].limits for step in (-1, -0.5, -0.3, 0, 0.5, 1)]
FLOATS = np.resize(np.float32([*ENDS, 1.5, 2.5, -0.0, 3e9, -3e9, 1e30, np.inf, -np.inf, np.nan]), 300)


def saturated(values, element):
    return np.nan_to_num(values).clip(*Element[element].limits).astype(Element[element].dtype)


def test_conversions_saturate(check):
    whole = saturated(FLOATS.astype(np.float64), "i32")
    short = saturated(whole, "i16")
    stages = []
    for element in NARROW:
        for value, wanted in [("f[x]", FLOATS), ("round(f[x])", np.rint(FLOATS)), ("i[x]", whole), ("s[x]", short)]:
            stages.append((f"{element}[N]", f"{element}({value})", saturated(wanted.astype(np.float64), element)))
    stages.append(("u16[N]", "clamp(i[x], 0, 1023)", whole.clip(0, 1023).astype(np.uint16)))
    check("f: f32[N], i: i32[N], s: i16[N]", {"f": FLOATS, "i": whole, "s": short}, stages)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_channels_are_packed_together(channels):
    text = f"""pipeline p(f: f32[N]) -> (out: u8[N - 3, {channels}]) {{
        out[x, c] = u8(round(f[x + 3 - c]))
    }}"""
    wanted = np.stack([FLOATS[3 - c : 300 - c] for c in range(channels)], axis=1)
    np.testing.assert_array_equal(lamina.compile(text)(FLOATS), saturated(np.rint(wanted), "u8"))
