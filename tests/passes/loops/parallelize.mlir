// RUN: lamina-opt %s --affine-parallelize='max-nested=1 parallel-reductions' --verify-diagnostics | filecheck %s

// CHECK-LABEL: @nested
// CHECK-NEXT: affine.for %t
// CHECK-NEXT:   affine.parallel (%i) = (max(%t, 1)) to (min(symbol(%n), 64)) step (2) {
// CHECK-NEXT:     affine.for %j
func.func @nested(%A: memref<64x64xi32>, %n: index, %v: i32) {
  // expected-remark @below {{not parallelized: output dependence on `%A` from `affine.store` at line 11 to `affine.store` at line 11, at distance (1..3, 0, 0)}}
  affine.for %t = 0 to 4 {
    affine.for %i = max affine_map<(t) -> (t, 1)>(%t) to min affine_map<()[n] -> (n, 64)>()[%n] step 2 {
      affine.for %j = 0 to 64 { affine.store %v, %A[%i, %j] : memref<64x64xi32> }
    }
  }
  return
}

// CHECK-LABEL: @two_reductions
// CHECK-NEXT: %[[ZERO:.*]] = arith.constant -0.0
// CHECK-NEXT: %[[PARTS:.*]]:2 = affine.parallel (%i) = (0) to (64) reduce ("addf", "maximumf")
// CHECK:        %less = arith.subf %[[ZERO]], %v
// CHECK-NEXT:   affine.yield %less, %v
// CHECK:      arith.addf %start, %[[PARTS]]#0
// CHECK-NEXT: arith.maximumf %start, %[[PARTS]]#1
func.func @two_reductions(%A: memref<64xf32>, %start: f32) -> (f32, f32) {
  %results:2 = affine.for %i = 0 to 64 iter_args(%left = %start, %peak = %start) -> (f32, f32) {
    %v = affine.load %A[%i] : memref<64xf32>
    %less = arith.subf %left, %v : f32
    %higher = arith.maximumf %v, %peak : f32
    affine.yield %less, %higher : f32, f32
  }
  return %results#0, %results#1 : f32, f32
}

func.func @running_sum(%A: memref<64xi32>, %start: i32) {
  // expected-remark @below {{it carries a value in `iter_args` that is not a reduction}}
  %total = affine.for %i = 0 to 64 iter_args(%sum = %start) -> i32 {
    %v = affine.load %A[%i] : memref<64xi32>
    %next = arith.addi %sum, %v : i32
    affine.store %next, %A[%i] : memref<64xi32>
    affine.yield %next : i32
  }
  return
}

// MLIR's verifier takes `maxs` for no type that `arith` has.
func.func @greatest_integer(%A: memref<64xi32>, %start: i32) -> i32 {
  // expected-remark @below {{`affine.parallel` cannot reduce `i32` by `arith.maxsi`}}
  %greatest = affine.for %i = 0 to 64 iter_args(%peak = %start) -> i32 {
    %v = affine.load %A[%i] : memref<64xi32>
    %next = arith.maxsi %peak, %v : i32
    affine.yield %next : i32
  }
  return %greatest : i32
}
