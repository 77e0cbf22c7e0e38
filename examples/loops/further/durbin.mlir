// Solves a Toeplitz system by Levinson's recursion
func.func @durbin(%r: memref<?xf64>, %y: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f64
  %zero = arith.constant 0.0 : f64
  %n = memref.dim %r, %c0 : memref<?xf64>
  %z = memref.alloc(%n) : memref<?xf64>
  %beta_1, %alpha_1 = affine.for %k = 0 to %n iter_args(%beta1 = %one, %alpha1 = %zero) -> (f64, f64) {
    %2 = arith.mulf %alpha1, %alpha1 : f64
    %3 = arith.subf %one, %2 : f64
    %4 = arith.mulf %3, %beta1 : f64
    %total_5 = affine.for %i = 0 to affine_map<(k) -> (k)>(%k) iter_args(%total5 = %zero) -> (f64) {
      %r_6 = affine.load %r[%k - %i - 1] : memref<?xf64>
      %y_7 = affine.load %y[%i] : memref<?xf64>
      %8 = arith.mulf %r_6, %y_7 : f64
      %9 = arith.addf %total5, %8 : f64
      affine.yield %9 : f64
    }
    %r_10 = affine.load %r[%k] : memref<?xf64>
    %11 = arith.addf %r_10, %total_5 : f64
    %12 = arith.negf %11 : f64
    %13 = arith.divf %12, %4 : f64
    affine.for %i = 0 to affine_map<(k) -> (k)>(%k) {
      %y_15 = affine.load %y[%i] : memref<?xf64>
      %y_16 = affine.load %y[%k - %i - 1] : memref<?xf64>
      %17 = arith.mulf %13, %y_16 : f64
      %18 = arith.addf %y_15, %17 : f64
      affine.store %18, %z[%i] : memref<?xf64>
    }
    affine.for %i = 0 to affine_map<(k) -> (k)>(%k) {
      %z_20 = affine.load %z[%i] : memref<?xf64>
      affine.store %z_20, %y[%i] : memref<?xf64>
    }
    affine.store %13, %y[%k] : memref<?xf64>
    affine.yield %4, %13 : f64, f64
  }
  memref.dealloc %z : memref<?xf64>
  return
}
