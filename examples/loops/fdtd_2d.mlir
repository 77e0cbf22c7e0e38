// Time steps of an electromagnetic field on a staggered grid, driven along its first row
#last = affine_map<()[n] -> (n - 1)>
func.func @fdtd_2d(%ex: memref<?x?xf64>, %ey: memref<?x?xf64>, %hz: memref<?x?xf64>, %source: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %electric = arith.constant 0.5 : f64
  %magnetic = arith.constant 0.7 : f64
  %steps = memref.dim %source, %c0 : memref<?xf64>
  %nx = memref.dim %hz, %c0 : memref<?x?xf64>
  %ny = memref.dim %hz, %c1 : memref<?x?xf64>
  affine.for %t = 0 to %steps {
    affine.for %j = 0 to %ny {
      %drive = affine.load %source[%t] : memref<?xf64>
      affine.store %drive, %ey[0, %j] : memref<?x?xf64>
    }
    affine.for %i = 1 to %nx {
      affine.for %j = 0 to %ny {
        %here = affine.load %hz[%i, %j] : memref<?x?xf64>
        %above = affine.load %hz[%i - 1, %j] : memref<?x?xf64>
        %old = affine.load %ey[%i, %j] : memref<?x?xf64>
        %slope = arith.subf %here, %above : f64
        %change = arith.mulf %electric, %slope : f64
        %new = arith.subf %old, %change : f64
        affine.store %new, %ey[%i, %j] : memref<?x?xf64>
      }
    }
    affine.for %i = 0 to %nx {
      affine.for %j = 1 to %ny {
        %here = affine.load %hz[%i, %j] : memref<?x?xf64>
        %left = affine.load %hz[%i, %j - 1] : memref<?x?xf64>
        %old = affine.load %ex[%i, %j] : memref<?x?xf64>
        %slope = arith.subf %here, %left : f64
        %change = arith.mulf %electric, %slope : f64
        %new = arith.subf %old, %change : f64
        affine.store %new, %ex[%i, %j] : memref<?x?xf64>
      }
    }
    affine.for %i = 0 to #last()[%nx] {
      affine.for %j = 0 to #last()[%ny] {
        %right = affine.load %ex[%i, %j + 1] : memref<?x?xf64>
        %left = affine.load %ex[%i, %j] : memref<?x?xf64>
        %below = affine.load %ey[%i + 1, %j] : memref<?x?xf64>
        %above = affine.load %ey[%i, %j] : memref<?x?xf64>
        %old = affine.load %hz[%i, %j] : memref<?x?xf64>
        %across = arith.subf %right, %left : f64
        %partial = arith.addf %across, %below : f64
        %curl = arith.subf %partial, %above : f64
        %change = arith.mulf %magnetic, %curl : f64
        %new = arith.subf %old, %change : f64
        affine.store %new, %hz[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}
