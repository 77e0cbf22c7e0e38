// RUN: lamina-opt %s --affine-super-vectorize="virtual-vector-size=512,256 test-fastest-varying=2,0" \
// RUN:   --mlir-print-local-scope | filecheck %s

// CHECK:      affine.for %i = 0 to 512 step 512 {
// CHECK-NEXT:   affine.for %j = 0 to 7 {
// CHECK-NEXT:     affine.for %k = 0 to 512 step 256 {
// CHECK:            vector.transfer_write %{{.*}}, %X[%i, %j, %k] {{.*}}(d0, d1, d2) -> (d0, d2)>} : vector<512x256xindex>
func.func @outer_and_inner(%X: memref<512x7x512xindex>, %n: index) {
  affine.for %i = 0 to 512 {
    affine.for %j = 0 to 7 {
      affine.for %k = 0 to 512 {
        affine.store %n, %X[%i, %j, %k] : memref<512x7x512xindex>
      }
    }
  }
  return
}
