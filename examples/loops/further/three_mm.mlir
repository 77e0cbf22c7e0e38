// G = (A B) (C D) in single precision
func.func @three_mm(%A: memref<?x?xf32>, %B: memref<?x?xf32>, %C: memref<?x?xf32>, %D: memref<?x?xf32>,
                    %G: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %ni = memref.dim %A, %c0 : memref<?x?xf32>
  %nk = memref.dim %A, %c1 : memref<?x?xf32>
  %nj = memref.dim %B, %c1 : memref<?x?xf32>
  %nm = memref.dim %C, %c1 : memref<?x?xf32>
  %nl = memref.dim %D, %c1 : memref<?x?xf32>
  %E = memref.alloc(%ni, %nj) : memref<?x?xf32>
  %F = memref.alloc(%nj, %nl) : memref<?x?xf32>
  affine.for %i = 0 to %ni {
    affine.for %j = 0 to %nj {
      affine.store %zero, %E[%i, %j] : memref<?x?xf32>
      affine.for %k = 0 to %nk {
        %e_4 = affine.load %E[%i, %j] : memref<?x?xf32>
        %a_5 = affine.load %A[%i, %k] : memref<?x?xf32>
        %b_6 = affine.load %B[%k, %j] : memref<?x?xf32>
        %7 = arith.mulf %a_5, %b_6 : f32
        %8 = arith.addf %e_4, %7 : f32
        affine.store %8, %E[%i, %j] : memref<?x?xf32>
      }
    }
  }
  affine.for %i = 0 to %nj {
    affine.for %j = 0 to %nl {
      affine.store %zero, %F[%i, %j] : memref<?x?xf32>
      affine.for %k = 0 to %nm {
        %f_12 = affine.load %F[%i, %j] : memref<?x?xf32>
        %c_13 = affine.load %C[%i, %k] : memref<?x?xf32>
        %d_14 = affine.load %D[%k, %j] : memref<?x?xf32>
        %15 = arith.mulf %c_13, %d_14 : f32
        %16 = arith.addf %f_12, %15 : f32
        affine.store %16, %F[%i, %j] : memref<?x?xf32>
      }
    }
  }
  affine.for %i = 0 to %ni {
    affine.for %j = 0 to %nl {
      affine.store %zero, %G[%i, %j] : memref<?x?xf32>
      affine.for %k = 0 to %nj {
        %g_20 = affine.load %G[%i, %j] : memref<?x?xf32>
        %e_21 = affine.load %E[%i, %k] : memref<?x?xf32>
        %f_22 = affine.load %F[%k, %j] : memref<?x?xf32>
        %23 = arith.mulf %e_21, %f_22 : f32
        %24 = arith.addf %g_20, %23 : f32
        affine.store %24, %G[%i, %j] : memref<?x?xf32>
      }
    }
  }
  memref.dealloc %E : memref<?x?xf32>
  memref.dealloc %F : memref<?x?xf32>
  return
}
