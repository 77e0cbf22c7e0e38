// RUN: lamina-opt %s --affine-loop-distribute --verify-diagnostics | filecheck %s

// The second statement feeds the first one's next round, so its loop comes first.
// CHECK-LABEL: @backward
// CHECK-NEXT: affine.for
// CHECK-NEXT:   affine.store %v, %A
// CHECK-NEXT: }
// CHECK-NEXT: affine.for
// CHECK-NEXT:   affine.load %A
// CHECK-NEXT:   affine.store %{{.*}}, %B
func.func @backward(%A: memref<65xi32>, %B: memref<64xi32>, %v: i32) {
  affine.for %i = 0 to 64 {
    %a = affine.load %A[%i] : memref<65xi32>
    affine.store %a, %B[%i] : memref<64xi32>
    affine.store %v, %A[%i + 1] : memref<65xi32>
  }
  return
}

// CHECK-LABEL: @cycle
// CHECK:     affine.for
// CHECK-NOT: affine.for
func.func @cycle(%A: memref<65xi32>, %B: memref<64xi32>) {
  // expected-remark @below {{not distributed: its statements depend on each other: flow dependence on `%A`}}
  affine.for %i = 0 to 64 {
    %a = affine.load %A[%i] : memref<65xi32>
    affine.store %a, %B[%i] : memref<64xi32>
    %b = affine.load %B[%i] : memref<64xi32>
    affine.store %b, %A[%i + 1] : memref<65xi32>
  }
  return
}
