// RUN: lamina-opt %s -p gpu-launch-host-code | filecheck %s

// Neighbours share a launch, and the buffer that they read is freed after it.
// CHECK-LABEL: @merged
// CHECK: %t = gpu.alloc
// CHECK: gpu.launch
// CHECK-NEXT: memref.store %x, %t
// CHECK-NEXT: memref.load %t
// CHECK-NEXT: memref.store
// CHECK-NEXT: gpu.terminator
// CHECK: gpu.dealloc %t
// CHECK-NOT: gpu.memcpy
func.func @merged(%a: memref<?xf32>, %x: f32, %i: index) {
  %t = memref.alloc() : memref<8xf32>
  memref.store %x, %t[%i] : memref<8xf32>
  %y = memref.load %t[%i] : memref<8xf32>
  memref.dealloc %t : memref<8xf32>
  memref.store %y, %a[%i] : memref<?xf32>
  return
}

// The host needs the condition, but not the number, which stays on the device.
// CHECK-LABEL: @read_back
// CHECK-DAG: %[[NUMBERS:.*]] = gpu.alloc () : memref<1xf32>
// CHECK-DAG: %[[FLAGS:.*]] = gpu.alloc () : memref<1xi8>
// CHECK: gpu.terminator
// CHECK-NOT: memref.load
// CHECK: gpu.memcpy %[[COPY:.*]], %[[FLAGS]]
// CHECK-NEXT: memref.load %[[COPY]]
// CHECK: cf.assert
// CHECK: gpu.launch
// CHECK: memref.load %[[NUMBERS]]
func.func @read_back(%a: memref<?xf32>, %x: f32, %i: index) {
  %y = memref.load %a[%i] : memref<?xf32>
  %ok = arith.cmpf olt, %x, %y : f32
  cf.assert %ok, "too small"
  %z = arith.addf %x, %y : f32
  memref.store %z, %a[%i] : memref<?xf32>
  return
}
