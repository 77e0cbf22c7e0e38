// Sweeps of a three-point average, from A to B and back
func.func @jacobi_1d(%steps: index, %A: memref<?xf64>, %B: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %constant0 = arith.constant 0.33333 : f64
  %n = memref.dim %A, %c0 : memref<?xf64>
  affine.for %t = 0 to %steps {
    affine.for %i = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
      %a_3 = affine.load %A[%i - 1] : memref<?xf64>
      %a_4 = affine.load %A[%i] : memref<?xf64>
      %5 = arith.addf %a_3, %a_4 : f64
      %a_6 = affine.load %A[%i + 1] : memref<?xf64>
      %7 = arith.addf %5, %a_6 : f64
      %8 = arith.mulf %constant0, %7 : f64
      affine.store %8, %B[%i] : memref<?xf64>
    }
    affine.for %i = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
      %b_10 = affine.load %B[%i - 1] : memref<?xf64>
      %b_11 = affine.load %B[%i] : memref<?xf64>
      %12 = arith.addf %b_10, %b_11 : f64
      %b_13 = affine.load %B[%i + 1] : memref<?xf64>
      %14 = arith.addf %12, %b_13 : f64
      %15 = arith.mulf %constant0, %14 : f64
      affine.store %15, %A[%i] : memref<?xf64>
    }
  }
  return
}
