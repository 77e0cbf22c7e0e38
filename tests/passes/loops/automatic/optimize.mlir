// RUN: lamina-opt %s --split-input-file --verify-diagnostics -p plain-entry,%avx2,plain-optimize | filecheck %s

// A row is the inner loop, whatever the order in the text. Its last vector overlaps the one before.
// CHECK-LABEL: @interchange
// CHECK:      scf.for %[[I:.*]] = %c0 to %c30
// CHECK:        scf.for %[[J:.*]] = %c0 to %c50
// CHECK-NEXT:     %[[V:.*]] = memref.load %A[%[[I]], %[[J]]]
// CHECK-NEXT:     memref.store %[[V]], %B[%[[I]], %[[J]]]
// CHECK-NEXT:   } {lamina.overlap = true, lamina.vectorize = 8 : i64}
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @interchange(%A: memref<30x50xf32>, %B: memref<30x50xf32>) {
  affine.for %j = 0 to 50 {
    affine.for %i = 0 to 30 {
      %v = affine.load %A[%i, %j] : memref<30x50xf32>
      // expected-remark @below {{in vectors of 8}}
      affine.store %v, %B[%i, %j] : memref<30x50xf32>
    }
  }
  return
}

// -----

// Two loops over one array become one. An update may not run twice, so scalar rounds follow the vectors.
// CHECK-LABEL: @fusion
// CHECK:      scf.for %[[I:.*]] = %c0 to %c96
// CHECK-NEXT:   memref.load %x[%[[I]]]
// CHECK-NEXT:   arith.addf
// CHECK-NEXT:   %[[SQUARE:.*]] = arith.mulf
// CHECK-NEXT:   memref.store %[[SQUARE]], %x[%[[I]]]
// CHECK-NEXT: } {lamina.vectorize = 8 : i64}
// CHECK:      scf.for %{{.*}} = %c96 to %c100
func.func @fusion(%x: memref<100xf32>, %a: f32) {
  affine.for %i = 0 to 100 {
    %v = affine.load %x[%i] : memref<100xf32>
    %w = arith.addf %v, %a : f32
    // expected-remark @below {{in vectors of 8}}
    affine.store %w, %x[%i] : memref<100xf32>
  }
  affine.for %i = 0 to 100 {
    %v = affine.load %x[%i] : memref<100xf32>
    %w = arith.mulf %v, %v : f32
    affine.store %w, %x[%i] : memref<100xf32>
  }
  return
}

// -----

// A sum has four vectors of partial sums.
// CHECK-LABEL: @sum(
// CHECK: } {lamina.reduction = "add", lamina.vectorize = 32 : i64}
func.func @sum(%x: memref<64xf32>, %start: f32) -> f32 {
  // expected-remark @below {{in vectors of 8}}
  %total = affine.for %i = 0 to 64 iter_args(%sum = %start) -> f32 {
    %v = affine.load %x[%i] : memref<64xf32>
    %next = arith.addf %sum, %v : f32
    affine.yield %next : f32
  }
  return %total : f32
}

// -----

// CHECK-LABEL: @strict_sum
// CHECK-NOT: lamina.vectorize
// CHECK:     return
module attributes {lamina.strict_fp = true} {
  func.func @strict_sum(%x: memref<64xf32>, %start: f32) -> f32 {
    %total = affine.for %i = 0 to 64 iter_args(%sum = %start) -> f32 {
      %v = affine.load %x[%i] : memref<64xf32>
      %next = arith.addf %sum, %v : f32
      affine.yield %next : f32
    }
    return %total : f32
  }
}

// -----

// The value from the round before stays in a register, and is added last.
// CHECK-LABEL: @recurrence
// CHECK:      scf.for {{.*}} iter_args(%[[BEFORE:.*]] = %{{.*}})
// CHECK:        %[[REST:.*]] = arith.addf %{{.*}}, %a
// CHECK-NEXT:   %[[NEW:.*]] = arith.addf %[[REST]], %[[BEFORE]]
// CHECK:        scf.yield %[[NEW]]
func.func @recurrence(%x: memref<100xf32>, %a: f32) {
  affine.for %i = 1 to 100 {
    %before = affine.load %x[%i - 1] : memref<100xf32>
    %own = affine.load %x[%i] : memref<100xf32>
    %both = arith.addf %before, %own : f32
    %new = arith.addf %both, %a : f32
    affine.store %new, %x[%i] : memref<100xf32>
  }
  return
}

// -----

// An element that the loop leaves alone is loaded before it, though the loop stores to that array.
// CHECK-LABEL: @invariant
// CHECK:      %[[FIRST:.*]] = memref.load %x[%c0]
// CHECK:      %[[ROOT:.*]] = math.sqrt %[[FIRST]]
// CHECK:      scf.for
// CHECK-NEXT:   memref.load
// CHECK-NEXT:   arith.mulf %{{.*}}, %[[ROOT]]
func.func @invariant(%x: memref<65xf64>) {
  affine.for %i = 1 to 65 {
    %first = affine.load %x[0] : memref<65xf64>
    %root = math.sqrt %first : f64
    %v = affine.load %x[%i] : memref<65xf64>
    %w = arith.mulf %v, %root : f64
    // expected-remark @below {{in vectors of 4}}
    affine.store %w, %x[%i] : memref<65xf64>
  }
  return
}

