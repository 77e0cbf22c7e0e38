// RUN: lamina-opt %s -p hpvm-remove-dead-nodes | filecheck %s

// CHECK-LABEL: @a_chain_that_leads_nowhere
// CHECK-NEXT:    hpvm.node "kept" (out %{{[a-z_0-9]*}} = %out : memref<f32>, %{{[a-z_0-9]*}} = %v : f32) {
// CHECK-NOT:     hpvm.node
func.func @a_chain_that_leads_nowhere(%out: memref<f32>, %v: f32) {
  %first = memref.alloc() : memref<f32>
  hpvm.node "fill" (out %first, %v) {
    memref.store %v, %first[] : memref<f32>
  }
  %unused = hpvm.node "read" (in %first) {
    %w = memref.load %first[] : memref<f32>
    hpvm.output (%w)
  }
  hpvm.node "kept" (in %first, out %out, %v) {
    memref.store %v, %out[] : memref<f32>
  }
  memref.dealloc %first : memref<f32>
  return
}

// CHECK-LABEL: @only_a_later_round_reads_after_the_writer
func.func @only_a_later_round_reads_after_the_writer(%out: memref<f32>, %v: f32, %holds: i1) {
  %state = memref.alloc() : memref<f32>
  affine.for %i = 0 to 4 {
    // CHECK: hpvm.node "read"
    hpvm.node "read" (in %state, out %out) {
      memref.copy %state, %out : memref<f32> to memref<f32>
    }
    // CHECK: hpvm.node "write"
    hpvm.node "write" (out %state, %v) {
      memref.store %v, %state[] : memref<f32>
    }
  }
  // CHECK-NOT: hpvm.node "late"
  hpvm.node "late" (out %state, %v) {
    memref.store %v, %state[] : memref<f32>
  }
  // CHECK: hpvm.node "check"
  hpvm.node "check" (%holds) {
    cf.assert %holds, "it does not"
  }
  return
}
