// RUN: lamina-opt %s -p vectorize --split-input-file --verify-diagnostics | filecheck %s

// The last vector steps back, so that it ends with the loop.
// CHECK-LABEL: @overlapping
// CHECK: scf.for %i = %{{.*}} to %hi
// CHECK: %[[AT:.*]] = arith.minsi
// CHECK: vector.load %a[%[[AT]]] : memref<?xf32>, vector<4xf32>
// CHECK: vector.broadcast %gain
// CHECK: arith.mulf {{.*}} : vector<4xf32>
// CHECK: vector.store %{{.*}}, %out[%[[AT]]]
func.func @overlapping(%a: memref<?xf32>, %out: memref<?xf32>, %gain: f32, %lo: index, %hi: index) {
  %one = arith.constant 1 : index
  scf.for %i = %lo to %hi step %one {
    %v = memref.load %a[%i] : memref<?xf32>
    %w = arith.mulf %v, %gain : f32
    memref.store %w, %out[%i] : memref<?xf32>
  } {lamina.vectorize = 4, lamina.overlap = true}
  func.return
}

// -----

// CHECK-LABEL: @pairs_share_one_load_and_one_store
// CHECK: %[[PAIRS:.*]] = vector.load %a{{.*}} vector<8xi8>
// CHECK-NEXT: vector.shuffle %[[PAIRS]], %[[PAIRS]] [0, 2, 4, 6]
// CHECK-NEXT: vector.shuffle %[[PAIRS]], %[[PAIRS]] [1, 3, 5, 7]
// CHECK: [0, 4, 1, 5, 2, 6, 3, 7]
// CHECK: vector.store {{.*}} vector<8xi8>
func.func @pairs_share_one_load_and_one_store(%a: memref<?xi8>, %out: memref<?xi8>, %lo: index, %hi: index) {
  %one = arith.constant 1 : index
  scf.for %i = %lo to %hi step %one {
    %even = arith.addi %i, %i : index
    %odd = arith.addi %even, %one : index
    %p = memref.load %a[%even] : memref<?xi8>
    %q = memref.load %a[%odd] : memref<?xi8>
    memref.store %q, %out[%even] : memref<?xi8>
    memref.store %p, %out[%odd] : memref<?xi8>
  } {lamina.vectorize = 4}
  func.return
}

// -----

// A load with gaps ends at its last element. A store with gaps is a scatter, which leaves them alone.
// CHECK-LABEL: @gaps
// CHECK: vector.load %a{{.*}} vector<7xi8>
// CHECK-NOT: vector.store
// CHECK: vector.scatter %out
func.func @gaps(%a: memref<?xi8>, %out: memref<?xi8>, %lo: index, %hi: index) {
  %one = arith.constant 1 : index
  scf.for %i = %lo to %hi step %one {
    %even = arith.addi %i, %i : index
    %v = memref.load %a[%even] : memref<?xi8>
    memref.store %v, %out[%even] : memref<?xi8>
  } {lamina.vectorize = 4}
  func.return
}

// -----

// CHECK-LABEL: @sum_of_lookups
// CHECK: scf.for {{.*}} -> (vector<4xf32>)
// CHECK: vector.gather %table
// CHECK: vector.reduction <add>
func.func @sum_of_lookups(%keys: memref<?xi64>, %table: memref<?xf32>, %lo: index, %hi: index) -> f32 {
  %one = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %total = scf.for %i = %lo to %hi step %one iter_args(%sum = %zero) -> (f32) {
    %key = memref.load %keys[%i] : memref<?xi64>
    %at = arith.index_cast %key : i64 to index
    %v = memref.load %table[%at] : memref<?xf32>
    %next = arith.addf %sum, %v : f32
    scf.yield %next : f32
  } {lamina.vectorize = 4, lamina.reduction = "add"}
  func.return %total : f32
}

// -----

// What all lanes share goes into the offset.
// CHECK-LABEL: @down_a_column
// CHECK: %[[STEPS:.*]] = arith.constant {{.*}}dense<[0, 1, 2, 3]>
// CHECK: %[[ROWS:.*]] = arith.muli %[[STEPS]]
// CHECK: vector.gather %a[%{{.*}}] [%[[ROWS]]]
func.func @down_a_column(%a: memref<?xf32>, %out: memref<?xf32>, %stride: index, %lo: index, %hi: index) {
  %one = arith.constant 1 : index
  scf.for %i = %lo to %hi step %one {
    %at = arith.muli %i, %stride : index
    %v = memref.load %a[%at] : memref<?xf32>
    memref.store %v, %out[%i] : memref<?xf32>
  } {lamina.vectorize = 4}
  func.return
}

// -----

// CHECK-LABEL: @unmarked
// CHECK: scf.for %i = %lo to %hi step %one
// CHECK-NEXT: memref.store
func.func @unmarked(%out: memref<?xf32>, %v: f32, %lo: index, %hi: index) {
  %one = arith.constant 1 : index
  scf.for %i = %lo to %hi step %one {
    memref.store %v, %out[%i] : memref<?xf32>
  }
  func.return
}

// -----

// expected-error {{its lanes would part ways}}
func.func @inner_bounds_differ(%out: memref<?xf32>, %v: f32, %lo: index, %hi: index) {
  %one = arith.constant 1 : index
  scf.for %i = %lo to %hi step %one {
    scf.for %j = %lo to %i step %one {
      memref.store %v, %out[%i] : memref<?xf32>
    }
  } {lamina.vectorize = 4}
  func.return
}
