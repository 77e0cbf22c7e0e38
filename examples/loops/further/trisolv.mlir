// Solves L x = b, where L is lower triangular
func.func @trisolv(%L: memref<?x?xf64>, %x: memref<?xf64>, %b: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %L, %c0 : memref<?x?xf64>
  affine.for %i = 0 to %n {
    %b_2 = affine.load %b[%i] : memref<?xf64>
    affine.store %b_2, %x[%i] : memref<?xf64>
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      %x_4 = affine.load %x[%i] : memref<?xf64>
      %l_5 = affine.load %L[%i, %j] : memref<?x?xf64>
      %x_6 = affine.load %x[%j] : memref<?xf64>
      %7 = arith.mulf %l_5, %x_6 : f64
      %8 = arith.subf %x_4, %7 : f64
      affine.store %8, %x[%i] : memref<?xf64>
    }
    %x_9 = affine.load %x[%i] : memref<?xf64>
    %l_10 = affine.load %L[%i, %i] : memref<?x?xf64>
    %11 = arith.divf %x_9, %l_10 : f64
    affine.store %11, %x[%i] : memref<?xf64>
  }
  return
}
