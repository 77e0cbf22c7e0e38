import itertools
import random

from lamina.dialects.tensor import dims

H, W = dims.size("H"), dims.size("W")


def test_bounds_see_through_quotients():
    assert dims.bounds(H - H // 2 * 2) == (0, 1)
    assert dims.bounds(H // 8 - H // 16 * 2)[0] == 0
    assert dims.maximum((dims.ceildiv(H, 2) - 1) * 2 + 3 - H, 0) + H == dims.ceildiv(H, 2) * 2 + 1


def test_bounds_hold_every_value():
    chance = random.Random(0)
    for _ in range(150):
        made = [H, W]
        for _ in range(4):
            a, b = chance.choice(made), chance.choice([*made, 0])
            made.append((a * chance.choice([1, 1, -1, 2]) - b + chance.randint(-3, 3)) // chance.choice([1, 2, 3, 4]))
        lo, hi = dims.bounds(
            dim := made[-1] * chance.choice([-3, -2, 2, 4]) + chance.choice(made) * chance.choice([1, -1])
        )
        for h, w in itertools.product((0, 1, 2, 7), (0, 5)):
            assert lo <= dims.substituted(dim, {"H": h, "W": w}) <= hi
