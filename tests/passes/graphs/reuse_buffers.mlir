// RUN: lamina-opt %s -p hpvm-reuse-buffers | filecheck %s

// CHECK-LABEL: @chain
// CHECK-NEXT:    %a = memref.alloc(%n)
// CHECK-NEXT:    %c = memref.alloc(%n)
// CHECK-NEXT:    %other = memref.alloc(%m)
// CHECK-NOT:     memref.alloc
func.func @chain(%in: memref<?xf32>, %out: memref<?xf32>, %n: index, %m: index) {
  %a = memref.alloc(%n) : memref<?xf32>
  %b = memref.alloc(%n) : memref<?xf32>
  %c = memref.alloc(%n) : memref<?xf32>
  %d = memref.alloc(%n) : memref<?xf32>
  %other = memref.alloc(%m) : memref<?xf32>
  hpvm.node "first" grid [%n] (in %from = %in, out %to = %a) {
    %x = hpvm.id x
    %v = affine.load %from[%x] : memref<?xf32>
    affine.store %v, %to[%x] : memref<?xf32>
  }
  // CHECK: "pointwise" grid [%n] (inout %{{[a-z_0-9]*}} = %a : memref<?xf32>) {
  hpvm.node "pointwise" grid [%n] (in %from = %a, out %to = %b) {
    %x = hpvm.id x
    %v = affine.load %from[%x] : memref<?xf32>
    affine.store %v, %to[%x] : memref<?xf32>
  }
  // Another instance may have written the neighbour.
  // CHECK: "shift" grid [%n] (in %{{.*}} = %a : memref<?xf32>, out %{{.*}} = %c :
  hpvm.node "shift" grid [%n] (in %from = %b, out %to = %c) {
    %x = hpvm.id x
    %v = affine.load %from[%x floordiv 2] : memref<?xf32>
    affine.store %v, %to[%x] : memref<?xf32>
  }
  // CHECK: "again" grid [%n] (in %{{.*}} = %c : memref<?xf32>, out %{{.*}} = %a :
  hpvm.node "again" grid [%n] (in %from = %c, out %to = %d) {
    %x = hpvm.id x
    %v = affine.load %from[0] : memref<?xf32>
    affine.store %v, %to[%x] : memref<?xf32>
  }
  // CHECK: "resize" grid [%n] (in %{{.*}} = %a : memref<?xf32>, out %{{.*}} = %other :
  hpvm.node "resize" grid [%n] (in %from = %d, out %to = %other) {
    %x = hpvm.id x
    %v = affine.load %from[%x] : memref<?xf32>
    affine.store %v, %to[%x] : memref<?xf32>
  }
  hpvm.node "last" grid [%n] (in %from = %other, out %to = %out) {
    %x = hpvm.id x
    %v = affine.load %from[%x] : memref<?xf32>
    affine.store %v, %to[%x] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @a_load_after_a_store
// CHECK-COUNT-2: memref.alloc
func.func @a_load_after_a_store(%in: memref<?xf32>, %n: index) {
  %a = memref.alloc(%n) : memref<?xf32>
  %b = memref.alloc(%n) : memref<?xf32>
  hpvm.node "first" grid [%n] (in %from = %in, out %to = %a) {
    %x = hpvm.id x
    %v = affine.load %from[%x] : memref<?xf32>
    affine.store %v, %to[%x] : memref<?xf32>
  }
  hpvm.node "twice" grid [%n] (in %a, out %b) {
    %x = hpvm.id x
    affine.for %i = 0 to 2 {
      %v = affine.load %a[%x] : memref<?xf32>
      %w = arith.addf %v, %v : f32
      affine.store %w, %b[%x] : memref<?xf32>
    }
  }
  return
}
