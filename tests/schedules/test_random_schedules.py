"""A quick share of `random_programs.py --schedules`."""

import functools

import pytest

from tests.programs.random_programs import compare, directive_names, scheduled_case

SEEDS = range(1, 10)
case = functools.cache(lambda seed: scheduled_case(seed, "cpu"))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_schedule_keeps_the_result(seed):
    verdict = compare(case(seed), "cpu")
    assert verdict.is_agreement, f"{verdict.detail}\nTry: random_programs.py --schedules --shrink {seed}"


def test_the_schedules_do_something():
    applied = [name for seed in SEEDS for name in directive_names(case(seed))]
    assert {"split", "fuse", "reorder", "vectorize", "parallel", "compute_at", "store_at"} <= set(applied)
    assert sum(len(case(seed).refusals) for seed in SEEDS) < len(applied) / 5
