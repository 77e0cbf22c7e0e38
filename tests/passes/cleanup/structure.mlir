// RUN: lamina-opt %s --canonicalize=test-convergence --mlir-print-local-scope | filecheck %s
// RUN: lamina-opt %s --canonicalize="region-simplify=disabled top-down=false disable-patterns=short_loop" | filecheck %s --check-prefix=KEPT
// RUN: not lamina-opt %s --canonicalize="max-iterations=1 test-convergence" 2>&1 | filecheck %s --check-prefix=LIMITED

// LIMITED: did not converge within max-iterations=1

// CHECK-LABEL: @maps
// CHECK-NEXT:    affine.for %i = 0 to 128 step 32 {
// CHECK-NEXT:      affine.for %j = 0 to 32 {
// CHECK-NEXT:        affine.store %x, %m[%i * 2 + %j * 2 + symbol(%n) + 3, %j]
// CHECK-NEXT:      }
// CHECK-NEXT:    }
// CHECK-NEXT:    return
func.func @maps(%m: memref<?x?xf32>, %x: f32, %n: index) {
  %three = arith.constant 3 : index
  affine.for %i = 0 to 128 step 32 {
    affine.for %j = 0 to min affine_map<(d0) -> (32, 128 - d0)>(%i) {
      %0 = affine.apply affine_map<(d0, d1) -> (d0 + d1)>(%i, %j)
      %1 = affine.apply affine_map<(d0)[s0] -> (d0 * 2 + s0)>(%0)[%three]
      affine.if affine_set<(d0) : (d0 >= 0)>(%0) {
        affine.store %x, %m[%1 + %n, %0 mod 32] : memref<?x?xf32>
      }
    }
  }
  affine.for %i = %three to 3 {
    affine.store %x, %m[%i, %i] : memref<?x?xf32>
  }
  return
}

// CHECK-LABEL: @a_counter_cannot_be_a_symbol
// CHECK:         %[[PRODUCT:.*]] = arith.muli %i, %i
// CHECK-NEXT:    memref.store %x, %m[%[[PRODUCT]]]
func.func @a_counter_cannot_be_a_symbol(%m: memref<?xf32>, %x: f32) {
  %zero = arith.constant 0 : index
  affine.for %i = 0 to 8 {
    %0 = arith.addi %i, %zero : index
    %1 = affine.apply affine_map<(d0)[s0] -> (d0 * s0)>(%i)[%0]
    memref.store %x, %m[%1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @loops
// CHECK:         %[[LAST:.*]] = scf.for {{.*}} iter_args(%kept = %a) -> (i32) {
// CHECK-NEXT:      arith.muli %kept, %a
// CHECK-NEXT:      scf.yield
// CHECK-NEXT:    }
// CHECK-NEXT:    %[[ONCE:.*]] = arith.addi %[[LAST]], %a
// CHECK-NEXT:    return %[[ONCE]]
// KEPT-LABEL:  @loops
// KEPT:          scf.for
// KEPT:          scf.for
func.func @loops(%a: i32, %n: index) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0:3 = scf.for %i = %c0 to %n step %c1 iter_args(%dead = %a, %same = %a, %kept = %a) -> (i32, i32, i32) {
    %1 = arith.muli %dead, %kept : i32
    %2 = arith.muli %kept, %same : i32
    scf.yield %1, %same, %2 : i32, i32, i32
  }
  %3 = scf.for %i = %c0 to %c1 step %c1 iter_args(%sum = %0#2) -> i32 {
    %4 = arith.addi %sum, %0#1 : i32
    scf.yield %4 : i32
  }
  return %3 : i32
}

// CHECK-LABEL: @blocks
// CHECK-NEXT:    %[[CHOSEN:.*]] = arith.select %p, %a, %b
// CHECK-NEXT:    return %[[CHOSEN]]
// CHECK-NEXT:  }
// KEPT-LABEL:  @blocks
// KEPT:          ^never:
func.func @blocks(%p: i1, %a: i32, %b: i32) -> i32 {
  %true = arith.constant true
  cf.assert %true, "holds"
  cf.cond_br %true, ^choose, ^never
^never:
  cf.br ^end(%a : i32)
^choose:
  cf.cond_br %p, ^end(%a : i32), ^pass(%b : i32)
^pass(%passed: i32):
  cf.br ^end(%passed : i32)
^end(%result: i32):
  return %result : i32
}

// CHECK-LABEL: @endless
// CHECK:         cf.cond_br
func.func @endless(%p: i1) {
  cf.cond_br %p, ^a, ^b
^a:
  cf.br ^b
^b:
  cf.br ^a
}

// CHECK-LABEL: @buffers
// CHECK-NEXT:    %c4 = arith.constant 4 : index
// CHECK-NEXT:    %m = memref.alloc(%n) : memref<4x?xf32>
// CHECK-NEXT:    %[[X:.*]] = memref.load %m[%n, %n] : memref<4x?xf32>
// CHECK-NEXT:    return %[[X]], %c4, %n
func.func @buffers(%n: index) -> (f32, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %m = memref.alloc(%c4, %n) : memref<?x?xf32>
  %x = memref.load %m[%n, %n] : memref<?x?xf32>
  %unread = memref.alloc() : memref<f32>
  memref.store %x, %unread[] : memref<f32>
  memref.dealloc %unread : memref<f32>
  %rows = memref.dim %m, %c0 : memref<?x?xf32>
  %columns = memref.dim %m, %c1 : memref<?x?xf32>
  return %x, %rows, %columns : f32, index, index
}
