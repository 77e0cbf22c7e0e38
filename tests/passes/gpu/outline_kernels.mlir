// RUN: lamina-opt %s -p gpu-map-loops,gpu-outline-kernels | filecheck %s

// A short sum, a vector and a small table go into the kernel. A division is left to the host.
// CHECK: gpu.module @kernels
// CHECK-NEXT: memref.global "private" constant @taps
// CHECK-NEXT: gpu.func @out(%out: memref<?xf32>, %W: index, %x: f32, %from_W: index) kernel attributes {known_block_size = array<i32: 1, 1, 1>}
// CHECK-NEXT: %y = gpu.block_id x
// CHECK-DAG: memref.get_global @taps
// CHECK-DAG: arith.subi %W
// CHECK-DAG: vector.broadcast %x
// CHECK: gpu.return
// CHECK-NOT: memref.global
// CHECK: func.func @fill
// CHECK-NOT: vector.broadcast
// CHECK: %[[THIRD:.*]] = arith.floordivsi
// CHECK: gpu.launch_func @kernels::@out {{.*}} args(%out : memref<?xf32>, %W : index, %x : f32, %[[THIRD]] : index)
memref.global "private" constant @taps : memref<2xf32> = dense<[1.0, 2.0]>
func.func @fill(%out: memref<?xf32>, %x: f32, %W: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %taps = memref.get_global @taps : memref<2xf32>
  %last = arith.subi %W, %c1 : index
  %0 = arith.floordivsi %W, %c3 : index
  %v = vector.broadcast %x : f32 to vector<4xf32>
  scf.for %y = %c0 to %W step %c1 {
    %tap = memref.load %taps[%y] : memref<2xf32>
    memref.store %tap, %out[%last] : memref<?xf32>
    vector.store %v, %out[%0] : memref<?xf32>, vector<4xf32>
  } {lamina.parallel = true}
  return
}
