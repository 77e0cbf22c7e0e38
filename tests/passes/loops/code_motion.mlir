// RUN: lamina-opt %s --affine-loop-invariant-code-motion --verify-diagnostics | filecheck %s

// CHECK-LABEL: @as_far_as_it_can
// CHECK-NEXT: %q = arith.divsi %a, %b
// CHECK-NEXT: affine.store %q, %s[]
// CHECK-NEXT: affine.for %i
// CHECK-NEXT:   %x = affine.load %X[%i]
// CHECK-NEXT:   affine.for %j
// CHECK-NEXT:     affine.store %x, %Y[%i, %j]
func.func @as_far_as_it_can(%a: i32, %b: i32, %s: memref<i32>, %X: memref<8xi32>, %Y: memref<8x8xi32>) {
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %q = arith.divsi %a, %b : i32
      affine.store %q, %s[] : memref<i32>
      %x = affine.load %X[%i] : memref<8xi32>
      affine.store %x, %Y[%i, %j] : memref<8x8xi32>
    }
  }
  return
}

// CHECK-LABEL: @may_not_run
// CHECK-NEXT: %two = arith.constant
// CHECK-NEXT: %half = arith.divsi %a, %two
// CHECK-NEXT: %x = affine.load %X[3]
// CHECK-NEXT: affine.for
// CHECK-NEXT:   arith.divsi %a, %b
// CHECK-NEXT:   affine.store
func.func @may_not_run(%a: i32, %b: i32, %n: index, %s: memref<i32>, %X: memref<8xi32>) {
  affine.for %i = 0 to %n {
    %two = arith.constant 2 : i32
    %half = arith.divsi %a, %two : i32
    %x = affine.load %X[3] : memref<8xi32>
    // expected-remark @below {{not hoisted: the loop may not run, and a divisor may be zero}}
    %q = arith.divsi %a, %b : i32
    // expected-remark @below {{not hoisted: the loop may not run, and then nothing is to be stored}}
    affine.store %half, %s[] : memref<i32>
  }
  return
}

// CHECK-LABEL: @dependences
// CHECK-NEXT: %last = affine.load %X[8]
// CHECK-NEXT: affine.for
// CHECK-NEXT:   %first = affine.load %X[0]
func.func @dependences(%a: i32, %s: memref<i32>, %X: memref<9xi32>) {
  affine.for %i = 0 to 8 {
    // expected-remark @below {{not hoisted: flow dependence on `%X`}}
    %first = affine.load %X[0] : memref<9xi32>
    %last = affine.load %X[8] : memref<9xi32>
    // expected-remark @below {{not hoisted: flow dependence on `%s`}}
    %old = affine.load %s[] : memref<i32>
    // expected-remark @below {{not hoisted: flow dependence on `%s`}}
    affine.store %a, %s[] : memref<i32>
    %sum = arith.addi %first, %old : i32
    affine.store %sum, %X[%i] : memref<9xi32>
  }
  return
}

// CHECK-LABEL: @whole_loops
// CHECK-NEXT: affine.for %copy
// CHECK:      affine.for %t
// CHECK-NEXT:   affine.for %update
func.func @whole_loops(%X: memref<8xi32>, %Y: memref<8xi32>, %Z: memref<8xi32>) {
  affine.for %t = 0 to 4 {
    affine.for %copy = 0 to 8 {
      %x = affine.load %X[%copy] : memref<8xi32>
      affine.store %x, %Y[%copy] : memref<8xi32>
    }
    // expected-remark @below {{not hoisted: flow dependence on `%Z`}}
    affine.for %update = 0 to 8 {
      %z = affine.load %Z[%update] : memref<8xi32>
      %twice = arith.addi %z, %z : i32
      affine.store %twice, %Z[%update] : memref<8xi32>
    }
  }
  return
}

// CHECK-LABEL: @below_its_check
// CHECK-NEXT: affine.for
// CHECK-NEXT:   cf.assert
// CHECK-NEXT:   arith.divsi
func.func @below_its_check(%a: i32, %b: i32, %is_nonzero: i1) {
  affine.for %i = 0 to 8 {
    cf.assert %is_nonzero, "zero"
    // expected-remark @below {{not hoisted: an op before it may end the program}}
    %q = arith.divsi %a, %b : i32
  }
  return
}

// The callee cannot reach T, but it may be what checks %n.
// CHECK-LABEL: @past_a_call
// CHECK:      affine.load %T[0]
// CHECK-NEXT: affine.for
// CHECK-NEXT:   call @check
// CHECK-NEXT:   affine.load %T[symbol(%n)]
func.func @past_a_call(%n: index) {
  %T = memref.alloca() : memref<8xi32>
  affine.for %i = 0 to 8 {
    func.call @check(%n) : (index) -> ()
    %first = affine.load %T[0] : memref<8xi32>
    // expected-remark @below {{not hoisted: an op before it may end the program, and an access may be out of bounds}}
    %other = affine.load %T[symbol(%n)] : memref<8xi32>
  }
  return
}

func.func private @check(index)

// CHECK-LABEL: @new_shape_each_round
// CHECK-NEXT: affine.for
// CHECK:        memref.reshape
func.func @new_shape_each_round(%X: memref<8xi32>, %shape: memref<1xindex>) {
  affine.for %i = 0 to 8 {
    affine.store %i, %shape[0] : memref<1xindex>
    %Y = memref.reshape %X(%shape) : (memref<8xi32>, memref<1xindex>) -> memref<?xi32>
  }
  return
}
