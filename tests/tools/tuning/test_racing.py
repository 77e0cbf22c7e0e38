"""The judging of candidates, on clocks that are made up."""

import itertools
import random

import numpy as np
import pytest

from lamina.tools.tuning import racing


@pytest.fixture(autouse=True)
def _no_real_clock(monkeypatch):
    monkeypatch.setattr(racing, "_REMATCH_SECONDS", 0)


def noisy(seconds, chance, spread=0.1):
    return lambda: seconds * chance.lognormvariate(0, spread)


def test_a_real_gain_wins_and_noise_seldom_does():
    chance = random.Random(0)

    def wins(seconds, automatic=1):
        return sum(bool(racing.challenge(*(noisy(s, chance) for s in (seconds, 1, automatic)))) for _ in range(500))

    assert wins(0.7) > 490 and wins(1) < 5 and wins(1.1) == 0
    assert wins(0.7, automatic=0.65) == 0


def test_a_machine_that_speeds_up_favours_nobody():
    calls = itertools.count()

    def timer():
        return 0.97 ** next(calls) + 0.01

    assert racing.challenge(timer, timer, timer) is None


@pytest.mark.parametrize(
    ("found", "wanted", "is_close"),
    [
        ([1.000001, np.nan, np.inf, 1e-9], [1, np.nan, np.inf, 0], True),
        ([1.01, np.inf], [1, np.inf], False),
        ([np.nan], [1.0], False),
        ([1] + [0] * 200, [0] * 201, True),
        ([2] + [0] * 200, [0] * 201, False),
        ([1] * 9 + [0] * 200, [0] * 209, False),
    ],
)
def test_results_may_differ_only_by_rounding(found, wanted, is_close):
    found, wanted = np.array(found), np.array(wanted)
    assert racing.agrees(wanted, wanted, is_exact=True) and not racing.agrees(found, wanted, is_exact=True)
    assert racing.agrees(found, wanted, is_exact=False) == is_close
