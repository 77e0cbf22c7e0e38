// Sweeps of a five-point average, from A to B and back
#last = affine_map<()[n] -> (n - 1)>
func.func @jacobi_2d(%steps: index, %n: index, %A: memref<?x?xf64>, %B: memref<?x?xf64>) {
  %fifth = arith.constant 0.2 : f64
  affine.for %t = 0 to %steps {
    affine.for %i = 1 to #last()[%n] {
      affine.for %j = 1 to #last()[%n] {
        %centre = affine.load %A[%i, %j] : memref<?x?xf64>
        %west = affine.load %A[%i, %j - 1] : memref<?x?xf64>
        %east = affine.load %A[%i, %j + 1] : memref<?x?xf64>
        %south = affine.load %A[%i + 1, %j] : memref<?x?xf64>
        %north = affine.load %A[%i - 1, %j] : memref<?x?xf64>
        %s1 = arith.addf %centre, %west : f64
        %s2 = arith.addf %s1, %east : f64
        %s3 = arith.addf %s2, %south : f64
        %s4 = arith.addf %s3, %north : f64
        %average = arith.mulf %s4, %fifth : f64
        affine.store %average, %B[%i, %j] : memref<?x?xf64>
      }
    }
    affine.for %i = 1 to #last()[%n] {
      affine.for %j = 1 to #last()[%n] {
        %centre = affine.load %B[%i, %j] : memref<?x?xf64>
        %west = affine.load %B[%i, %j - 1] : memref<?x?xf64>
        %east = affine.load %B[%i, %j + 1] : memref<?x?xf64>
        %south = affine.load %B[%i + 1, %j] : memref<?x?xf64>
        %north = affine.load %B[%i - 1, %j] : memref<?x?xf64>
        %s1 = arith.addf %centre, %west : f64
        %s2 = arith.addf %s1, %east : f64
        %s3 = arith.addf %s2, %south : f64
        %s4 = arith.addf %s3, %north : f64
        %average = arith.mulf %s4, %fifth : f64
        affine.store %average, %A[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}
