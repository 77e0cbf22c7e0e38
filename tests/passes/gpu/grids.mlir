// RUN: lamina-opt %s -p %modest_gpu,gpu-map-loops,gpu-limit-grids | filecheck %s

// CHECK: scf.for %first_block_y = %{{.*}} to %n step %c65535 {
// CHECK: %[[ROWS:.*]] = arith.minsi
// CHECK-NEXT: gpu.launch {{.*}} %blocks_y = %[[ROWS]]
// CHECK-NEXT: %y = arith.addi %first_block_y, %block_y
// CHECK-NOT: scf.for
// CHECK: gpu.launch
func.func @rows(%a: memref<?xf32>, %x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %y = %c0 to %n step %c1 {
    memref.store %x, %a[%y] : memref<?xf32>
  } {lamina.gpu = "block.y"}
  scf.for %few = %c0 to %n step %c1 {
    memref.store %x, %a[%few] : memref<?xf32>
  } {lamina.gpu = "block.y", lamina.rounds = 100}
  return
}
