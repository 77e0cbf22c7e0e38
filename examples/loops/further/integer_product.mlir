// C = A B' on integers
func.func @integer_product(%A: memref<?x?xi32>, %B: memref<?x?xi32>, %C: memref<?x?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %n = memref.dim %A, %c0 : memref<?x?xi32>
  %p = memref.dim %A, %c1 : memref<?x?xi32>
  %m = memref.dim %B, %c0 : memref<?x?xi32>
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %m {
      %s_3 = affine.for %k = 0 to %p iter_args(%s3 = %zero) -> (i32) {
        %a_4 = affine.load %A[%i, %k] : memref<?x?xi32>
        %b_5 = affine.load %B[%j, %k] : memref<?x?xi32>
        %6 = arith.muli %a_4, %b_5 : i32
        %7 = arith.addi %s3, %6 : i32
        affine.yield %7 : i32
      }
      affine.store %s_3, %C[%i, %j] : memref<?x?xi32>
    }
  }
  return
}
