// C = alpha * A B + beta * C, where A is symmetric and only its lower triangle is read
func.func @symm(%alpha: f64, %beta: f64, %C: memref<?x?xf64>, %A: memref<?x?xf64>, %B: memref<?x?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %m = memref.dim %C, %c0 : memref<?x?xf64>
  %n = memref.dim %C, %c1 : memref<?x?xf64>
  %t = memref.alloca() : memref<f64>
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      affine.store %zero, %t[] : memref<f64>
      affine.for %k = 0 to affine_map<(i) -> (i)>(%i) {
        %c_4 = affine.load %C[%k, %j] : memref<?x?xf64>
        %b_5 = affine.load %B[%i, %j] : memref<?x?xf64>
        %6 = arith.mulf %alpha, %b_5 : f64
        %a_7 = affine.load %A[%i, %k] : memref<?x?xf64>
        %8 = arith.mulf %6, %a_7 : f64
        %9 = arith.addf %c_4, %8 : f64
        affine.store %9, %C[%k, %j] : memref<?x?xf64>
        %t_10 = affine.load %t[] : memref<f64>
        %b_11 = affine.load %B[%k, %j] : memref<?x?xf64>
        %a_12 = affine.load %A[%i, %k] : memref<?x?xf64>
        %13 = arith.mulf %b_11, %a_12 : f64
        %14 = arith.addf %t_10, %13 : f64
        affine.store %14, %t[] : memref<f64>
      }
      %c_15 = affine.load %C[%i, %j] : memref<?x?xf64>
      %16 = arith.mulf %beta, %c_15 : f64
      %b_17 = affine.load %B[%i, %j] : memref<?x?xf64>
      %18 = arith.mulf %alpha, %b_17 : f64
      %a_19 = affine.load %A[%i, %i] : memref<?x?xf64>
      %20 = arith.mulf %18, %a_19 : f64
      %21 = arith.addf %16, %20 : f64
      %t_22 = affine.load %t[] : memref<f64>
      %23 = arith.mulf %alpha, %t_22 : f64
      %24 = arith.addf %21, %23 : f64
      affine.store %24, %C[%i, %j] : memref<?x?xf64>
    }
  }
  return
}
