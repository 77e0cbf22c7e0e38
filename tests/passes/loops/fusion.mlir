// RUN: lamina-opt %s --affine-loop-fusion --verify-diagnostics | filecheck %s

// CHECK-LABEL: @pointwise
// CHECK-NEXT: %T = memref.alloc() : memref<1x1xf32>
// CHECK-NEXT: affine.for %i = 0 to %n
// CHECK-NEXT:   affine.for %j = 0 to 8
// CHECK-NEXT:     affine.load %X[%i, %j]
// CHECK-NEXT:     affine.store %x, %T[0, 0]
// CHECK-NEXT:     affine.load %T[0, 0]
// CHECK-NEXT:     affine.store %t, %Y[%i, %j]
func.func @pointwise(%n: index, %X: memref<?x8xf32>, %Y: memref<?x8xf32>) {
  %T = memref.alloc(%n) : memref<?x8xf32>
  affine.for %a = 0 to %n {
    affine.for %b = 0 to 8 {
      %x = affine.load %X[%a, %b] : memref<?x8xf32>
      affine.store %x, %T[%a, %b] : memref<?x8xf32>
    }
  }
  affine.for %i = 0 to %n {
    affine.for %j = 0 to 8 {
      %t = affine.load %T[%i, %j] : memref<?x8xf32>
      affine.store %t, %Y[%i, %j] : memref<?x8xf32>
    }
  }
  memref.dealloc %T : memref<?x8xf32>
  return
}

// The producer runs a row ahead, and two rows are kept.
// CHECK-LABEL: @sliding
// CHECK-NEXT: memref.alloc() : memref<2x8xf32>
// CHECK-NEXT: affine.for %i = -1 to 15
// CHECK-NEXT:   affine.for %j = 0 to 8
// CHECK-NEXT:     affine.load %X[%i + 1, %j]
// CHECK:          affine.store %square, %T[(%i + 1) mod 2, %j]
// CHECK-NEXT:     affine.if
// CHECK-NEXT:       affine.load %T[%i mod 2, %j]
func.func @sliding(%X: memref<16x8xf32>, %Y: memref<15x8xf32>) {
  %T = memref.alloc() : memref<16x8xf32>
  affine.for %a = 0 to 16 {
    affine.for %b = 0 to 8 {
      %x = affine.load %X[%a, %b] : memref<16x8xf32>
      %square = arith.mulf %x, %x : f32
      affine.store %square, %T[%a, %b] : memref<16x8xf32>
    }
  }
  affine.for %i = 0 to 15 {
    affine.for %j = 0 to 8 {
      %here = affine.load %T[%i, %j] : memref<16x8xf32>
      %below = affine.load %T[%i + 1, %j] : memref<16x8xf32>
      %sum = arith.addf %here, %below : f32
      affine.store %sum, %Y[%i, %j] : memref<15x8xf32>
    }
  }
  return
}

// Slices of two elements would double each element of X twice.
// CHECK-LABEL: @update_in_place
// CHECK-NEXT: affine.for %i = -1 to 15
// CHECK-NEXT:   %x = affine.load %X[%i + 1]
// CHECK-NEXT:   arith.addi %x, %x
// CHECK-NEXT:   affine.store %twice, %X[%i + 1]
// CHECK-NEXT:   affine.if
// CHECK-NOT:  affine.for
func.func @update_in_place(%X: memref<16xi32>, %Y: memref<15xi32>) {
  affine.for %a = 0 to 16 {
    %x = affine.load %X[%a] : memref<16xi32>
    %twice = arith.addi %x, %x : i32
    affine.store %twice, %X[%a] : memref<16xi32>
  }
  affine.for %i = 0 to 15 {
    %here = affine.load %X[%i] : memref<16xi32>
    %next = affine.load %X[%i + 1] : memref<16xi32>
    %sum = arith.addi %here, %next : i32
    affine.store %sum, %Y[%i] : memref<15xi32>
  }
  return
}

// CHECK-LABEL: @reshaped
// CHECK-NEXT: memref.alloca() : memref<1x1xf32>
// CHECK-NEXT: affine.for %i = 0 to 32
// CHECK-NEXT:   affine.load %X[%i floordiv 8, {{.*}}]
// CHECK-NEXT:   affine.store %x, %T[0, 0]
// CHECK-NEXT:   affine.load %T[0, 0]
func.func @reshaped(%X: memref<4x8xf32>, %Y: memref<32xf32>) {
  %T = memref.alloca() : memref<4x8xf32>
  affine.for %a = 0 to 4 {
    affine.for %b = 0 to 8 {
      %x = affine.load %X[%a, %b] : memref<4x8xf32>
      affine.store %x, %T[%a, %b] : memref<4x8xf32>
    }
  }
  affine.for %i = 0 to 32 {
    %t = affine.load %T[%i floordiv 8, %i mod 8] : memref<4x8xf32>
    affine.store %t, %Y[%i] : memref<32xf32>
  }
  return
}

