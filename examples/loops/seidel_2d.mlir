// Gauss-Seidel sweeps of a nine-point average, in place: each point needs its neighbours' new values
#last = affine_map<()[n] -> (n - 1)>
func.func @seidel_2d(%steps: index, %n: index, %A: memref<?x?xf64>) {
  %nine = arith.constant 9.0 : f64
  affine.for %t = 0 to %steps {
    affine.for %i = 1 to #last()[%n] {
      affine.for %j = 1 to #last()[%n] {
        %nw = affine.load %A[%i - 1, %j - 1] : memref<?x?xf64>
        %north = affine.load %A[%i - 1, %j] : memref<?x?xf64>
        %ne = affine.load %A[%i - 1, %j + 1] : memref<?x?xf64>
        %west = affine.load %A[%i, %j - 1] : memref<?x?xf64>
        %centre = affine.load %A[%i, %j] : memref<?x?xf64>
        %east = affine.load %A[%i, %j + 1] : memref<?x?xf64>
        %sw = affine.load %A[%i + 1, %j - 1] : memref<?x?xf64>
        %south = affine.load %A[%i + 1, %j] : memref<?x?xf64>
        %se = affine.load %A[%i + 1, %j + 1] : memref<?x?xf64>
        %s1 = arith.addf %nw, %north : f64
        %s2 = arith.addf %s1, %ne : f64
        %s3 = arith.addf %s2, %west : f64
        %s4 = arith.addf %s3, %centre : f64
        %s5 = arith.addf %s4, %east : f64
        %s6 = arith.addf %s5, %sw : f64
        %s7 = arith.addf %s6, %south : f64
        %s8 = arith.addf %s7, %se : f64
        %average = arith.divf %s8, %nine : f64
        affine.store %average, %A[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}
