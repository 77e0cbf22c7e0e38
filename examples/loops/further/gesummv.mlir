// y = alpha * A x + beta * B x
func.func @gesummv(%alpha: f64, %beta: f64, %A: memref<?x?xf64>, %B: memref<?x?xf64>, %x: memref<?xf64>,
                   %y: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %n = memref.dim %A, %c0 : memref<?x?xf64>
  affine.for %i = 0 to %n {
    %first_2, %second_2 = affine.for %j = 0 to %n iter_args(%first2 = %zero, %second2 = %zero) -> (f64, f64) {
      %a_3 = affine.load %A[%i, %j] : memref<?x?xf64>
      %x_4 = affine.load %x[%j] : memref<?xf64>
      %5 = arith.mulf %a_3, %x_4 : f64
      %6 = arith.addf %first2, %5 : f64
      %b_7 = affine.load %B[%i, %j] : memref<?x?xf64>
      %x_8 = affine.load %x[%j] : memref<?xf64>
      %9 = arith.mulf %b_7, %x_8 : f64
      %10 = arith.addf %second2, %9 : f64
      affine.yield %6, %10 : f64, f64
    }
    %11 = arith.mulf %alpha, %first_2 : f64
    %12 = arith.mulf %beta, %second_2 : f64
    %13 = arith.addf %11, %12 : f64
    affine.store %13, %y[%i] : memref<?xf64>
  }
  return
}
