import numpy as np
import pytest

from lamina.scalars import Element

# Around each size at which a table needs another register.
SIZES = {
    "u8": [2, 15, 16, 17, 33, 64, 65, 127, 128, 129, 255, 256, 257, 700, 1024, 1025],
    "i16": [3, 32, 33, 65, 256, 300, 512, 513],
    "f32": [5, 16, 17, 33, 100, 256, 257],
    "i64": [7, 17, 128, 129],
}


@pytest.mark.parametrize("element", SIZES)
def test_every_entry_is_found(check, element):
    rng, keys = np.random.default_rng(0), np.arange(1100, dtype=np.uint16)
    tables = {f"t{n}": rng.integers(-30000, 30000, n).astype(Element[element].dtype) for n in SIZES[element]}
    parameters = ", ".join(f"{name}: {element}[{len(table)}]" for name, table in tables.items())
    stages = [
        (f"{element}[N]", f"{name}[min(keys[x], {len(table) - 1})]", table.take(keys, mode="clip"))
        for name, table in tables.items()
    ]
    check(f"keys: u16[N], {parameters}", {"keys": keys, **tables}, stages)


def test_an_index_may_have_an_offset(check):
    keys, table = np.arange(-128, 128), np.random.default_rng(0).permutation(256).astype(np.uint8)
    stages = [
        ("u8[N]", "table[keys[x] + 128]", table),
        ("u8[N]", "table[127 - keys[x]]", table[::-1]),
        ("u8[N]", "table[(keys[x] & 15) + start % 241]", table[(keys & 15) + 200]),
    ]
    check(
        "keys: i8[N], table: u8[256], start: u8", {"keys": keys.astype(np.int8), "table": table, "start": 200}, stages
    )
