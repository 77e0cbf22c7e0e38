// RUN: lamina-opt %s --affine-loop-interchange=permutation=1,0 --verify-diagnostics --mlir-print-local-scope | filecheck %s

// CHECK-LABEL: @backward_in_the_inner_loop
// CHECK-NEXT: affine.for %i
func.func @backward_in_the_inner_loop(%A: memref<64x64xi32>) {
  // expected-remark @below {{not interchanged: flow dependence on `%A` from `affine.store` at line 10 to `affine.load` at line 9, at distance (1, -1)}}
  affine.for %i = 1 to 64 {
    affine.for %j = 0 to 63 {
      %v = affine.load %A[%i - 1, %j + 1] : memref<64x64xi32>
      affine.store %v, %A[%i, %j] : memref<64x64xi32>
    }
  }
  return
}

// The same subscripts are harmless if the outer loop skips the row that it reads.
// CHECK-LABEL: @every_other_row
// CHECK-NEXT: affine.for %j = 0 to 63 {
// CHECK-NEXT:   affine.for %i = 1 to 64 step 2 {
func.func @every_other_row(%A: memref<64x64xi32>) {
  affine.for %i = 1 to 64 step 2 {
    affine.for %j = 0 to 63 {
      %v = affine.load %A[%i - 1, %j + 1] : memref<64x64xi32>
      affine.store %v, %A[%i, %j] : memref<64x64xi32>
    }
  }
  return
}

// CHECK-LABEL: @triangle
// CHECK-NEXT: affine.for %j = 0 to %n {
// CHECK-NEXT:   affine.for %i = 0 to affine_map<(d0) -> (d0 floordiv 2 + 1)>(%j) {
func.func @triangle(%A: memref<?x?xi32>, %n: index, %v: i32) {
  affine.for %i = 0 to %n {
    affine.for %j = affine_map<(i) -> (i * 2)>(%i) to %n {
      affine.store %v, %A[%i, %j] : memref<?x?xi32>
    }
  }
  return
}

func.func @remainder_in_a_bound(%A: memref<?x?xi32>, %n: index, %v: i32) {
  // expected-remark @below {{not interchanged: the bounds of its loops cannot be rewritten in the new order}}
  affine.for %i = 0 to %n {
    affine.for %j = 0 to affine_map<(i) -> (i mod 3)>(%i) {
      affine.store %v, %A[%i, %j] : memref<?x?xi32>
    }
  }
  return
}

// Moved outward, the marked loop would carry what the other did.
// CHECK-LABEL: @mark_that_stops_being_true
// CHECK-NEXT: affine.for %j
// CHECK-NOT: lamina.parallel
func.func @mark_that_stops_being_true(%A: memref<64x64xi32>) {
  affine.for %i = 1 to 64 {
    affine.for %j = 1 to 64 {
      %v = affine.load %A[%i - 1, %j - 1] : memref<64x64xi32>
      affine.store %v, %A[%i, %j] : memref<64x64xi32>
    } {lamina.parallel = true}
  }
  return
}
