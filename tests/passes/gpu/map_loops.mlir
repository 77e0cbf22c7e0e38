// RUN: lamina-opt %s -p gpu-map-loops,dce | filecheck %s

// CHECK-LABEL: @tasks
// CHECK: gpu.launch blocks(%task, {{.*}}) in (%blocks_x = %n, %blocks_y = %[[ONE:c1_[0-9]+]], {{.*}} in (%threads_x = %[[ONE]],
// CHECK-NEXT: scf.for %j = %c0 to %n step %c1 {
// CHECK-NEXT: memref.store %x, %a[%task]
// CHECK-NEXT: }{{$}}
// CHECK-NEXT: gpu.terminator
// CHECK-NEXT: } {lamina.kernel = "fill"}
func.func @tasks(%a: memref<?xf32>, %x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %task = %c0 to %n step %c1 {
    scf.for %j = %c0 to %n step %c1 {
      memref.store %x, %a[%task] : memref<?xf32>
    } {lamina.parallel = true}
  } {lamina.parallel = true, lamina.kernel = "fill"}
  return
}

// A loop as long as the block needs no test, a shorter one is a test, and a longer one goes in steps of the block.
// CHECK-LABEL: @thread_loops
// CHECK: gpu.launch
// CHECK-NEXT: memref.store %x, %a[%thread_x]
// CHECK-NEXT: %[[IN:.*]] = arith.cmpi slt, %thread_x, %n
// CHECK-NEXT: scf.if %[[IN]] {
// CHECK-NEXT: memref.store %x, %b[%thread_x]
// CHECK: scf.for %k = %thread_x to %n step %c32_{{.*}} {
// CHECK-NOT: gpu.barrier
func.func @thread_loops(%a: memref<?xf32>, %b: memref<?xf32>, %c: memref<?xf32>, %x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  scf.for %block = %c0 to %c1 step %c1 {
    scf.for %i = %c0 to %c32 step %c1 {
      memref.store %x, %a[%i] : memref<?xf32>
    } {lamina.gpu = "thread.x"}
    scf.for %j = %c0 to %n step %c1 {
      memref.store %x, %b[%j] : memref<?xf32>
    } {lamina.gpu = "thread.x", lamina.rounds = 20}
    scf.for %k = %c0 to %n step %c1 {
      memref.store %x, %c[%k] : memref<?xf32>
    } {lamina.gpu = "threads"}
  } {lamina.gpu = "block.x", lamina.work_group = [32, 1, 1]}
  return
}

// One barrier before the tile is read, and one before the next round overwrites it. The first thread needs none
// between its own two stores.
// CHECK-LABEL: @barriers
// CHECK: %tile = memref.alloc() {lamina.shared = true}
// CHECK-NOT: gpu.barrier
// CHECK: scf.for %round
// CHECK-NOT: gpu.barrier
// CHECK: memref.store %x, %tile[%thread_x]
// CHECK-NEXT: }
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: %first = memref.load %tile[%c0]
// CHECK: arith.ori %thread_x, %thread_y
// CHECK: scf.if
// CHECK-NEXT: memref.store %first, %a[%round]
// CHECK-NEXT: memref.store %first, %a[%c0]
// CHECK-NEXT: }
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: }
// CHECK-NEXT: gpu.terminator
func.func @barriers(%a: memref<?xf32>, %x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %block = %c0 to %c1 step %c1 {
    %tile = memref.alloc() : memref<8xf32>
    scf.for %round = %c0 to %n step %c1 {
      scf.for %i = %c0 to %c8 step %c1 {
        memref.store %x, %tile[%i] : memref<8xf32>
      } {lamina.gpu = "thread.x"}
      %first = memref.load %tile[%c0] : memref<8xf32>
      memref.store %first, %a[%round] : memref<?xf32>
      memref.store %first, %a[%c0] : memref<?xf32>
    }
  } {lamina.gpu = "block.x", lamina.work_group = [8, 4, 1]}
  return
}
