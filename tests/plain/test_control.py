"""Loops, branches, calls and the ops that make or rename memrefs."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina


def test_branches_between_blocks_pass_numbers_and_memrefs():
    function = lamina.compile("""
    func.func @collatz(%start: i32, %a: memref<i32>, %b: memref<i32>) -> i32 {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c3 = arith.constant 3 : i32
      cf.br ^top(%start, %c0, %a, %b : i32, i32, memref<i32>, memref<i32>)
    ^done:
      return %steps : i32
    ^dead:
      cf.br ^done
    ^top(%n: i32, %steps: i32, %x: memref<i32>, %y: memref<i32>):
      memref.store %n, %x[] : memref<i32>
      %is_one = arith.cmpi eq, %n, %c1 : i32
      cf.cond_br %is_one, ^done, ^step
    ^step:
      %more = arith.addi %steps, %c1 : i32
      %half = arith.shrui %n, %c1 : i32
      %triple = arith.muli %n, %c3 : i32
      %up = arith.addi %triple, %c1 : i32
      %odd = arith.andi %n, %c1 : i32
      cf.switch %odd : i32, [
        default: ^top(%up, %more, %y, %x : i32, i32, memref<i32>, memref<i32>),
        0: ^top(%half, %more, %y, %x : i32, i32, memref<i32>, memref<i32>)
      ]
    }""")
    a, b = np.array(0, np.int32), np.array(0, np.int32)
    assert (function(27, a, b), a, b) == (111, 2, 1)


def test_structured_control_flow():
    function = lamina.compile("""
    func.func @f(%from: i8, %to: i8, %which: index) -> (i8, i8, index, i32) {
      %zero = arith.constant 0 : i8
      %two = arith.constant 2 : i8
      %sum = scf.for %i = %from to %to step %two iter_args(%s = %zero) -> i8 : i8 {
        %t = arith.addi %s, %i : i8
        scf.yield %t : i8
      }
      %count = scf.for unsigned %i = %to to %from step %two iter_args(%s = %zero) -> i8 : i8 {
        scf.yield %i : i8
      }
      %c100 = arith.constant 100 : index
      %past = scf.while (%n = %which) : (index) -> index {
        %go = arith.cmpi ult, %n, %c100 : index
        scf.condition(%go) %n : index
      } do {
      ^bb0(%n: index):
        %twice = arith.addi %n, %n : index
        scf.yield %twice : index
      }
      %case = scf.index_switch %which -> i32
      case 3 { %k = arith.constant 30 : i32
               scf.yield %k : i32 }
      default { %k = ub.poison : i32
                scf.yield %k : i32 }
      return %sum, %count, %past, %case : i8, i8, index, i32
    }""")
    assert function(-7, 4, 3) == (sum(range(-7, 4, 2)), 248 - 256, 192, 30)


def test_parallel_loops_and_their_reductions():
    function = lamina.compile("""
    func.func @f(%a: memref<?x?xi32>, %counts: memref<4xi32>) -> (i32, i32, i32) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %one = arith.constant 1 : i32
      %h = memref.dim %a, %c0 : memref<?x?xi32>
      %w = memref.dim %a, %c1 : memref<?x?xi32>
      %sum, %most = affine.parallel (%y, %x) = (1, 0) to (symbol(%h), min(symbol(%w), 5)) step (1, 2)
          reduce ("addi", "maxs") -> (i32, i32) {
        %v = affine.load %a[%y, %x] : memref<?x?xi32>
        affine.yield %v, %v : i32, i32
      }
      %total = scf.parallel (%y, %x) = (%c0, %c0) to (%h, %w) step (%c2, %c1) init (%one) -> i32 {
        %v = memref.load %a[%y, %x] : memref<?x?xi32>
        %bin = arith.index_cast %v : i32 to index
        %old = memref.atomic_rmw addi %one, %counts[%bin] : (i32, memref<4xi32>) -> i32
        scf.reduce(%v : i32) {
        ^bb0(%l: i32, %r: i32):
          %s = arith.addi %l, %r : i32
          scf.reduce.return %s : i32
        }
      }
      return %sum, %most, %total : i32, i32, i32
    }""")
    a, counts = np.random.default_rng(0).integers(0, 4, (9, 7), np.int32), np.zeros(4, np.int32)
    assert function(a, counts) == (a[1:, :5:2].sum(), a[1:, :5:2].max(), 1 + a[::2].sum())
    assert_array_equal(counts, np.bincount(a[::2].ravel()))


def test_a_loop_marked_parallel_may_have_any_bounds():
    function = lamina.compile(
        """
    func.func @f(%a: memref<?xindex>, %n: index) {
      affine.for %i = 3 to %n step 4 {
        affine.store %i, %a[%i] : memref<?xindex>
      } {lamina.parallel = true}
      return
    }""",
        threads=2,
    )
    function(a := np.zeros(50, np.int64), 48)
    assert_array_equal(a, [i if i in range(3, 48, 4) else 0 for i in range(50)])


CALLS = """
func.func private @elsewhere(f32)
func.func private @fresh(%n: index, %v: f32) -> memref<?xf32> {
  %m = memref.alloc(%n) : memref<?xf32>
  affine.for %i = 0 to %n {
    affine.store %v, %m[%i] : memref<?xf32>
  }
  return %m : memref<?xf32>
}
func.func @factorial(%n: i64, %calls: memref<1xi32>) -> i64 {
  %c1 = arith.constant 1 : i64
  %one = arith.constant 1 : i32
  %so_far = affine.load %calls[0] : memref<1xi32>
  %more = arith.addi %so_far, %one : i32
  affine.store %more, %calls[0] : memref<1xi32>
  %is_last = arith.cmpi eq, %n, %c1 : i64
  cf.cond_br %is_last, ^last, ^again
^last:
  return %c1 : i64
^again:
  %m = arith.subi %n, %c1 : i64
  %rest = call @factorial(%m, %calls) : (i64, memref<1xi32>) -> i64
  %r = arith.muli %n, %rest : i64
  return %r : i64
}
func.func @triangle(%a: memref<4x4xf32>, %v: f32) {
  affine.for %i = 0 to 4 {
    %row = func.call @fresh(%i, %v) : (index, f32) -> memref<?xf32>
    %part = memref.subview %a[%i, 0] [1, %i] [1, 1] : memref<4x4xf32> to memref<?xf32, strided<[1], offset: ?>>
    memref.copy %row, %part : memref<?xf32> to memref<?xf32, strided<[1], offset: ?>>
    memref.dealloc %row : memref<?xf32>
  }
  return
}
func.func private @calls_out(%v: f32) {
  call @elsewhere(%v) : (f32) -> ()
  return
}
"""


def test_the_entry_point_is_the_last_public_function_unless_named():
    lamina.compile(CALLS)(a := np.zeros((4, 4), np.float32), 2.0)
    assert_array_equal(a, 2 * np.tri(4, k=-1))
    fresh = lamina.compile(CALLS, entry="fresh")
    assert (fresh(3, v=0.5).tolist(), fresh(0, 1).shape) == ([0.5] * 3, (0,))
    with pytest.raises(lamina.Error, match="did you mean `fresh`"):
        lamina.compile(CALLS, entry="frehs")
    with pytest.raises(lamina.Error, match=r"(?s)@elsewhere has no body.*:36:"):
        lamina.compile(CALLS, entry="calls_out")


def test_recursion_runs_until_the_stack_is_nearly_used():
    factorial, calls = lamina.compile(CALLS, entry="factorial"), np.zeros(1, np.int32)
    assert (factorial(20, calls), calls[0]) == (math.factorial(20), 20)
    assert factorial(5000, calls) == 0
    with pytest.raises(lamina.Error, match=r"(?s)calls itself too deeply.*func.func @factorial"):
        factorial(0, calls)


def test_views_globals_and_returned_memrefs():
    function = lamina.compile("""
    memref.global "private" constant @table : memref<2x3xi16> = dense<[[1, 2, 3], [4, 5, 6]]>
    memref.global @calls : memref<index> = uninitialized
    func.func @f(%a: memref<?x?xi16>) -> (memref<3x2xi16, strided<[1, 3]>>, memref<?x2xi16>, memref<?x?xi16>, index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %table = memref.get_global @table : memref<2x3xi16>
      %turned = memref.transpose %table (i, j) -> (j, i) : memref<2x3xi16> to memref<3x2xi16, strided<[1, 3]>>
      %known = memref.cast %a : memref<?x?xi16> to memref<?x6xi16>
      %corner = memref.subview %known[1, 1] [2, 3] [1, 2]
        : memref<?x6xi16> to memref<2x3xi16, strided<[6, 2], offset: 7>>
      memref.copy %table, %corner : memref<2x3xi16> to memref<2x3xi16, strided<[6, 2], offset: 7>>
      %h = memref.dim %a, %c0 : memref<?x?xi16>
      %split = memref.expand_shape %known [[0], [1, 2]] output_shape [%h, 3, 2] : memref<?x6xi16> into memref<?x3x2xi16>
      %pairs = memref.collapse_shape %split [[0, 1], [2]] : memref<?x3x2xi16> into memref<?x2xi16>
      %calls = memref.get_global @calls : memref<index>
      %before = memref.load %calls[] : memref<index>
      %after = arith.addi %before, %c1 : index
      memref.store %after, %calls[] : memref<index>
      return %turned, %pairs, %a, %after : memref<3x2xi16, strided<[1, 3]>>, memref<?x2xi16>, memref<?x?xi16>, index
    }""")
    a, expected = np.zeros((2, 4, 6), np.int16)
    expected[1:3, 1::2] = table = np.arange(1, 7).reshape(2, 3)
    turned, pairs, same, calls = function(a)
    assert_array_equal(turned, table.T)
    assert_array_equal(pairs, expected.reshape(-1, 2))
    assert same is a and (calls, function(a)[3]) == (1, 2)


def test_buffers_that_a_loop_swaps_outlive_a_wrong_deallocation():
    function = lamina.compile("""
    func.func @fibonacci(%n: index) -> i64 {
      %zero = arith.constant 0 : i64
      %one = arith.constant 1 : i64
      %a = memref.alloc() : memref<9000xi64>
      %b = memref.alloca() : memref<9000xi64>
      affine.store %zero, %a[8999] : memref<9000xi64>
      affine.store %one, %b[8999] : memref<9000xi64>
      %last:2 = affine.for %i = 0 to %n iter_args(%x = %a, %y = %b) -> (memref<9000xi64>, memref<9000xi64>) {
        %p = affine.load %x[8999] : memref<9000xi64>
        %q = affine.load %y[8999] : memref<9000xi64>
        %r = arith.addi %p, %q : i64
        affine.store %r, %x[8999] : memref<9000xi64>
        memref.dealloc %x : memref<9000xi64>
        affine.yield %y, %x : memref<9000xi64>, memref<9000xi64>
      }
      %result = affine.load %last#0[8999] : memref<9000xi64>
      return %result : i64
    }""")
    assert [function(n) for n in (0, 1, 2, 3, 50)] == [0, 1, 1, 2, 12586269025]


def test_buffers_that_branches_and_rounds_hand_on():
    function = lamina.compile("""
    func.func @evens(%n: index) -> memref<?xindex> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %none = memref.alloc(%c0) : memref<?xindex>
      %all = scf.for %i = %c0 to %n step %c1 iter_args(%old = %none) -> memref<?xindex> {
        %size = memref.dim %old, %c0 : memref<?xindex>
        %more = arith.addi %size, %c1 : index
        %is_odd = arith.index_cast %i : index to i1
        %new = scf.if %is_odd -> memref<?xindex> {
          %same = memref.alloc(%size) : memref<?xindex>
          memref.copy %old, %same : memref<?xindex> to memref<?xindex>
          scf.yield %same : memref<?xindex>
        } else {
          %longer = memref.realloc %old(%more) : memref<?xindex> to memref<?xindex>
          memref.store %i, %longer[%size] : memref<?xindex>
          scf.yield %longer : memref<?xindex>
        }
        scf.yield %new : memref<?xindex>
      }
      return %all : memref<?xindex>
    }""")
    assert [function(n).tolist() for n in (0, 1, 40)] == [[], [0], [*range(0, 40, 2)]]


def test_a_counter_does_not_wrap_past_its_bound():
    function = lamina.compile("""
    func.func @f(%from: index, %to: index, %step: index) -> index {
      %last = scf.for %i = %from to %to step %step iter_args(%_ = %to) -> index {
        scf.yield %i : index
      }
      return %last : index
    }""")
    assert [function(0, 2**63 - 1, 2**62), function(-7, 9, 5), function(3, 1, 0)] == [2**62, 8, 1]


def test_forall_memrefs_of_vectors_and_calls_of_the_c_library():
    function = lamina.compile("""
    func.func private @powf(f32, f32) -> f32
    func.func private @erf(f64) -> f64
    func.func @f(%a: memref<?xvector<4xf32>>, %x: f32, %y: f64) -> f64 {
      %unused = llvm.mlir.undef : f64
      %power = call @powf(%x, %x) : (f32, f32) -> f32
      %powers = vector.broadcast %power : f32 to vector<2x4xf32>
      %whole = memref.alloca() : memref<vector<2x4xf32>>
      affine.store %powers, %whole[] : memref<vector<2x4xf32>>
      %rows = vector.type_cast %whole : memref<vector<2x4xf32>> to memref<2xvector<4xf32>>
      scf.forall (%i) in (2) {
        %row = memref.load %rows[%i] : memref<2xvector<4xf32>>
        memref.store %row, %a[%i] : memref<?xvector<4xf32>>
      }
      %r = call @erf(%y) : (f64) -> f64
      return %r : f64
    }""")
    assert function(a := np.zeros((3, 4), np.float32), 3, 0.5) == pytest.approx(math.erf(0.5))
    assert a.tolist() == [pytest.approx([value] * 4) for value in (27, 27, 0)]


def test_a_reinterpreted_view_stays_in_its_buffer():
    function = lamina.compile("""
    !view = memref<?x2xi8, strided<[?, 1], offset: ?>>
    func.func @f(%a: memref<3x4xi8>, %rows: index, %stride: index) -> !view {
      %row = memref.subview %a[1, 0] [1, 4] [1, 1] : memref<3x4xi8> to memref<4xi8, strided<[1], offset: 4>>
      %base, %offset, %size, %step = memref.extract_strided_metadata %row
        : memref<4xi8, strided<[1], offset: 4>> -> memref<i8>, index, index, index
      %view = memref.reinterpret_cast %base to offset: [%offset], sizes: [%rows, 2], strides: [%stride, 1]
        : memref<i8> to !view
      return %view : !view
    }""")
    a = np.arange(12, dtype=np.int8).reshape(3, 4)
    assert [function(a, *shape).tolist() for shape in ((2, 6), (2, -4), (0, 99))] == [
        [[4, 5], [10, 11]],
        [[4, 5], [0, 1]],
        [],
    ]
    for shape in (2, 7), (2, -5), (-1, 0), (5, 2**62):
        with pytest.raises(lamina.Error, match=r"(?s)outside the buffer.*:7:"):
            function(a, *shape)
