// The shortest distance between each pair of nodes, in place
func.func @floyd_warshall(%path: memref<?x?xi32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %path, %c0 : memref<?x?xi32>
  affine.for %k = 0 to %n {
    affine.for %i = 0 to %n {
      affine.for %j = 0 to %n {
        %path_4 = affine.load %path[%i, %j] : memref<?x?xi32>
        %path_5 = affine.load %path[%i, %k] : memref<?x?xi32>
        %path_6 = affine.load %path[%k, %j] : memref<?x?xi32>
        %7 = arith.addi %path_5, %path_6 : i32
        %8 = arith.cmpi slt, %path_4, %7 : i32
        %9 = arith.select %8, %path_4, %7 : i32
        affine.store %9, %path[%i, %j] : memref<?x?xi32>
      }
    }
  }
  return
}
