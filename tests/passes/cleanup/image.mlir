// RUN: lamina-opt %s --split-input-file -p canonicalize,cse,dce | filecheck %s

!row = !image.array<i64, 1>

// CHECK-LABEL: @zeros_of_both_signs
// CHECK-NEXT:    arith.constant -0.000000e+00 : f32
// CHECK-NEXT:    arith.constant 0.000000e+00 : f32
// CHECK-NEXT:    return
func.func @zeros_of_both_signs() -> (f32, f32, f32) {
  %a = arith.constant 0.0 : f32
  %b = image.neg %a : f32
  %c = arith.constant -0.0 : f32
  func.return %a, %b, %c : f32, f32, f32
}

// CHECK-LABEL: @folds_by_the_table
// CHECK-NEXT:    arith.constant true
// CHECK-NEXT:    arith.constant -4 : i64
// CHECK-NEXT:    return
func.func @folds_by_the_table() -> (i64, i1) {
  %a = arith.constant -7 : i64
  %b = arith.constant 2 : i64
  %q = image.floordiv %a, %b : i64
  %less = image.lt %q, %b : i64
  func.return %q, %less : i64, i1
}

// CHECK-LABEL: @dead_stages_go_with_what_they_read
// CHECK-NEXT:    return
func.func @dead_stages_go_with_what_they_read() {
  %f = image.stage "f" (%x) : i64 {
    image.yield %x : i64
  }
  %g = image.stage "g" (%x) : i64 {
    %v = image.read %f[%x] : !row
    image.yield %v : i64
  }
  func.return
}

// An update may fail, so it stays even if it is unused; and it needs a source of its own.
// CHECK-LABEL: @equal_stages_stay_apart
// CHECK:         image.stage
// CHECK:         image.stage
// CHECK:         image.update
func.func @equal_stages_stay_apart(%n: i64) -> !row {
  %f = image.stage "f" (%x) in [%n] : i64 {
    image.yield %x : i64
  }
  %g = image.stage "f" (%x) in [%n] : i64 {
    image.yield %x : i64
  }
  %u = image.update %g as %now : !row {
    image.store %n at [%n] error 0 : i64
  }
  func.return %f : !row
}

// -----

// CHECK-LABEL: @a_store_separates_two_loads
// CHECK-NEXT:    memref.load
// CHECK-NEXT:    memref.store
// CHECK-NEXT:    memref.load
func.func @a_store_separates_two_loads(%m: memref<?xf32>, %i: index, %v: f32) -> (f32, f32) {
  %a = memref.load %m[%i] : memref<?xf32>
  memref.store %v, %m[%i] : memref<?xf32>
  %b = memref.load %m[%i] : memref<?xf32>
  func.return %a, %b : f32, f32
}
