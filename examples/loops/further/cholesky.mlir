// The Cholesky factor, in place of the lower triangle
func.func @cholesky(%A: memref<?x?xf64>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %A, %c0 : memref<?x?xf64>
  affine.for %i = 0 to %n {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      %a_3 = affine.load %A[%i, %j] : memref<?x?xf64>
      %rest_4 = affine.for %k = 0 to affine_map<(j) -> (j)>(%j) iter_args(%rest4 = %a_3) -> (f64) {
        %a_5 = affine.load %A[%i, %k] : memref<?x?xf64>
        %a_6 = affine.load %A[%j, %k] : memref<?x?xf64>
        %7 = arith.mulf %a_5, %a_6 : f64
        %8 = arith.subf %rest4, %7 : f64
        affine.yield %8 : f64
      }
      %a_9 = affine.load %A[%j, %j] : memref<?x?xf64>
      %10 = arith.divf %rest_4, %a_9 : f64
      affine.store %10, %A[%i, %j] : memref<?x?xf64>
    }
    %a_11 = affine.load %A[%i, %i] : memref<?x?xf64>
    %square_12 = affine.for %k = 0 to affine_map<(i) -> (i)>(%i) iter_args(%square12 = %a_11) -> (f64) {
      %a_13 = affine.load %A[%i, %k] : memref<?x?xf64>
      %14 = arith.mulf %a_13, %a_13 : f64
      %15 = arith.subf %square12, %14 : f64
      affine.yield %15 : f64
    }
    %16 = math.sqrt %square_12 : f64
    affine.store %16, %A[%i, %i] : memref<?x?xf64>
  }
  return
}
