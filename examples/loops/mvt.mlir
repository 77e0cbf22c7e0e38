// u += A p and v += A' q, at a fixed size
func.func @mvt(%u: memref<400xf64>, %v: memref<400xf64>, %p: memref<400xf64>, %q: memref<400xf64>,
               %A: memref<400x400xf64>) {
  affine.for %i = 0 to 400 {
    affine.for %j = 0 to 400 {
      %a = affine.load %A[%i, %j] : memref<400x400xf64>
      %pj = affine.load %p[%j] : memref<400xf64>
      %ui = affine.load %u[%i] : memref<400xf64>
      %term = arith.mulf %a, %pj : f64
      %sum = arith.addf %ui, %term : f64
      affine.store %sum, %u[%i] : memref<400xf64>
    }
  }
  affine.for %i = 0 to 400 {
    affine.for %j = 0 to 400 {
      %a = affine.load %A[%j, %i] : memref<400x400xf64>
      %qj = affine.load %q[%j] : memref<400xf64>
      %vi = affine.load %v[%i] : memref<400xf64>
      %term = arith.mulf %a, %qj : f64
      %sum = arith.addf %vi, %term : f64
      affine.store %sum, %v[%i] : memref<400xf64>
    }
  }
  return
}