// -----

// A store that data decide on is a selection, and this one is a minimum.
// CHECK-LABEL: @conditional_store
// CHECK-NOT:  scf.if
// CHECK:      %[[LEAST:.*]] = arith.minsi
// CHECK-NEXT: memref.store %[[LEAST]]
func.func @conditional_store(%x: memref<64xi32>, %y: memref<64xi32>) {
  affine.for %i = 0 to 64 {
    %old = affine.load %x[%i] : memref<64xi32>
    %new = affine.load %y[%i] : memref<64xi32>
    %is_less = arith.cmpi slt, %new, %old : i32
    scf.if %is_less {
      // expected-remark @below {{in vectors of 8}}
      affine.store %new, %x[%i] : memref<64xi32>
    }
  }
  return
}

// -----

// A condition on the counter becomes the loop's bound.
// CHECK-LABEL: @condition_as_bound
// CHECK-NOT: scf.if
// CHECK:     scf.for %{{.*}} = %c10 to %c64
func.func @condition_as_bound(%x: memref<64xf32>, %a: f32) {
  affine.for %i = 0 to 64 {
    affine.if affine_set<(i) : (i - 10 >= 0)>(%i) {
      // expected-remark @below {{in vectors of 8}}
      affine.store %a, %x[%i] : memref<64xf32>
    }
  }
  return
}

// -----

// The sum leaves its scratch scalar for the element that it is taken from, and a block of those for registers.
// CHECK-LABEL: @product
// CHECK:      %[[PANEL:.*]] = memref.alloc() : memref<40x24xf64>
// CHECK:      :6 = scf.for %[[K:[a-z0-9]*]] = %c0{{[_0-9]*}} to %c40
// CHECK:        memref.load %[[PANEL]][%[[K]],
// CHECK-COUNT-6: arith.subf
// CHECK:      } {lamina.vectorize = 8 : i64}
func.func @product(%A: memref<12x40xf64>, %B: memref<40x24xf64>, %C: memref<12x24xf64>) {
  %zero = arith.constant 0.0 : f64
  %scratch = memref.alloca() : memref<f64>
  affine.store %zero, %scratch[] : memref<f64>
  affine.for %i = 0 to 12 {
    affine.for %j = 0 to 24 {
      affine.store %zero, %scratch[] : memref<f64>
      affine.for %k = 0 to 40 {
        %a = affine.load %A[%i, %k] : memref<12x40xf64>
        %b = affine.load %B[%k, %j] : memref<40x24xf64>
        %term = arith.mulf %a, %b : f64
        %sum = affine.load %scratch[] : memref<f64>
        %next = arith.addf %sum, %term : f64
        // expected-remark @below {{a product, in blocks of 6 x 8}}
        affine.store %next, %scratch[] : memref<f64>
      }
      %total = affine.load %scratch[] : memref<f64>
      %old = affine.load %C[%i, %j] : memref<12x24xf64>
      %new = arith.subf %old, %total : f64
      affine.store %new, %C[%i, %j] : memref<12x24xf64>
    }
  }
  return
}

// -----

// CHECK-LABEL: @threads
// CHECK: } {lamina.parallel = true}
func.func @threads(%x: memref<?xf32>, %n: index, %a: f32) {
  affine.for %i = 0 to %n {
    // expected-remark @+2 {{shared among threads}}
    // expected-remark @+1 {{in vectors of 8}}
    affine.store %a, %x[%i] : memref<?xf32>
  }
  return
}

// -----

// The loop with a subscript from data stays, and the one inside it is optimized alone.
// CHECK-LABEL: @rows_from_data
// CHECK: affine.for
// CHECK:   scf.for
// CHECK:   lamina.vectorize
func.func @rows_from_data(%rows: memref<8xindex>, %A: memref<100x16xf32>, %a: f32) {
  // expected-remark @below {{not optimized: a bound or a subscript is computed inside it}}
  affine.for %i = 0 to 8 {
    %row = affine.load %rows[%i] : memref<8xindex>
    affine.for %j = 0 to 16 {
      // expected-remark @below {{in vectors of 8}}
      memref.store %a, %A[%row, %j] : memref<100x16xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @views_of_one_buffer
// CHECK: affine.for
func.func @views_of_one_buffer(%x: memref<65xf32>) {
  %later = memref.subview %x[1] [64] [1] : memref<65xf32> to memref<64xf32, strided<[1], offset: 1>>
  // expected-remark @below {{not optimized: two of its memrefs may overlap}}
  affine.for %i = 0 to 64 {
    %v = affine.load %x[%i] : memref<65xf32>
    affine.store %v, %later[%i] : memref<64xf32, strided<[1], offset: 1>>
  }
  return
}
