// RUN: lamina-opt %s --affine-scalrep --verify-diagnostics | filecheck %s

// CHECK-LABEL: @through_a_temporary
// CHECK-NEXT: affine.for
// CHECK-NEXT:   %x = affine.load %X[%i]
// CHECK-NEXT:   %square = arith.mulf %x, %x
// CHECK-NEXT:   affine.for
// CHECK:          affine.store %square, %Y[%i, %j]
// CHECK-NOT:  memref.dealloc
func.func @through_a_temporary(%X: memref<8xf32>, %Y: memref<8x8xf32>) {
  %T = memref.alloc() : memref<9xf32>
  affine.for %i = 0 to 8 {
    %x = affine.load %X[%i] : memref<8xf32>
    %again = affine.load %X[%i] : memref<8xf32>
    %square = arith.mulf %x, %again : f32
    affine.store %square, %T[%i + 1] : memref<9xf32>
    affine.store %x, %T[%i] : memref<9xf32>
    affine.for %j = 0 to 8 {
      %next = affine.apply affine_map<(d) -> (d + 1)>(%i)
      %t = affine.load %T[%next] : memref<9xf32>
      affine.store %t, %Y[%i, %j] : memref<8x8xf32>
    }
  }
  memref.dealloc %T : memref<9xf32>
  return
}

// CHECK-LABEL: @overwritten
// CHECK-NEXT: affine.store %a, %X[1]
// CHECK-NEXT: %x = affine.load %X[symbol(%n)]
// CHECK-NEXT: affine.store %b, %X[1]
// CHECK-NEXT: affine.store %b, %Y[0]
// CHECK-NEXT: return
func.func @overwritten(%a: f32, %b: f32, %n: index, %X: memref<8xf32>, %Y: memref<8xf32>) -> f32 {
  affine.store %a, %Y[0] : memref<8xf32>
  affine.store %a, %X[1] : memref<8xf32>
  %x = affine.load %X[symbol(%n)] : memref<8xf32>
  affine.store %b, %X[1] : memref<8xf32>
  affine.store %b, %Y[0] : memref<8xf32>
  return %x : f32
}

// CHECK-LABEL: @writes_between
// CHECK:     %second = affine.load %X[1]
// CHECK:     arith.addf %a, %second
// CHECK:     call @unknown
// CHECK-NEXT: affine.load %X[0]
func.func @writes_between(%a: f32, %X: memref<8xf32>) -> f32 {
  affine.store %a, %X[0] : memref<8xf32>
  affine.store %a, %X[1] : memref<8xf32>
  affine.for %i = 1 to 8 {
    %first = affine.load %X[0] : memref<8xf32>
    // expected-remark @below {{which may be overwritten: output dependence on `%X`}}
    %second = affine.load %X[1] : memref<8xf32>
    %sum = arith.addf %first, %second : f32
    affine.store %sum, %X[%i] : memref<8xf32>
  }
  call @unknown(%X) : (memref<8xf32>) -> ()
  // expected-remark @below {{the effects of `func.call`}}
  %after = affine.load %X[0] : memref<8xf32>
  return %after : f32
}

func.func private @unknown(memref<8xf32>)

// CHECK-LABEL: @only_in_a_branch
// CHECK: affine.load
func.func @only_in_a_branch(%a: f32, %n: index, %X: memref<8xf32>) -> f32 {
  affine.if affine_set<()[n] : (n >= 0)>()[%n] {
    affine.store %a, %X[0] : memref<8xf32>
  }
  %x = affine.load %X[0] : memref<8xf32>
  return %x : f32
}
