// s = A' r and q = A p in single precision
func.func @bicg(%A: memref<?x?xf32>, %s: memref<?xf32>, %q: memref<?xf32>, %p: memref<?xf32>, %r: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %n = memref.dim %A, %c0 : memref<?x?xf32>
  %m = memref.dim %A, %c1 : memref<?x?xf32>
  affine.for %j = 0 to %m {
    affine.store %zero, %s[%j] : memref<?xf32>
  }
  affine.for %i = 0 to %n {
    affine.store %zero, %q[%i] : memref<?xf32>
    affine.for %j = 0 to %m {
      %s_4 = affine.load %s[%j] : memref<?xf32>
      %r_5 = affine.load %r[%i] : memref<?xf32>
      %a_6 = affine.load %A[%i, %j] : memref<?x?xf32>
      %7 = arith.mulf %r_5, %a_6 : f32
      %8 = arith.addf %s_4, %7 : f32
      affine.store %8, %s[%j] : memref<?xf32>
      %q_9 = affine.load %q[%i] : memref<?xf32>
      %a_10 = affine.load %A[%i, %j] : memref<?x?xf32>
      %p_11 = affine.load %p[%j] : memref<?xf32>
      %12 = arith.mulf %a_10, %p_11 : f32
      %13 = arith.addf %q_9, %12 : f32
      affine.store %13, %q[%i] : memref<?xf32>
    }
  }
  return
}
