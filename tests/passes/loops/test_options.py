"""The options that the lit tests leave out, by the shape of the loops that they give."""

import pytest

from lamina.analysis.affine import nests
from lamina.passes import remarks
from lamina.passes.loops.interchange import InterchangePass
from lamina.passes.loops.parallelize import ParallelizePass
from lamina.passes.loops.tile import TilePass
from lamina.passes.loops.unroll import UnrollPass
from lamina.passes.loops.unroll_jam import UnrollJamPass
from tests.analysis.affine.small_nests import loops_of, parse


def transposition(rows, columns):
    return parse(f"""func.func @f(%A: memref<?x?xf64>, %B: memref<?x?xf64>) {{
      affine.for %i = 0 to {rows} {{
        affine.for %j = 0 to {columns} {{
          %v = affine.load %A[%i, %j] : memref<?x?xf64>
          affine.store %v, %B[%j, %i] : memref<?x?xf64>
        }}
      }}
      return
    }}""")


@pytest.mark.parametrize(
    ("transformation", "shape", "steps", "stores"),
    [
        (TilePass(), (1000, 1000), [128, 128, 1, 1], 1),
        (TilePass(cache_size=16), (1000, 1000), [32, 32, 1, 1], 1),
        (TilePass(cache_size=0), (1000, 1000), [4, 4, 1, 1], 1),
        (TilePass(), (1000, 16), [256, 8, 1, 1], 1),
        (TilePass(tile_size=5, tile_sizes=(2, 3)), (100, 100), [5, 5, 1, 1], 1),
        (UnrollPass(), (3, 10), [1, 4, 1], 5),
        (UnrollPass(cleanup_unroll=True), (3, 10), [1, 4], 6),
        (UnrollPass(unroll_up_to_factor=True), (10, 3), [1], 3),
        (UnrollPass(unroll_factor=-1), (3, 10), [1], 10),
        (UnrollPass(unroll_factor=-1), (3, 0), [1], 0),
        (UnrollPass(unroll_full=True, unroll_num_reps=2), (3, 10), [], 30),
        (UnrollPass(unroll_factor=2, unroll_num_reps=10**9), (1, 8), [1], 8),
        (UnrollPass(unroll_factor=-1, unroll_full_threshold=3), (3, 10), [1, 1, 1], 3),
        (UnrollJamPass(), (10, 10), [4, 1, 1, 1], 5),
    ],
)
def test_shape(transformation, shape, steps, stores):
    transformation.apply(None, module := transposition(*shape))
    assert [nests.step(loop) for loop in loops_of(module)] == steps
    assert sum(op.name == "affine.store" for op in module.walk()) == stores
    assert all(
        op.location.line.data in range(2, 6) for op in module.walk() if op.name.endswith(("for", "apply", "store"))
    )


def test_unrolling_is_limited():
    heard = []
    with remarks.heard_by(lambda severity, op, text: heard.append(text)):
        UnrollPass(unroll_factor=-1).apply(None, transposition(1, 10**9))
    assert heard == ["not unrolled: 1000000000 copies of its body would have more than 100000 operations"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (TilePass, {"tile_size": -1}),
        (TilePass, {"tile_sizes": (4, 0)}),
        (InterchangePass, {"permutation": (1, 1)}),
        (UnrollPass, {"unroll_factor": 0}),
        (UnrollJamPass, {"unroll_jam_factor": 0}),
        (ParallelizePass, {"max_nested": -1}),
    ],
)
def test_bad_options(kind, options):
    with pytest.raises(ValueError, match="expected"):
        kind(**options)
