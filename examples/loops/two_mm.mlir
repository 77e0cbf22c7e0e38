// D = alpha * A B C + beta * D, through a temporary. The sums are carried by iter_args.
func.func @two_mm(%alpha: f64, %beta: f64, %A: memref<?x?xf64>, %B: memref<?x?xf64>, %C: memref<?x?xf64>,
                  %D: memref<?x?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %ni = memref.dim %A, %c0 : memref<?x?xf64>
  %nk = memref.dim %A, %c1 : memref<?x?xf64>
  %nj = memref.dim %B, %c1 : memref<?x?xf64>
  %nl = memref.dim %C, %c1 : memref<?x?xf64>
  %AB = memref.alloc(%ni, %nj) : memref<?x?xf64>
  affine.for %i = 0 to %ni {
    affine.for %j = 0 to %nj {
      %dot = affine.for %k = 0 to %nk iter_args(%sum = %zero) -> (f64) {
        %a = affine.load %A[%i, %k] : memref<?x?xf64>
        %b = affine.load %B[%k, %j] : memref<?x?xf64>
        %term = arith.mulf %a, %b : f64
        %next = arith.addf %sum, %term : f64
        affine.yield %next : f64
      }
      %scaled = arith.mulf %alpha, %dot : f64
      affine.store %scaled, %AB[%i, %j] : memref<?x?xf64>
    }
  }
  affine.for %i = 0 to %ni {
    affine.for %l = 0 to %nl {
      %d = affine.load %D[%i, %l] : memref<?x?xf64>
      %start = arith.mulf %d, %beta : f64
      %dot = affine.for %j = 0 to %nj iter_args(%sum = %start) -> (f64) {
        %ab = affine.load %AB[%i, %j] : memref<?x?xf64>
        %c = affine.load %C[%j, %l] : memref<?x?xf64>
        %term = arith.mulf %ab, %c : f64
        %next = arith.addf %sum, %term : f64
        affine.yield %next : f64
      }
      affine.store %dot, %D[%i, %l] : memref<?x?xf64>
    }
  }
  memref.dealloc %AB : memref<?x?xf64>
  return
}
