// RUN: lamina-opt %s --plain-entry --plain-check | filecheck %s

// An affine access is checked before its nest, or not at all if it is safe. One that follows data is checked in place.
// CHECK-LABEL: func.func @lookup
// CHECK: cf.assert {{.*}}"`%keys` is read out of bounds, on axis 0
// CHECK-NEXT: affine.for
// CHECK-NOT: cf.assert
// CHECK: %key = affine.load
// CHECK: cf.assert {{.*}}"`%table` is read out of bounds, on axis 0
// CHECK-NEXT: memref.load
// CHECK-NEXT: affine.store
func.func @lookup(%keys: memref<?xindex>, %table: memref<4xf32>, %out: memref<8xf32>) {
  affine.for %i = 0 to 8 {
    %key = affine.load %keys[%i] : memref<?xindex>
    %v = memref.load %table[%key] : memref<4xf32>
    affine.store %v, %out[%i] : memref<8xf32>
  }
  return
}
