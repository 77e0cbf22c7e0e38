// A gains two outer products; then x += beta * A' y + z, and w += alpha * A x
func.func @gemver(%alpha: f64, %beta: f64, %A: memref<?x?xf64>, %p: memref<?xf64>, %q: memref<?xf64>,
                  %r: memref<?xf64>, %s: memref<?xf64>, %w: memref<?xf64>, %x: memref<?xf64>, %y: memref<?xf64>,
                  %z: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %A, %c0 : memref<?x?xf64>
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %a_3 = affine.load %A[%i, %j] : memref<?x?xf64>
      %p_4 = affine.load %p[%i] : memref<?xf64>
      %q_5 = affine.load %q[%j] : memref<?xf64>
      %6 = arith.mulf %p_4, %q_5 : f64
      %7 = arith.addf %a_3, %6 : f64
      %r_8 = affine.load %r[%i] : memref<?xf64>
      %s_9 = affine.load %s[%j] : memref<?xf64>
      %10 = arith.mulf %r_8, %s_9 : f64
      %11 = arith.addf %7, %10 : f64
      affine.store %11, %A[%i, %j] : memref<?x?xf64>
    }
  }
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %x_14 = affine.load %x[%i] : memref<?xf64>
      %a_15 = affine.load %A[%j, %i] : memref<?x?xf64>
      %16 = arith.mulf %beta, %a_15 : f64
      %y_17 = affine.load %y[%j] : memref<?xf64>
      %18 = arith.mulf %16, %y_17 : f64
      %19 = arith.addf %x_14, %18 : f64
      affine.store %19, %x[%i] : memref<?xf64>
    }
  }
  affine.for %i = 0 to %n {
    %x_21 = affine.load %x[%i] : memref<?xf64>
    %z_22 = affine.load %z[%i] : memref<?xf64>
    %23 = arith.addf %x_21, %z_22 : f64
    affine.store %23, %x[%i] : memref<?xf64>
  }
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %w_26 = affine.load %w[%i] : memref<?xf64>
      %a_27 = affine.load %A[%i, %j] : memref<?x?xf64>
      %28 = arith.mulf %alpha, %a_27 : f64
      %x_29 = affine.load %x[%j] : memref<?xf64>
      %30 = arith.mulf %28, %x_29 : f64
      %31 = arith.addf %w_26, %30 : f64
      affine.store %31, %w[%i] : memref<?xf64>
    }
  }
  return
}
