// RUN: lamina-opt %s -p outline-parallel | filecheck %s
// RUN: lamina-opt %s -p outline-parallel,outline-parallel | filecheck %s

// CHECK: func.func private @fill.task0(%i: index, %x: f32, %a: memref<?xf32> {llvm.noalias})
// CHECK-NEXT: vector.broadcast %x
// CHECK-NEXT: arith.constant 1 : index
// CHECK: func.func @fill
// CHECK: scf.for %[[I:.*]] = %c0 to %n step %c1 {
// CHECK-NEXT: func.call @fill.task0(%[[I]], %x, %a)
// CHECK-NEXT: } {lamina.parallel = true}
func.func @fill(%a: memref<?xf32>, %x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %v = vector.broadcast %x : f32 to vector<4xf32>
  scf.for %i = %c0 to %n step %c1 {
    vector.store %v, %a[%i] : memref<?xf32>, vector<4xf32>
    vector.store %v, %a[%c1] : memref<?xf32>, vector<4xf32>
  } {lamina.parallel = true}
  func.return
}

// `%x` may be `%a`, but `%y` is never `%x`, and `%c` is neither.
// CHECK: @swap.task0(%i: index, %x: memref<?xi8> {llvm.noalias}, %y: memref<?xi8> {llvm.noalias})
// CHECK: @swap.task1(%i: index, %x: memref<?xi8>, %a: memref<?xi8>, %c: memref<?xi8> {llvm.noalias})
func.func @swap(%a: memref<?xi8>, %b: memref<?xi8>, %c: memref<?xi8>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %k = %c0 to %n step %c1 iter_args(%x = %b, %y = %a) -> (memref<?xi8>, memref<?xi8>) {
    scf.for %i = %c0 to %n step %c1 {
      %v = memref.load %x[%i] : memref<?xi8>
      memref.store %v, %y[%i] : memref<?xi8>
    } {lamina.parallel = true}
    scf.for %i = %c0 to %n step %c1 {
      %v = memref.load %x[%i] : memref<?xi8>
      memref.store %v, %a[%i] : memref<?xi8>
      memref.store %v, %c[%i] : memref<?xi8>
    } {lamina.parallel = true}
    scf.yield %y, %x : memref<?xi8>, memref<?xi8>
  }
  func.return
}
