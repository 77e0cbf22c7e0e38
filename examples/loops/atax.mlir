// y = A' (A x)
func.func @atax(%A: memref<?x?xf64>, %x: memref<?xf64>, %y: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %m = memref.dim %A, %c0 : memref<?x?xf64>
  %n = memref.dim %A, %c1 : memref<?x?xf64>
  affine.for %j = 0 to %n {
    affine.store %zero, %y[%j] : memref<?xf64>
  }
  affine.for %i = 0 to %m {
    %dot = affine.for %j = 0 to %n iter_args(%sum = %zero) -> (f64) {
      %a = affine.load %A[%i, %j] : memref<?x?xf64>
      %xj = affine.load %x[%j] : memref<?xf64>
      %term = arith.mulf %a, %xj : f64
      %next = arith.addf %sum, %term : f64
      affine.yield %next : f64
    }
    affine.for %j = 0 to %n {
      %a = affine.load %A[%i, %j] : memref<?x?xf64>
      %yj = affine.load %y[%j] : memref<?xf64>
      %term = arith.mulf %a, %dot : f64
      %sum = arith.addf %yj, %term : f64
      affine.store %sum, %y[%j] : memref<?xf64>
    }
  }
  return
}
