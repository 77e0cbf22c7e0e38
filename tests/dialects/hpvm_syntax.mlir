// RUN: lamina-opt %s | lamina-opt | filecheck %s
// RUN: lamina-opt %s --mlir-print-op-generic | lamina-opt | filecheck %s

// CHECK-LABEL: @graph
func.func @graph(%frame: memref<?xi32>, %counts: memref<8xi32>, %n: index) {
  %zero = arith.constant 0 : index
  // CHECK: hpvm.node "tiles" on "opencl" grid [%n, 2] (stream in %frame_1 = %frame : memref<?xi32>, inout %bins = %counts : memref<8xi32>) {
  hpvm.node "tiles" on "opencl" grid [%n, 2] (stream in %frame, inout %bins = %counts) {
    // CHECK: %own = hpvm.node "read" grid [16] (stream in
    %own = hpvm.node "read" grid [16] (stream in %frame) {
      // CHECK-NEXT: %x = hpvm.id x
      %x = hpvm.id x
      // CHECK-NEXT: %columns, %rows = hpvm.count x, y of "tiles"
      %columns, %rows = hpvm.count x, y of "tiles"
      // CHECK-NEXT: %shared = hpvm.alloc(%rows) : memref<?x4xf32>
      %shared = hpvm.alloc(%rows) : memref<?x4xf32>
      affine.for %round = 0 to %rows {
        // CHECK: hpvm.barrier
        hpvm.barrier
      }
      %value = affine.load %frame[%x] : memref<?xi32>
      // CHECK: hpvm.output (%value : i32)
      hpvm.output (%value)
    }
    // CHECK: hpvm.node "count" grid [16] (stream each %own_1 = %own : i32, inout
    hpvm.node "count" grid [16] (stream each %own, inout %bins) {
      // A node may use a name again.
      %zero = arith.constant 0 : index
      // CHECK: hpvm.atomic umax %own_1, %bins_1[%zero_1] : memref<8xi32>
      // CHECK-NEXT: hpvm.output ()
      hpvm.atomic umax %own, %bins[%zero]
    }
  }
  // CHECK: memref.load %counts[%zero]
  %first = memref.load %counts[%zero] : memref<8xi32>
  return
}
