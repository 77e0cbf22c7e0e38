// RUN: lamina-opt %s -p plain-entry,%avx2,hpvm-to-loops | filecheck %s
// RUN: lamina-opt %s -p plain-entry,%modest_gpu,hpvm-to-loops | filecheck %s --check-prefix=GPU
// RUN: lamina compile %s --target cpu:haswell --emit vector | filecheck %s --check-prefix=VECTOR
// RUN: lamina compile %s --emit gpu | filecheck %s --check-prefix=KERNEL

// What is loaded before the barrier gets a cell, and the index is computed again.
// CHECK:      scf.for %block_x
// CHECK:        %own = memref.alloc() {lamina.cell = true} : memref<20xf32>
// CHECK:        %shared = memref.alloc() : memref<20xf32>
// CHECK:        scf.for %[[X:thread_x[_0-9]*]] =
// CHECK:          memref.store %{{.*}}, %own[%[[X]]]
// CHECK:        } {{.*}}lamina.gpu = "thread.x"
// CHECK:        scf.for %[[X2:thread_x[_0-9]*]] =
// CHECK-NEXT:     memref.load %own[%[[X2]]]
// CHECK:        } {{.*}}lamina.gpu = "thread.x"
// CHECK:      } {{.*}}lamina.gpu = "block.x"{{.*}}lamina.kernel = "rows"}

// GPU: memref.alloc() {lamina.shared = false} : memref<f32>
// GPU: lamina.work_group = [20, 1, 1]

// VECTOR: vector.load {{.*}} vector<8xf32>
// VECTOR: vector.store {{.*}} vector<8xf32>
// VECTOR: lamina.parallel = true

// KERNEL:     gpu.func @rows({{.*}} workgroup({{.*}} private(
// KERNEL:     gpu.barrier
// KERNEL-NOT: gpu.barrier
func.func @mirror(%a: memref<?x20xf32>) {
  %c0 = arith.constant 0 : index
  %rows = memref.dim %a, %c0 : memref<?x20xf32>
  hpvm.node "rows" grid [%rows] (inout %a) {
    hpvm.node "points" grid [20] (inout %a) {
      %x = hpvm.id x
      %row = hpvm.id x of "rows"
      %shared = hpvm.alloc : memref<20xf32>
      %own = affine.load %a[%row, %x] : memref<?x20xf32>
      affine.store %own, %shared[%x] : memref<20xf32>
      hpvm.barrier
      %other = affine.load %shared[19 - %x] : memref<20xf32>
      %sum = arith.addf %own, %other : f32
      affine.store %sum, %a[%row, %x] : memref<?x20xf32>
    }
  }
  return
}
