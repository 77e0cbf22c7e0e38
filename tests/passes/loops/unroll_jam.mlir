// RUN: lamina-opt %s --affine-loop-unroll-jam=unroll-jam-factor=2 --verify-diagnostics | filecheck %s

func.func @backward_in_the_inner_loop(%A: memref<64x64xi32>) {
  // expected-remark @below {{not unrolled and jammed: flow dependence on `%A` from `affine.store` at line 8 to `affine.load` at line 7, at distance (1, -1)}}
  affine.for %i = 1 to 64 {
    affine.for %j = 0 to 63 {
      %v = affine.load %A[%i - 1, %j + 1] : memref<64x64xi32>
      affine.store %v, %A[%i, %j] : memref<64x64xi32>
    }
  }
  return
}

// CHECK-LABEL: @further_back_than_the_factor
// CHECK-NEXT: affine.for %i = 2 to 64 step 2 {
func.func @further_back_than_the_factor(%A: memref<64x64xi32>) {
  affine.for %i = 2 to 64 {
    affine.for %j = 0 to 63 {
      %v = affine.load %A[%i - 2, %j + 1] : memref<64x64xi32>
      affine.store %v, %A[%i, %j] : memref<64x64xi32>
    }
  }
  return
}

// The next round's load, before the inner loop, would overtake this round's store, after it.
func.func @around_the_inner_loop(%A: memref<64x64xi32>, %x: memref<65xi32>) {
  // expected-remark @below {{flow dependence on `%x`}}
  affine.for %i = 0 to 64 {
    %v = affine.load %x[%i] : memref<65xi32>
    affine.for %j = 0 to 64 {
      affine.store %v, %A[%i, %j] : memref<64x64xi32>
    }
    affine.store %v, %x[%i + 1] : memref<65xi32>
  }
  return
}

// CHECK-LABEL: @sum_of_integers
// CHECK-NEXT: %[[ZERO:.*]] = arith.constant 0 : i32
// CHECK-NEXT: affine.for %i = 0 to 64 step 2 iter_args(%outer = %start)
// CHECK:        %[[ROWS:.*]]:2 = affine.for %j = 0 to 64 iter_args(%{{.*}} = %[[ZERO]], %{{.*}} = %[[ZERO]])
// CHECK:        %[[FIRST:.*]] = arith.addi %outer, %[[ROWS]]#0
// CHECK-NEXT:   arith.addi %[[FIRST]], %[[ROWS]]#1
func.func @sum_of_integers(%A: memref<64x64xi32>, %start: i32) -> i32 {
  %total = affine.for %i = 0 to 64 iter_args(%outer = %start) -> i32 {
    %row = affine.for %j = 0 to 64 iter_args(%inner = %outer) -> i32 {
      %v = affine.load %A[%i, %j] : memref<64x64xi32>
      %next = arith.addi %inner, %v : i32
      affine.yield %next : i32
    }
    affine.yield %row : i32
  }
  return %total : i32
}

func.func @sum_of_floats(%A: memref<64x64xf32>, %start: f32) -> f32 {
  // expected-remark @below {{that would reorder a reduction of floats that lacks `fastmath<reassoc>`}}
  %total = affine.for %i = 0 to 64 iter_args(%outer = %start) -> f32 {
    %row = affine.for %j = 0 to 64 iter_args(%inner = %outer) -> f32 {
      %v = affine.load %A[%i, %j] : memref<64x64xf32>
      %next = arith.addf %inner, %v : f32
      affine.yield %next : f32
    }
    affine.yield %row : f32
  }
  return %total : f32
}
