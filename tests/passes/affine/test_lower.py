"""What `lower-affine` and `canonicalize` make computes what upstream's own lowering does."""

import pytest

from tests.loops import oracle
from tests.passes.cleanup.random_programs import transformed

TEXT = """
#divisions = affine_map<(i, j)[s] -> ((j - i) mod s + (j - i) ceildiv s + (j - i) floordiv 3)>
func.func @f(%n: index) -> index {
  %five = arith.constant 5 : index
  %below = arith.constant -38 : index
  %size = affine.max affine_map<()[s] -> (s, 1)>()[%n]
  %d:3 = affine.delinearize_index %n into (3, %five) : index, index, index
  %e:3 = affine.delinearize_index %below into (9, 3, %five) : index, index, index
  %joined = affine.linearize_index [%d#2, %d#0, %d#1] by (%size, 7) : index
  %known = affine.linearize_index [%e#0, %e#1, %e#2] by (100, 10, 10) : index
  %r:2 = affine.parallel (%i, %j) = (max(0, symbol(%n) - 4), -1) to (min(symbol(%n), 30), 2) step (2, 1)
      reduce ("addi", "muli") -> (i64, i64) {
    %term = affine.apply #divisions(%i, %j)[%size]
    %whole = arith.index_cast %term : index to i64
    affine.yield %whole, %whole : i64, i64
  }
  %sum = arith.index_cast %r#0 : i64 to index
  %product = arith.index_cast %r#1 : i64 to index
  %all = affine.apply affine_map<(a, b, c, d) -> (a + b * 1000 + c * 1000000 + d * 7)>(%joined, %known, %sum, %product)
  return %all : index
}
"""


@pytest.mark.mlir_opt
def test_indices_and_reductions():
    lowered, folded = (transformed(TEXT, [name]) for name in ("lower-affine", "canonicalize"))
    assert "affine." not in lowered
    results = [[module.call("f", n) for n in range(-20, 40)] for module in oracle.compile_all([TEXT, lowered, folded])]
    assert results[0] == results[1] == results[2]
