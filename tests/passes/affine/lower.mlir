// RUN: lamina-opt %s -p lower-affine | filecheck %s

// CHECK-LABEL: @bounds_and_attributes
// CHECK: %[[LO:.*]] = arith.maxsi
// CHECK: %[[HI:.*]] = arith.minsi
// CHECK: %[[STEP:.*]] = arith.constant 2 : index
// CHECK-NEXT: scf.for %{{.*}} = %[[LO]] to %[[HI]] step %[[STEP]] iter_args
// CHECK-NEXT: memref.load %a[%{{.*}}] {lamina.range = [0, 9]}
// CHECK-NEXT: scf.yield
// CHECK-NEXT: } {lamina.vectorize = true}
func.func @bounds_and_attributes(%a: memref<?xi8>, %n: index, %zero: i8) {
  %last = affine.for %i = max affine_map<()[s0] -> (0, s0 - 8)>()[%n] to min affine_map<()[s0] -> (s0, 99)>()[%n] step 2 iter_args(%s = %zero) -> (i8) {
    %v = affine.load %a[%i] {lamina.range = [0, 9]} : memref<?xi8>
    affine.yield %v : i8
  } {lamina.vectorize = true}
  func.return
}

// `remsi` would be wrong below zero. The load and the store share their subscript.
// CHECK-LABEL: @mod_rounds_down
// CHECK: arith.floordivsi
// CHECK-NEXT: arith.muli
// CHECK-NEXT: %[[AT:.*]] = arith.subi
// CHECK-NEXT: memref.load %a[%[[AT]]]
// CHECK-NEXT: memref.store %{{.*}}, %a[%[[AT]]]
func.func @mod_rounds_down(%a: memref<?xi8>) {
  affine.for %i = -5 to 5 {
    %v = affine.load %a[%i mod 3] : memref<?xi8>
    affine.store %v, %a[%i mod 3] : memref<?xi8>
  }
  func.return
}
