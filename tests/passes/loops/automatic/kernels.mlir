// What the optimizer decides for the twelve example kernels.
// RUN: awk 'FNR == 1 && NR > 1 { print "// -" "----" } 1' %S/../../../../examples/loops/*.mlir \
// RUN:   | lamina-opt --split-input-file -p plain-entry,%avx2,plain-optimize -o /dev/null 2>&1 | filecheck %s

// atax: both passes over a block of rows find it in the cache.
// CHECK:      remark: 4 rows together, in vectors of 4
// CHECK-NEXT: %dot = affine.for
// CHECK:      remark: 4 rows together, in vectors of 4
// CHECK-NEXT: affine.store %sum, %y[%j]

// covariance: a triangular product, and then its mirror image.
// CHECK:      remark: a product, in blocks of 6 x 8
// CHECK-NEXT: affine.store %sum, %cov[%i, %j]
// CHECK:      remark: 8 rows together, in vectors of 4
// CHECK-NEXT: affine.store %value, %cov[%i, %j]

// doitgen: a product once each round has a scratch row of its own.
// CHECK:      remark: shared among threads
// CHECK:      remark: a product, in blocks of 6 x 8
// CHECK-NEXT: affine.store %sum, %row[%p]

// fdtd_2d
// CHECK:      remark: time steps together, each 1 behind the last
// CHECK:      remark: shared among threads
// CHECK:      remark: 2 rows together, in vectors of 4
// CHECK-NEXT: affine.store %new, %hz[%i, %j]

// gemm
// CHECK:      remark: a product, in blocks of 6 x 8
// CHECK-NEXT: affine.store %sum, %C[%i, %j]
// CHECK:      remark: shared among threads

// jacobi_2d
// CHECK:      remark: time steps together, each 2 behind the last
// CHECK:      remark: shared among threads
// CHECK:      remark: 3 rows together, in vectors of 4

// lu: each block needs those before it, so there is one thread.
// CHECK:      remark: a product, in blocks of 6 x 8
// CHECK-NEXT: affine.store %rest, %A[%i, %j]
// CHECK-NOT:  threads

// mvt: one pass over the matrix for both products.
// CHECK:      remark: 4 rows together, in vectors of 4
// CHECK-NEXT: affine.store %sum, %u[%i]

// seidel_2d: four recurrences side by side.
// CHECK:      remark: time steps together, each 1 behind the last
// CHECK:      remark: 4 rows together, each 2 behind the last

// syrk
// CHECK:      remark: a product, in blocks of 6 x 8
// CHECK-NEXT: affine.store %sum, %C[%i, %j]

// trmm: in place.
// CHECK:      remark: a product, in blocks of 6 x 8
// CHECK-NEXT: affine.store %sum, %B[%i, %j]

// two_mm
// CHECK:      remark: a product, in blocks of 6 x 8
// CHECK-NEXT: %dot = affine.for %k
// CHECK:      remark: a product, in blocks of 6 x 8
// CHECK-NEXT: %dot = affine.for %j
