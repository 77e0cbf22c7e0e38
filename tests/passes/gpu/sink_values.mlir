// RUN: lamina-opt %s -p gpu-sink-values | filecheck %s

// CHECK: %shared = arith.addi
// CHECK-NEXT: scf.if
// CHECK-NEXT: %own = arith.muli %shared
// CHECK-NEXT: memref.store %own
// CHECK: %repeated = arith.subi
// CHECK-NEXT: scf.for
gpu.module @kernels {
  gpu.func @k(%out: memref<?xi32>, %a: i32, %i: index, %n: index, %test: i1) kernel {
    %repeated = arith.subi %a, %a : i32
    %shared = arith.addi %a, %a : i32
    %own = arith.muli %shared, %a : i32
    scf.if %test {
      memref.store %own, %out[%i] : memref<?xi32>
    } else {
      memref.store %shared, %out[%i] : memref<?xi32>
    }
    scf.for %j = %i to %n step %n {
      memref.store %repeated, %out[%j] : memref<?xi32>
    }
    gpu.return
  }
}
