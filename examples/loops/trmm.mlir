// B = alpha * A' B in place, where A is lower triangular with ones on its diagonal
#after = affine_map<(i) -> (i + 1)>
func.func @trmm(%alpha: f64, %A: memref<?x?xf64>, %B: memref<?x?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = memref.dim %B, %c0 : memref<?x?xf64>
  %n = memref.dim %B, %c1 : memref<?x?xf64>
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      affine.for %k = #after(%i) to %m {
        %a = affine.load %A[%k, %i] : memref<?x?xf64>
        %below = affine.load %B[%k, %j] : memref<?x?xf64>
        %b = affine.load %B[%i, %j] : memref<?x?xf64>
        %term = arith.mulf %a, %below : f64
        %sum = arith.addf %b, %term : f64
        affine.store %sum, %B[%i, %j] : memref<?x?xf64>
      }
      %total = affine.load %B[%i, %j] : memref<?x?xf64>
      %scaled = arith.mulf %alpha, %total : f64
      affine.store %scaled, %B[%i, %j] : memref<?x?xf64>
    }
  }
  return
}
