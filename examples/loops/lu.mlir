// LU decomposition in place, row by row and without pivoting
#same = affine_map<(i) -> (i)>
func.func @lu(%A: memref<?x?xf64>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %A, %c0 : memref<?x?xf64>
  affine.for %i = 0 to %n {
    affine.for %j = 0 to #same(%i) {
      affine.for %k = 0 to #same(%j) {
        %l = affine.load %A[%i, %k] : memref<?x?xf64>
        %u = affine.load %A[%k, %j] : memref<?x?xf64>
        %old = affine.load %A[%i, %j] : memref<?x?xf64>
        %term = arith.mulf %l, %u : f64
        %rest = arith.subf %old, %term : f64
        affine.store %rest, %A[%i, %j] : memref<?x?xf64>
      }
      %rest = affine.load %A[%i, %j] : memref<?x?xf64>
      %pivot = affine.load %A[%j, %j] : memref<?x?xf64>
      %factor = arith.divf %rest, %pivot : f64
      affine.store %factor, %A[%i, %j] : memref<?x?xf64>
    }
    affine.for %j = #same(%i) to %n {
      affine.for %k = 0 to #same(%i) {
        %l = affine.load %A[%i, %k] : memref<?x?xf64>
        %u = affine.load %A[%k, %j] : memref<?x?xf64>
        %old = affine.load %A[%i, %j] : memref<?x?xf64>
        %term = arith.mulf %l, %u : f64
        %rest = arith.subf %old, %term : f64
        affine.store %rest, %A[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}
