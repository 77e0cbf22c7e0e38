// RUN: lamina-opt %s --cse --allow-unregistered-dialect | filecheck %s

// CHECK-LABEL: @dominance
// CHECK-NEXT:    %sum = arith.addi %a, %b
// CHECK-NEXT:    scf.if
// CHECK-NEXT:      %first = arith.muli %sum, %a
// CHECK:           %second = arith.muli %sum, %a
// CHECK:         %third = arith.muli %sum, %a
// CHECK-NEXT:    return %r, %r, %third
func.func @dominance(%p: i1, %a: i32, %b: i32) -> (i32, i32, i32) {
  %sum = arith.addi %a, %b : i32
  %r = scf.if %p -> i32 {
    %swapped = arith.addi %b, %a : i32
    %first = arith.muli %swapped, %a : i32
    scf.yield %first : i32
  } else {
    %second = arith.muli %sum, %a : i32
    scf.yield %second : i32
  }
  %s = scf.if %p -> i32 {
    %0 = arith.muli %sum, %a : i32
    scf.yield %0 : i32
  } else {
    %0 = arith.muli %sum, %a : i32
    scf.yield %0 : i32
  }
  %third = arith.muli %sum, %a : i32
  return %r, %s, %third : i32, i32, i32
}

// CHECK-LABEL: @reads
// CHECK:         memref.store %inside
// CHECK:         return %a, %a, %c, %d
func.func @reads(%m: memref<f32>, %other: memref<f32>) -> (f32, f32, f32, f32) {
  %a = memref.load %m[] : memref<f32>
  %b = memref.load %m[] : memref<f32>
  affine.for %i = 0 to 4 {
    %inside = memref.load %m[] : memref<f32>
    memref.store %inside, %other[] : memref<f32>
  }
  %c = memref.load %m[] : memref<f32>
  "other.op"() : () -> ()
  %d = memref.load %m[] : memref<f32>
  return %a, %b, %c, %d : f32, f32, f32, f32
}

// CHECK-LABEL: @only_look_alike
// CHECK:         return %a, %b, %c, %d, %e, %f
func.func @only_look_alike(%v: vector<4xi32>, %mask: vector<4xi1>) -> (memref<f32>, memref<f32>, f32, f32, i32, i32) {
  %a = memref.alloc() : memref<f32>
  %b = memref.alloc() : memref<f32>
  %c = arith.constant 0.0 : f32
  %d = arith.constant -0.0 : f32
  %e = vector.reduction <add>, %v : vector<4xi32> into i32
  %f = vector.mask %mask { vector.reduction <add>, %v : vector<4xi32> into i32 } : vector<4xi1> -> i32
  return %a, %b, %c, %d, %e, %f : memref<f32>, memref<f32>, f32, f32, i32, i32
}
