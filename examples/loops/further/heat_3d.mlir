// Explicit heat steps in a cube, from A to B and back
func.func @heat_3d(%steps: index, %A: memref<?x?x?xf64>, %B: memref<?x?x?xf64>) {
  %c0 = arith.constant 0 : index
  %constant0 = arith.constant 0.125 : f64
  %two = arith.constant 2.0 : f64
  %n = memref.dim %A, %c0 : memref<?x?x?xf64>
  affine.for %t = 0 to %steps {
    affine.for %i = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
      affine.for %j = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
        affine.for %k = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
          %a_5 = affine.load %A[%i, %j, %k] : memref<?x?x?xf64>
          %a_6 = affine.load %A[%i + 1, %j, %k] : memref<?x?x?xf64>
          %7 = arith.mulf %two, %a_5 : f64
          %8 = arith.subf %a_6, %7 : f64
          %a_9 = affine.load %A[%i - 1, %j, %k] : memref<?x?x?xf64>
          %10 = arith.addf %8, %a_9 : f64
          %11 = arith.mulf %constant0, %10 : f64
          %a_12 = affine.load %A[%i, %j + 1, %k] : memref<?x?x?xf64>
          %13 = arith.mulf %two, %a_5 : f64
          %14 = arith.subf %a_12, %13 : f64
          %a_15 = affine.load %A[%i, %j - 1, %k] : memref<?x?x?xf64>
          %16 = arith.addf %14, %a_15 : f64
          %17 = arith.mulf %constant0, %16 : f64
          %18 = arith.addf %11, %17 : f64
          %a_19 = affine.load %A[%i, %j, %k + 1] : memref<?x?x?xf64>
          %20 = arith.mulf %two, %a_5 : f64
          %21 = arith.subf %a_19, %20 : f64
          %a_22 = affine.load %A[%i, %j, %k - 1] : memref<?x?x?xf64>
          %23 = arith.addf %21, %a_22 : f64
          %24 = arith.mulf %constant0, %23 : f64
          %25 = arith.addf %18, %24 : f64
          %26 = arith.addf %25, %a_5 : f64
          affine.store %26, %B[%i, %j, %k] : memref<?x?x?xf64>
        }
      }
    }
    affine.for %i = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
      affine.for %j = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
        affine.for %k = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
          %b_30 = affine.load %B[%i, %j, %k] : memref<?x?x?xf64>
          %b_31 = affine.load %B[%i + 1, %j, %k] : memref<?x?x?xf64>
          %32 = arith.mulf %two, %b_30 : f64
          %33 = arith.subf %b_31, %32 : f64
          %b_34 = affine.load %B[%i - 1, %j, %k] : memref<?x?x?xf64>
          %35 = arith.addf %33, %b_34 : f64
          %36 = arith.mulf %constant0, %35 : f64
          %b_37 = affine.load %B[%i, %j + 1, %k] : memref<?x?x?xf64>
          %38 = arith.mulf %two, %b_30 : f64
          %39 = arith.subf %b_37, %38 : f64
          %b_40 = affine.load %B[%i, %j - 1, %k] : memref<?x?x?xf64>
          %41 = arith.addf %39, %b_40 : f64
          %42 = arith.mulf %constant0, %41 : f64
          %43 = arith.addf %36, %42 : f64
          %b_44 = affine.load %B[%i, %j, %k + 1] : memref<?x?x?xf64>
          %45 = arith.mulf %two, %b_30 : f64
          %46 = arith.subf %b_44, %45 : f64
          %b_47 = affine.load %B[%i, %j, %k - 1] : memref<?x?x?xf64>
          %48 = arith.addf %46, %b_47 : f64
          %49 = arith.mulf %constant0, %48 : f64
          %50 = arith.addf %43, %49 : f64
          %51 = arith.addf %50, %b_30 : f64
          affine.store %51, %A[%i, %j, %k] : memref<?x?x?xf64>
        }
      }
    }
  }
  return
}