// The caller sees T, which is right since the slices cover it.
// CHECK-LABEL: @reversed
// CHECK-NEXT: affine.for %i = 0 to %n
// CHECK-NEXT:   affine.load %X[symbol(%n) - %i - 1]
// CHECK-NEXT:   affine.store %x, %T[symbol(%n) - %i - 1]
func.func @reversed(%n: index, %X: memref<?xf32>, %T: memref<?xf32>, %Y: memref<?xf32>) {
  affine.for %a = 0 to %n {
    %x = affine.load %X[%a] : memref<?xf32>
    affine.store %x, %T[%a] : memref<?xf32>
  }
  affine.for %i = 0 to %n {
    %t = affine.load %T[symbol(%n) - %i - 1] : memref<?xf32>
    affine.store %t, %Y[%i] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @two_sums
// CHECK-NEXT: %total, %all = affine.for %i = 0 to 8 iter_args(%sum = %zero, %product = %one)
// CHECK:      arith.negf %total
func.func @two_sums(%X: memref<8xf32>, %zero: f32, %one: f32) -> (f32, f32) {
  %total = affine.for %a = 0 to 8 iter_args(%sum = %zero) -> f32 {
    %x = affine.load %X[%a] : memref<8xf32>
    %next = arith.addf %sum, %x : f32
    affine.yield %next : f32
  }
  %negated = arith.negf %total : f32
  %all = affine.for %i = 0 to 8 iter_args(%product = %one) -> f32 {
    %x = affine.load %X[%i] : memref<8xf32>
    %next = arith.mulf %product, %x : f32
    affine.yield %next : f32
  }
  return %negated, %all : f32, f32
}

// An update in place may be sliced if each of its rounds then runs just once.
// CHECK-LABEL: @reversed_update
// CHECK-NEXT: affine.for %i = 0 to 16
// CHECK-NEXT:   affine.load %X[-%i + 15]
// CHECK-NOT:  affine.for
func.func @reversed_update(%X: memref<16xi32>, %Y: memref<16xi32>) {
  affine.for %a = 0 to 16 {
    %x = affine.load %X[%a] : memref<16xi32>
    %twice = arith.addi %x, %x : i32
    affine.store %twice, %X[%a] : memref<16xi32>
  }
  affine.for %i = 0 to 16 {
    %x = affine.load %X[15 - %i] : memref<16xi32>
    affine.store %x, %Y[%i] : memref<16xi32>
  }
  return
}

// CHECK-LABEL: @update_read_twice
// CHECK-COUNT-2: affine.for
func.func @update_read_twice(%X: memref<16xi32>, %Y: memref<16xi32>) {
  affine.for %a = 0 to 16 {
    %x = affine.load %X[%a] : memref<16xi32>
    %twice = arith.addi %x, %x : i32
    affine.store %twice, %X[%a] : memref<16xi32>
  }
  // expected-remark @below {{not fused with an earlier nest: flow dependence on `%X` from `affine.store`}}
  affine.for %i = 0 to 16 {
    %x = affine.load %X[15 - %i] : memref<16xi32>
    %y = affine.load %X[%i] : memref<16xi32>
    %difference = arith.subi %x, %y : i32
    affine.store %difference, %Y[%i] : memref<16xi32>
  }
  return
}

// CHECK-LABEL: @sum_outermost
// CHECK-NEXT: affine.for %i = 0 to 8
// CHECK-NEXT:   affine.store %zero
// CHECK-NEXT:   affine.for %k = 0 to 4
func.func @sum_outermost(%X: memref<4x8xi32>, %Y: memref<8xi32>, %zero: i32) {
  affine.for %a = 0 to 8 {
    affine.store %zero, %Y[%a] : memref<8xi32>
  }
  affine.for %k = 0 to 4 {
    affine.for %i = 0 to 8 {
      %x = affine.load %X[%k, %i] : memref<4x8xi32>
      %y = affine.load %Y[%i] : memref<8xi32>
      %sum = arith.addi %x, %y : i32
      affine.store %sum, %Y[%i] : memref<8xi32>
    }
  }
  return
}

// CHECK-LABEL: @printed
// CHECK-NEXT: affine.for
// CHECK-NEXT:   affine.store
// CHECK-NEXT:   affine.load
// CHECK-NEXT:   vector.print
func.func @printed(%X: memref<8xi32>, %one: i32) {
  affine.for %a = 0 to 8 {
    affine.store %one, %X[%a] : memref<8xi32>
  }
  affine.for %i = 0 to 8 {
    %x = affine.load %X[%i] : memref<8xi32>
    vector.print %x : i32
  }
  return
}

// CHECK-LABEL: @op_between
// CHECK-COUNT-2: affine.for
func.func @op_between(%X: memref<16xi32>, %Y: memref<16xi32>, %one: i32) {
  affine.for %a = 0 to 16 {
    affine.store %one, %X[%a] : memref<16xi32>
  }
  %last = affine.load %X[15] : memref<16xi32>
  // expected-remark @below {{`affine.load` must run between them}}
  affine.for %i = 0 to 16 {
    %x = affine.load %X[%i] : memref<16xi32>
    %sum = arith.addi %x, %last : i32
    affine.store %sum, %Y[%i] : memref<16xi32>
  }
  return
}
