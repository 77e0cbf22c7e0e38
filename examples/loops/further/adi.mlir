// Implicit heat steps: a tridiagonal solve down each column, and then along each row
func.func @adi(%steps: index, %u: memref<?x?xf64>, %v: memref<?x?xf64>, %p: memref<?x?xf64>, %q: memref<?x?xf64>) {
  %c0 = arith.constant 0 : index
  %constant0 = arith.constant 0.5 : f64
  %one = arith.constant 1.0 : f64
  %zero = arith.constant 0.0 : f64
  %two = arith.constant 2.0 : f64
  %constant4 = arith.constant 0.25 : f64
  %n = memref.dim %u, %c0 : memref<?x?xf64>
  %1 = arith.negf %constant0 : f64
  affine.for %t = 0 to %steps {
    affine.for %i = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
      affine.store %one, %v[0, %i] : memref<?x?xf64>
      affine.store %zero, %p[%i, 0] : memref<?x?xf64>
      affine.store %one, %q[%i, 0] : memref<?x?xf64>
      affine.for %j = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
        %p_5 = affine.load %p[%i, %j - 1] : memref<?x?xf64>
        %6 = arith.mulf %1, %p_5 : f64
        %7 = arith.addf %6, %two : f64
        %8 = arith.divf %constant0, %7 : f64
        affine.store %8, %p[%i, %j] : memref<?x?xf64>
        %u_9 = affine.load %u[%j, %i - 1] : memref<?x?xf64>
        %10 = arith.mulf %constant4, %u_9 : f64
        %u_11 = affine.load %u[%j, %i] : memref<?x?xf64>
        %12 = arith.mulf %constant0, %u_11 : f64
        %13 = arith.addf %10, %12 : f64
        %u_14 = affine.load %u[%j, %i + 1] : memref<?x?xf64>
        %15 = arith.mulf %constant4, %u_14 : f64
        %16 = arith.addf %13, %15 : f64
        %q_17 = affine.load %q[%i, %j - 1] : memref<?x?xf64>
        %18 = arith.mulf %1, %q_17 : f64
        %19 = arith.subf %16, %18 : f64
        %20 = arith.divf %19, %7 : f64
        affine.store %20, %q[%i, %j] : memref<?x?xf64>
      }
      affine.store %one, %v[symbol(%n) - 1, %i] : memref<?x?xf64>
      affine.for %j = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
        %p_22 = affine.load %p[%i, symbol(%n) - 1 - %j] : memref<?x?xf64>
        %v_23 = affine.load %v[symbol(%n) - %j, %i] : memref<?x?xf64>
        %24 = arith.mulf %p_22, %v_23 : f64
        %q_25 = affine.load %q[%i, symbol(%n) - 1 - %j] : memref<?x?xf64>
        %26 = arith.addf %24, %q_25 : f64
        affine.store %26, %v[symbol(%n) - 1 - %j, %i] : memref<?x?xf64>
      }
    }
    affine.for %i = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
      affine.store %one, %u[%i, 0] : memref<?x?xf64>
      affine.store %zero, %p[%i, 0] : memref<?x?xf64>
      affine.store %one, %q[%i, 0] : memref<?x?xf64>
      affine.for %j = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
        %p_29 = affine.load %p[%i, %j - 1] : memref<?x?xf64>
        %30 = arith.mulf %1, %p_29 : f64
        %31 = arith.addf %30, %two : f64
        %32 = arith.divf %constant0, %31 : f64
        affine.store %32, %p[%i, %j] : memref<?x?xf64>
        %v_33 = affine.load %v[%i - 1, %j] : memref<?x?xf64>
        %34 = arith.mulf %constant4, %v_33 : f64
        %v_35 = affine.load %v[%i, %j] : memref<?x?xf64>
        %36 = arith.mulf %constant0, %v_35 : f64
        %37 = arith.addf %34, %36 : f64
        %v_38 = affine.load %v[%i + 1, %j] : memref<?x?xf64>
        %39 = arith.mulf %constant4, %v_38 : f64
        %40 = arith.addf %37, %39 : f64
        %q_41 = affine.load %q[%i, %j - 1] : memref<?x?xf64>
        %42 = arith.mulf %1, %q_41 : f64
        %43 = arith.subf %40, %42 : f64
        %44 = arith.divf %43, %31 : f64
        affine.store %44, %q[%i, %j] : memref<?x?xf64>
      }
      affine.store %one, %u[%i, symbol(%n) - 1] : memref<?x?xf64>
      affine.for %j = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
        %p_46 = affine.load %p[%i, symbol(%n) - 1 - %j] : memref<?x?xf64>
        %u_47 = affine.load %u[%i, symbol(%n) - %j] : memref<?x?xf64>
        %48 = arith.mulf %p_46, %u_47 : f64
        %q_49 = affine.load %q[%i, symbol(%n) - 1 - %j] : memref<?x?xf64>
        %50 = arith.addf %48, %q_49 : f64
        affine.store %50, %u[%i, symbol(%n) - 1 - %j] : memref<?x?xf64>
      }
    }
  }
  return
}
