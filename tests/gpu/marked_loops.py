"""Hand-written `vector`-level programs with each form of marked loop, and what NumPy says that they give.

As a script it checks them all on a target, which is how Oclgrind gets to see them.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

import lamina
from lamina.backends.llvm.targets import resolve
from lamina.dialects import facts
from lamina.scalars import Element
from lamina.signature import Parameter, Signature
from lamina.target import Device

_NUMBERS = (0, 1, 2, 3, 4, 8, 15, 16, 24, 63, 64)

# Each block reverses 64 elements through a tile, three times over, with fewer threads than elements.
_REVERSE = """
%blocks = arith.floordivsi %n, %c64 : index
scf.for %b = %c0 to %blocks step %c1 {
  %base = arith.muli %b, %c64 : index
  %tile = memref.alloc(SIZE) : memref<?xi32>
  scf.for %i = %c0 to %c64 step %c1 {
    %at = arith.addi %base, %i : index
    %v = memref.load %a[%at] : memref<?xi32>
    memref.store %v, %out[%at] : memref<?xi32>
  } {lamina.gpu = "thread.x"}
  scf.for %round = %c0 to %c3 step %c1 {
    scf.for %i = %c0 to %c64 step %c1 {
      %at = arith.addi %base, %i : index
      %v = memref.load %out[%at] : memref<?xi32>
      memref.store %v, %tile[%i] : memref<?xi32>
    } {lamina.gpu = "threads"}
    scf.for %y = %c0 to %c8 step %c1 {
      %row = arith.muli %y, %c8 : index
      scf.for %x = %c0 to %c8 step %c1 {
        %i = arith.addi %row, %x : index
        %from = arith.subi %c63, %i : index
        %v = memref.load %tile[%from] : memref<?xi32>
        %at = arith.addi %base, %i : index
        memref.store %v, %out[%at] : memref<?xi32>
      } {lamina.gpu = "thread.x", lamina.rounds = 8}
    } {lamina.gpu = "thread.y"}
  }
  memref.dealloc %tile : memref<?xi32>
} {lamina.gpu = "block.AXIS", lamina.work_group = [10, 3, 1]}
"""

# Atomics count into a tile, the first thread alone makes the counts cumulative, and all read the result.
_RANKS = """
%zero = arith.constant 0 : i32
%one = arith.constant 1 : i32
scf.for %b = %c0 to %c1 step %c1 {
  %bins = memref.alloc() : memref<16xi32>
  scf.for %k = %c0 to %c16 step %c1 {
    memref.store %zero, %bins[%k] : memref<16xi32>
  } {lamina.gpu = "thread.z"}
  scf.for %i = %c0 to %n step %c1 {
    %v = memref.load %a[%i] : memref<?xi32>
    %k = arith.index_cast %v : i32 to index
    %old = memref.atomic_rmw addi %one, %bins[%k] : (i32, memref<16xi32>) -> i32
  } {lamina.gpu = "threads"}
  %total = scf.for %k = %c0 to %c16 step %c1 iter_args(%sum = %zero) -> i32 {
    %count = memref.load %bins[%k] : memref<16xi32>
    %next = arith.addi %sum, %count : i32
    memref.store %next, %bins[%k] : memref<16xi32>
    scf.yield %next : i32
  }
  %old = memref.atomic_rmw addi %total, %bins[%c0] : (i32, memref<16xi32>) -> i32
  scf.for %i = %c0 to %n step %c1 {
    %v = memref.load %a[%i] : memref<?xi32>
    %k = arith.index_cast %v : i32 to index
    %rank = memref.load %bins[%k] : memref<16xi32>
    memref.store %rank, %out[%i] : memref<?xi32>
  } {lamina.gpu = "thread.x"}
} {lamina.gpu = "block.x", lamina.work_group = [4, 2, 2]}
"""

# Each thread has a buffer whose size depends on its data.
_TRIANGLES = """
%zero = arith.constant 0 : i32
scf.for %start = %c0 to %n step %c16 {
  %stop = arith.addi %start, %c16 : index
  scf.for %i = %start to %stop step %c1 {
    %v = memref.load %a[%i] : memref<?xi32>
    %count = arith.index_cast %v : i32 to index
    %size = arith.muli %count, %c64 : index
    %own = memref.alloc(%size) : memref<?xi32>
    scf.for %k = %c0 to %size step %c1 {
      memref.store %v, %own[%k] : memref<?xi32>
    }
    %total = scf.for %k = %c0 to %size step %c1 iter_args(%sum = %zero) -> i32 {
      %term = memref.load %own[%k] : memref<?xi32>
      %next = arith.addi %sum, %term : i32
      scf.yield %next : i32
    }
    memref.store %total, %out[%i] : memref<?xi32>
  } {lamina.gpu = "thread.x"}
} {lamina.gpu = "block.x", lamina.work_group = [16, 1, 1]}
"""


def _reversed(a):
    return a.reshape(-1, 64)[:, ::-1].reshape(-1)


def _ranks(a):
    return np.cumsum(np.bincount(a, minlength=16))[a] + a.size * (a == 0)


CASES = {
    "tile": (_REVERSE.replace("SIZE", "%c64").replace("AXIS", "y"), _reversed),
    "scratch": (_REVERSE.replace("SIZE", "%n").replace("AXIS", "z"), _reversed),
    "atomics": (_RANKS, _ranks),
    "sizes from data": (_TRIANGLES, lambda a: 64 * a * a),
}


def compiled(body, target):
    a, out = (Parameter(name, Element.i32, ("N",)) for name in ("a", "out"))
    signature = facts.to_attribute(Signature("p", (a,), (out,), ("N",)).to_data())
    modest = facts.to_attribute(resolve("cpu")._replace(device=Device()).to_data())
    numbers = "\n".join(f"%c{number} = arith.constant {number} : index" for number in _NUMBERS)
    text = f"""module attributes {{lamina.level = "vector", lamina.signature = {signature},
                                  lamina.target = {modest}}} {{
      func.func @p(%a: memref<?xi32>, %out: memref<?xi32>, %N: i64, %threads: i64) {{
        %n = arith.index_cast %N : i64 to index
        {numbers}{body}
        return
      }}
    }}"""
    return lamina.compile(text, target=target)


def check(name, target, sizes=(0, 64, 320)):
    body, expected = CASES[name]
    program = compiled(body, target)
    for size in sizes:
        a = np.random.default_rng(size).integers(0, 16, size, np.int32)
        np.testing.assert_array_equal(program(a), expected(a))


if __name__ == "__main__":
    for name in CASES:
        check(name, sys.argv[1], [128])
