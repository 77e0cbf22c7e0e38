// RUN: lamina-opt %s --affine-loop-unroll='unroll-factor=3' --verify-diagnostics --mlir-print-local-scope | filecheck %s

// The clean-up loop must not run where %n is negative.
// CHECK-LABEL: @symbolic
// CHECK-NEXT: affine.for %i = 0 to affine_map<()[s0] -> ((s0 floordiv 3) * 3)>()[%n] step 3 {
// CHECK-COUNT-3: affine.store
// CHECK:      affine.for %{{.*}} = max affine_map<()[s0] -> ((s0 floordiv 3) * 3, 0)>()[%n] to %n {
func.func @symbolic(%A: memref<?xi32>, %n: index, %v: i32) {
  affine.for %i = 0 to %n {
    affine.store %v, %A[%i] : memref<?xi32>
  }
  return
}

// CHECK-LABEL: @one_round_left
// CHECK-NEXT: affine.for %i = 1 to 13 step 6 {
// CHECK:      }
// CHECK-NEXT: %c13 = arith.constant 13 : index
// CHECK-NEXT: affine.store %v, %A[%c13]
func.func @one_round_left(%A: memref<16xi32>, %v: i32) {
  affine.for %i = 1 to 14 step 2 {
    affine.store %v, %A[%i] : memref<16xi32>
  }
  return
}

// No affine bound says where the whole groups end.
// CHECK-LABEL: @two_upper_bounds
// CHECK-NEXT: affine.for %[[GROUP:.*]] = 0 to min {{.*}} step 3 {
// CHECK-NEXT:   affine.if
// CHECK-COUNT-3:  affine.store
// CHECK:        } else {
// CHECK-NEXT:     affine.for %{{.*}} = affine_map<(d0) -> (d0)>(%[[GROUP]]) to min
func.func @two_upper_bounds(%A: memref<?xi32>, %n: index, %m: index, %v: i32) {
  affine.for %i = 0 to min affine_map<()[n, m] -> (n, m)>()[%n, %m] {
    affine.store %v, %A[%i] : memref<?xi32>
  }
  return
}

func.func @too_short(%A: memref<2xi32>, %v: i32) {
  // expected-remark @below {{not unrolled: it has fewer than 3 rounds}}
  affine.for %i = 0 to 2 {
    affine.store %v, %A[%i] : memref<2xi32>
  }
  return
}
