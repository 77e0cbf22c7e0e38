// RUN: lamina-opt %s --affine-loop-tile='tile-sizes=8 separate' --verify-diagnostics --mlir-print-local-scope | filecheck %s

// MLIR 22 tiles this nest, and so changes its result.
// CHECK-LABEL: @backward_in_the_inner_loop
// CHECK-NEXT: affine.for %i = 1 to 64 {
// CHECK-NEXT:   affine.for %j = 0 to 63 {
func.func @backward_in_the_inner_loop(%A: memref<64x64xi32>) {
  // expected-remark @below {{not tiled: flow dependence on `%A` from `affine.store` at line 12 to `affine.load` at line 11, at distance (1, -1)}}
  affine.for %i = 1 to 64 {
    affine.for %j = 0 to 63 {
      %v = affine.load %A[%i - 1, %j + 1] : memref<64x64xi32>
      affine.store %v, %A[%i, %j] : memref<64x64xi32>
    }
  }
  return
}

// A size counts rounds, a missing one is 4, and whole tiles need no `min` and no test.
// CHECK-LABEL: @whole_tiles
// CHECK-NEXT: affine.for %i_tile = 1 to 33 step 16 {
// CHECK-NEXT:   affine.for %j_tile = 1 to 33 step 4 {
// CHECK-NEXT:     affine.for %i = {{.*}}(%i_tile) to affine_map<(d0) -> (d0 + 16)>(%i_tile) step 2 {
// CHECK-NEXT:       affine.for %j = {{.*}}(%j_tile) to affine_map<(d0) -> (d0 + 4)>(%j_tile) {
func.func @whole_tiles(%A: memref<64x64xi32>) {
  affine.for %i = 1 to 33 step 2 {
    affine.for %j = 1 to 33 {
      %v = affine.load %A[%i - 1, %j - 1] : memref<64x64xi32>
      affine.store %v, %A[%i, %j] : memref<64x64xi32>
    }
  }
  return
}

// A tile of a triangle is full where it is clear of the diagonal.
// CHECK-LABEL: @partial_tiles
// CHECK:      affine.if affine_set<(d0, d1)[s0] : (s0 - d0 - 8 >= 0, d0 - d1 - 4 >= 0)>(%i_tile, %j_tile)[%n] {
// CHECK-NEXT:   affine.for %{{.*}} to affine_map<(d0) -> (d0 + 8)>(%i_tile) {
// CHECK-NEXT:     affine.for %{{.*}} to affine_map<(d0) -> (d0 + 4)>(%j_tile) {
// CHECK:      } else {
// CHECK-NEXT:   affine.for %{{.*}} to min
// CHECK-NEXT:     affine.for %{{.*}} to min
func.func @partial_tiles(%A: memref<?x?xi32>, %n: index, %v: i32) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      affine.store %v, %A[%i, %j] : memref<?x?xi32>
    }
  }
  return
}

// CHECK-LABEL: @marks
// CHECK:      affine.for %task_tile
// CHECK-NEXT:   affine.for %task
// CHECK:        }
// CHECK-NEXT: } {lamina.parallel = true}
func.func @marks(%A: memref<64xi32>, %v: i32) {
  affine.for %task = 0 to 64 {
    affine.store %v, %A[%task] : memref<64xi32>
  } {lamina.parallel = true}
  // expected-remark @below {{not tiled: it is part of a loop marked `lamina.vectorize`}}
  affine.for %lane = 0 to 64 {
    affine.store %v, %A[%lane] : memref<64xi32>
  } {lamina.vectorize = 16}
  return
}
