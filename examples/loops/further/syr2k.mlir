// The lower triangle of C = alpha * (A B' + B A') + beta * C
func.func @syr2k(%alpha: f64, %beta: f64, %C: memref<?x?xf64>, %A: memref<?x?xf64>, %B: memref<?x?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %C, %c0 : memref<?x?xf64>
  %m = memref.dim %A, %c1 : memref<?x?xf64>
  affine.for %i = 0 to %n {
    affine.for %j = 0 to affine_map<(i) -> (i + 1)>(%i) {
      %c_3 = affine.load %C[%i, %j] : memref<?x?xf64>
      %4 = arith.mulf %c_3, %beta : f64
      affine.store %4, %C[%i, %j] : memref<?x?xf64>
    }
    affine.for %k = 0 to %m {
      affine.for %j = 0 to affine_map<(i) -> (i + 1)>(%i) {
        %c_7 = affine.load %C[%i, %j] : memref<?x?xf64>
        %a_8 = affine.load %A[%j, %k] : memref<?x?xf64>
        %9 = arith.mulf %a_8, %alpha : f64
        %b_10 = affine.load %B[%i, %k] : memref<?x?xf64>
        %11 = arith.mulf %9, %b_10 : f64
        %b_12 = affine.load %B[%j, %k] : memref<?x?xf64>
        %13 = arith.mulf %b_12, %alpha : f64
        %a_14 = affine.load %A[%i, %k] : memref<?x?xf64>
        %15 = arith.mulf %13, %a_14 : f64
        %16 = arith.addf %11, %15 : f64
        %17 = arith.addf %c_7, %16 : f64
        affine.store %17, %C[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}
