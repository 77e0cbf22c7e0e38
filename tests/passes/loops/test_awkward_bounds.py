"""The passes keep the results of small random nests with steps, quotients, `min` and `max` in their bounds.

`LAMINA_NESTS=2000 pytest ...` takes more of them.
"""

import os
import random

import pytest

from lamina.dialects.verify import verify
from lamina.passes.loops.distribute import DistributePass
from lamina.passes.loops.interchange import InterchangePass
from lamina.passes.loops.normalize import NormalizePass
from lamina.passes.loops.parallelize import ParallelizePass
from lamina.passes.loops.tile import TilePass
from lamina.passes.loops.unroll import UnrollPass
from lamina.passes.loops.unroll_jam import UnrollJamPass
from tests.analysis.affine.small_nests import Run, generate, parse

PASSES = [
    TilePass(tile_size=2),
    TilePass(tile_sizes=(3, 2), separate=True),
    InterchangePass(),
    InterchangePass(permutation=(1, 0)),
    InterchangePass(permutation=(2, 0, 1)),
    InterchangePass(permutation=(0, 2, 1)),
    UnrollPass(unroll_factor=2, cleanup_unroll=True),
    UnrollPass(unroll_factor=3),
    UnrollPass(unroll_full_threshold=3),
    UnrollJamPass(unroll_jam_factor=2),
    UnrollJamPass(unroll_jam_factor=3),
    ParallelizePass(parallel_reductions=True),
    DistributePass(),
    NormalizePass(promote_single_iter=True),
]


def outcomes(module):
    """With the number of accesses, since a repeated round may not show in the results."""
    return [(run.outcome, len(run.events)) for run in (Run(module, n) for n in (-3, 0, 2))]


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAMINA_NESTS", 12))))
def test_results_are_kept(seed):
    rng = random.Random(seed)
    original = parse(generate(seed, has_symbol=seed % 3 > 0, is_perfect=seed % 2 == 0))
    expected = outcomes(original)
    for pipeline in [*([each] for each in PASSES), *(rng.sample(PASSES, 3) for _ in range(2))]:
        module = original.clone()
        for each in pipeline:
            each.apply(None, module)
            verify(module)
        assert outcomes(module) == expected, pipeline
