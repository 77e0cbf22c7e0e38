// RUN: lamina-opt %s --affine-super-vectorize=vectorize-reductions --verify-diagnostics | filecheck %s

// Without a size, a vector has 32 bytes. Each lane reads its right neighbour before that is overwritten.
// CHECK-LABEL: @whole_vectors
// CHECK-NEXT: affine.for %i = 0 to 32 step 8
// CHECK-NOT:    mask
// CHECK:        vector.transfer_read %X[%{{.*}}], %{{.*}} {in_bounds = [true]} : memref<33xf32>, vector<8xf32>
// CHECK:        vector.broadcast %a : f32 to vector<8xf32>
// CHECK:        vector.transfer_write %{{.*}}, %X[%i] {in_bounds = [true]}
func.func @whole_vectors(%a: f32, %X: memref<33xf32>) {
  affine.for %i = 0 to 32 {
    %x = affine.load %X[%i + 1] : memref<33xf32>
    %scaled = arith.mulf %x, %a : f32
    affine.store %scaled, %X[%i] : memref<33xf32>
  }
  return
}

// Lanes past the end divide by 1, and add nothing.
// CHECK-LABEL: @masked
// CHECK:      %[[SUMS:.*]] = affine.for %i = 0 to %n step 4
// CHECK:        %[[MASK:.*]] = vector.create_mask
// CHECK:        %[[X:.*]] = vector.transfer_read %X[%i], %{{.*}}, %[[MASK]]
// CHECK:        %[[DIVISOR:.*]] = arith.select %[[MASK]], %[[X]]
// CHECK:        arith.divsi %{{.*}}, %[[DIVISOR]] : vector<4xi64>
// CHECK:        %[[NEXT:.*]] = arith.select %[[MASK]]
// CHECK-NEXT:   affine.yield %[[NEXT]]
// CHECK:      vector.reduction <add>, %[[SUMS]], %a
func.func @masked(%a: i64, %n: index, %X: memref<?xi64>) -> i64 {
  %total = affine.for %i = 0 to %n iter_args(%sum = %a) -> i64 {
    %x = affine.load %X[%i] : memref<?xi64>
    %q = arith.divsi %a, %x : i64
    %next = arith.addi %sum, %q : i64
    affine.yield %next : i64
  }
  return %total : i64
}

// CHECK-LABEL: @strided
// CHECK: vector.gather %X
// CHECK: vector.transfer_write %{{.*}}, %Y[%i, %{{.*}}] {in_bounds = [true], permutation_map = #
func.func @strided(%X: memref<32xf32>, %Y: memref<16x4xf32>) {
  affine.for %i = 0 to 16 {
    %x = affine.load %X[%i * 2] : memref<32xf32>
    affine.store %x, %Y[%i, 0] : memref<16x4xf32>
  }
  return
}

// CHECK-LABEL: @declined
// CHECK-NOT: vector
func.func @declined(%a: f32, %X: memref<32xf32>) -> f32 {
  // expected-remark @below {{not vectorized: flow dependence on `%X` from `affine.store` at line}}
  affine.for %i = 7 to 32 {
    %x = affine.load %X[%i - 7] : memref<32xf32>
    affine.store %x, %X[%i] : memref<32xf32>
  }
  // expected-remark @below {{not vectorized: the lanes would part ways at an `affine.if`}}
  affine.for %i = 0 to 32 {
    affine.if affine_set<(d) : (d mod 3 == 0)>(%i) {
      affine.store %a, %X[%i] : memref<32xf32>
    }
  }
  // expected-remark @below {{not vectorized: it carries a value that is not a reduction}}
  %last = affine.for %i = 0 to 32 iter_args(%before = %a) -> f32 {
    %x = affine.load %X[%i] : memref<32xf32>
    %next = arith.subf %x, %before : f32
    affine.yield %next : f32
  }
  return %last : f32
}
