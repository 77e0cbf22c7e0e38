// Multiplies each row of a three-dimensional array by a matrix in place, through a row of scratch, at a fixed size
func.func @doitgen(%A: memref<50x40x60xf64>, %C: memref<60x60xf64>) {
  %zero = arith.constant 0.0 : f64
  %row = memref.alloca() : memref<60xf64>
  affine.for %r = 0 to 50 {
    affine.for %q = 0 to 40 {
      affine.for %p = 0 to 60 {
        affine.store %zero, %row[%p] : memref<60xf64>
        affine.for %s = 0 to 60 {
          %a = affine.load %A[%r, %q, %s] : memref<50x40x60xf64>
          %c = affine.load %C[%s, %p] : memref<60x60xf64>
          %old = affine.load %row[%p] : memref<60xf64>
          %term = arith.mulf %a, %c : f64
          %sum = arith.addf %old, %term : f64
          affine.store %sum, %row[%p] : memref<60xf64>
        }
      }
      affine.for %p = 0 to 60 {
        %sum = affine.load %row[%p] : memref<60xf64>
        affine.store %sum, %A[%r, %q, %p] : memref<50x40x60xf64>
      }
    }
  }
  return
}
