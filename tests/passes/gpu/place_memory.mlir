// RUN: lamina-opt %s -p %modest_gpu,gpu-map-loops,gpu-place-memory | filecheck %s

// CHECK: %scratch = gpu.alloc
// CHECK: scf.for %first_block_x
// CHECK: gpu.launch {{.*}} workgroup(%tile : memref<3000xf32, #gpu.address_space<workgroup>>) private(%sums : memref<4xf32, #gpu.address_space<private>>)
// CHECK: %no_room = memref.view %scratch
// CHECK: %any_size = memref.view %scratch
// CHECK-NOT: memref.dealloc
// CHECK: gpu.dealloc %scratch
func.func @homes(%x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %block = %c0 to %n step %c1 {
    %tile = memref.alloc() : memref<3000xf32>
    %no_room = memref.alloc() : memref<3000xf32>
    scf.for %i = %c0 to %n step %c1 {
      %sums = memref.alloc() : memref<4xf32>
      %any_size = memref.alloc(%n) : memref<?xf32>
      memref.store %x, %any_size[%i] : memref<?xf32>
      memref.dealloc %any_size : memref<?xf32>
    } {lamina.gpu = "thread.x"}
  } {lamina.gpu = "block.x", lamina.work_group = [64, 1, 1]}
  return
}
