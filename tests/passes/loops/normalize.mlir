// RUN: lamina-opt %s --affine-loop-normalize=promote-single-iter --mlir-print-local-scope | filecheck %s

// CHECK-LABEL: @stepped
// CHECK-NEXT: affine.for %i = 0 to affine_map<()[s0] -> ((s0 - 2) ceildiv 3)>()[%n] {
// CHECK-NEXT:   %[[OLD:.*]] = affine.apply affine_map<(d0) -> (d0 * 3 + 2)>(%i)
// CHECK-NEXT:   %c5 = arith.constant 5 : index
// CHECK-NEXT:   affine.store %v, %A[%[[OLD]], %c5]
func.func @stepped(%A: memref<?x?xi32>, %n: index, %v: i32) {
  affine.for %i = 2 to %n step 3 {
    affine.for %j = 5 to 6 {
      affine.store %v, %A[%i, %j] : memref<?x?xi32>
    }
  }
  return
}

// CHECK-LABEL: @parallel
// CHECK-NEXT: affine.parallel (%i, %j) = (0, 0) to (7, symbol(%n) - 1) {
// CHECK-NEXT:   affine.apply affine_map<(d0) -> (d0 * 2 + 2)>(%i)
// CHECK-NEXT:   affine.apply affine_map<(d0) -> (d0 + 1)>(%j)
func.func @parallel(%A: memref<?x?xi32>, %n: index, %v: i32) {
  affine.parallel (%i, %j) = (2, 1) to (16, symbol(%n)) step (2, 1) {
    affine.store %v, %A[%i, %j] : memref<?x?xi32>
  }
  return
}
