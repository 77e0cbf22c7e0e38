// RUN: lamina-opt %s --plain-entry --plain-flatten --split-input-file | filecheck %s

// Each round frees the buffer that it was handed.
// CHECK-LABEL: func.func @handed_on
// CHECK: scf.for {{.*}} iter_args(%[[OLD:\w+]] =
// CHECK: %new = memref.alloc
// CHECK: memref.load %[[OLD]]
// CHECK-NEXT: memref.dealloc %[[OLD]]
// CHECK: scf.yield %new
// CHECK: memref.dealloc %{{\w+}}#0
// CHECK-NOT: memref.dealloc
func.func @handed_on(%n: index, %c1: index) {
  %first = memref.alloc() : memref<f32>
  %last = scf.for %i = %c1 to %n step %c1 iter_args(%old = %first) -> memref<f32> {
    %new = memref.alloc() : memref<f32>
    %v = memref.load %old[] : memref<f32>
    memref.store %v, %new[] : memref<f32>
    scf.yield %new : memref<f32>
  }
  return
}

// -----

// The first round's buffer is read in every round, so no round may free what it was handed.
// CHECK-LABEL: func.func @still_in_use
// CHECK-NOT: memref.dealloc
// CHECK: scf.yield
func.func @still_in_use(%n: index, %c1: index) {
  %first = memref.alloc() : memref<f32>
  %last = scf.for %i = %c1 to %n step %c1 iter_args(%old = %first) -> memref<f32> {
    %new = memref.alloc() : memref<f32>
    memref.dealloc %old : memref<f32>
    memref.copy %first, %new : memref<f32> to memref<f32>
    scf.yield %new : memref<f32>
  }
  return
}

// -----

// CHECK-LABEL: func.func @the_callers
// CHECK-NOT: memref.dealloc
func.func @the_callers(%a: memref<f32>, %n: index, %c1: index) {
  %last = scf.for %i = %c1 to %n step %c1 iter_args(%old = %a) -> memref<f32> {
    %new = memref.alloc() : memref<f32>
    memref.dealloc %old : memref<f32>
    scf.yield %new : memref<f32>
  }
  return
}
