// RUN: lamina-opt %s -p gpu-narrow-scalars | filecheck %s

module attributes {gpu.container_module} {
  gpu.module @kernels {
    // A stride only goes into an index, so its low bits will do. What is stored whole stays whole.
    // CHECK: gpu.func @k(%m: memref<?xi64>, %n: i32 {lamina.range = [0, 1000]}, %stride: i32, %any: i64)
    // CHECK: scf.for %y = {{.*}} to %n step {{.*}} : i32 {
    // CHECK-NEXT: %[[ROW:.*]] = arith.muli %{{y|stride}}, %{{y|stride}} : i32
    // CHECK: arith.addi {{.*}} : i64
    // CHECK: arith.addi %[[ROW]], {{.*}} overflow<nsw> : i32
    // CHECK: scf.for %{{.*}} to %any step {{.*}} : i64 {
    gpu.func @k(%m: memref<?xi64>, %n: index, %stride: index, %any: i64) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      scf.for %y = %c0 to %n step %c1 {
        %row = arith.muli %y, %stride : index
        %at = arith.addi %row, %c1 : index
        %wide = arith.index_cast %y : index to i64
        %sum = arith.addi %wide, %any : i64
        memref.store %sum, %m[%at] : memref<?xi64>
      }
      %end = arith.index_cast %any : i64 to index
      scf.for %x = %c0 to %end step %c1 {
        memref.store %any, %m[%x] : memref<?xi64>
      }
      gpu.return
    }
  }
  // CHECK-LABEL: @main
  // CHECK: args(%m : memref<?xi64>, %{{.*}} : i32, %{{.*}} : i32, %any : i64)
  func.func @main(%m: memref<?xi64>, %n: index {lamina.range = [0, 1000]}, %stride: index, %any: i64) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@k blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%m : memref<?xi64>, %n : index, %stride : index, %any : i64)
    return
  }
}
