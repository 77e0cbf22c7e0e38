// RUN: lamina-opt %s --plain-raise --dce --mlir-print-local-scope | filecheck %s

// CHECK-LABEL: @tiled
// CHECK: affine.for %i = 0 to %n step 8
// CHECK-NEXT: affine.for %j = {{.*}}(%i) to min {{.*}}(%i)[%n] iter_args(%s = %zero)
// CHECK-NEXT: affine.load %a[%j * 2 + 8]
// CHECK: affine.yield
// CHECK: affine.store %sum, %a[%i * symbol(%n)]
func.func @tiled(%a: memref<?xf32>, %n: index, %zero: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %n step %c8 {
    %next = arith.addi %i, %c8 : index
    %end = arith.minsi %next, %n : index
    %sum = scf.for %j = %i to %end step %c1 iter_args(%s = %zero) -> f32 {
      %twice = arith.addi %j, %j : index
      %k = arith.addi %twice, %c8 : index
      %v = memref.load %a[%k] : memref<?xf32>
      %t = arith.addf %s, %v : f32
      scf.yield %t : f32
    }
    %row = arith.muli %i, %n : index
    memref.store %sum, %a[%row] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @not_affine
// CHECK: affine.for %i
// CHECK: %end = memref.load %a[%square]
// CHECK: scf.for %j = %c0 to %end
// CHECK-NEXT: memref.store %i, %a[%j]
// CHECK: scf.for %k = %c0 to %n step %n
// CHECK-NEXT: scf.for %l = %c0 to %k
func.func @not_affine(%a: memref<?xindex>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %square = arith.muli %i, %i : index
    %end = memref.load %a[%square] : memref<?xindex>
    scf.for %j = %c0 to %end step %c1 {
      memref.store %i, %a[%j] : memref<?xindex>
    }
  }
  scf.for %k = %c0 to %n step %n {
    scf.for %l = %c0 to %k step %c1 {
      memref.store %k, %a[%l] : memref<?xindex>
    }
  }
  return
}

// A test of counters and bounds is affine. One of any other index might overflow as a difference.
// CHECK-LABEL: @branches
// CHECK:      affine.if
// CHECK-NEXT:   affine.store
// CHECK:      scf.if
func.func @branches(%x: memref<?xf32>, %a: f32, %n: index, %limit: index) {
  %c1 = arith.constant 1 : index
  affine.for %i = 0 to %n {
    %next = arith.addi %i, %c1 : index
    %has_next = arith.cmpi slt, %next, %n : index
    %is_later = arith.cmpi sge, %i, %c1 : index
    %is_inner = arith.andi %has_next, %is_later : i1
    scf.if %is_inner {
      memref.store %a, %x[%next] : memref<?xf32>
    }
    %is_early = arith.cmpi slt, %i, %limit : index
    scf.if %is_early {
      memref.store %a, %x[%i] : memref<?xf32>
    }
  }
  return
}
