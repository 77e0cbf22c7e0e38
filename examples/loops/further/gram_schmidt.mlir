// A = Q R, by orthogonalizing the columns of A in turn
func.func @gram_schmidt(%A: memref<?x?xf64>, %Q: memref<?x?xf64>, %R: memref<?x?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %m = memref.dim %A, %c0 : memref<?x?xf64>
  %n = memref.dim %A, %c1 : memref<?x?xf64>
  affine.for %k = 0 to %n {
    %norm_2 = affine.for %i = 0 to %m iter_args(%norm2 = %zero) -> (f64) {
      %a_3 = affine.load %A[%i, %k] : memref<?x?xf64>
      %a_4 = affine.load %A[%i, %k] : memref<?x?xf64>
      %5 = arith.mulf %a_3, %a_4 : f64
      %6 = arith.addf %norm2, %5 : f64
      affine.yield %6 : f64
    }
    %7 = math.sqrt %norm_2 : f64
    affine.store %7, %R[%k, %k] : memref<?x?xf64>
    affine.for %i = 0 to %m {
      %a_9 = affine.load %A[%i, %k] : memref<?x?xf64>
      %r_10 = affine.load %R[%k, %k] : memref<?x?xf64>
      %11 = arith.divf %a_9, %r_10 : f64
      affine.store %11, %Q[%i, %k] : memref<?x?xf64>
    }
    affine.for %j = affine_map<(k) -> (k + 1)>(%k) to %n {
      affine.store %zero, %R[%k, %j] : memref<?x?xf64>
      affine.for %i = 0 to %m {
        %r_14 = affine.load %R[%k, %j] : memref<?x?xf64>
        %q_15 = affine.load %Q[%i, %k] : memref<?x?xf64>
        %a_16 = affine.load %A[%i, %j] : memref<?x?xf64>
        %17 = arith.mulf %q_15, %a_16 : f64
        %18 = arith.addf %r_14, %17 : f64
        affine.store %18, %R[%k, %j] : memref<?x?xf64>
      }
      affine.for %i = 0 to %m {
        %a_20 = affine.load %A[%i, %j] : memref<?x?xf64>
        %q_21 = affine.load %Q[%i, %k] : memref<?x?xf64>
        %r_22 = affine.load %R[%k, %j] : memref<?x?xf64>
        %23 = arith.mulf %q_21, %r_22 : f64
        %24 = arith.subf %a_20, %23 : f64
        affine.store %24, %A[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}
