// The most pairs that each stretch of a sequence can fold into. Row n - 1 - r is filled in round r
func.func @nussinov(%bases: memref<?xi32>, %best: memref<?x?xi32>) {
  %c0 = arith.constant 0 : index
  %constant0 = arith.constant 3 : i32
  %one = arith.constant 1 : i32
  %zero = arith.constant 0 : i32
  %n = memref.dim %bases, %c0 : memref<?xi32>
  affine.for %r = 0 to %n {
    affine.for %j = affine_map<(r)[n] -> (n - r)>(%r)[%n] to %n {
      %best_3 = affine.load %best[symbol(%n) - 1 - %r, %j] : memref<?x?xi32>
      %best_4 = affine.load %best[symbol(%n) - 1 - %r, %j - 1] : memref<?x?xi32>
      %5 = arith.maxsi %best_3, %best_4 : i32
      affine.store %5, %best[symbol(%n) - 1 - %r, %j] : memref<?x?xi32>
      %best_6 = affine.load %best[symbol(%n) - 1 - %r, %j] : memref<?x?xi32>
      %best_7 = affine.load %best[symbol(%n) - %r, %j] : memref<?x?xi32>
      %8 = arith.maxsi %best_6, %best_7 : i32
      affine.store %8, %best[symbol(%n) - 1 - %r, %j] : memref<?x?xi32>
      affine.if affine_set<(j, r)[n] : (j + r - n - 1 >= 0)>(%j, %r)[%n] {
        %best_9 = affine.load %best[symbol(%n) - 1 - %r, %j] : memref<?x?xi32>
        %best_10 = affine.load %best[symbol(%n) - %r, %j - 1] : memref<?x?xi32>
        %bases_11 = affine.load %bases[symbol(%n) - 1 - %r] : memref<?xi32>
        %bases_12 = affine.load %bases[%j] : memref<?xi32>
        %13 = arith.addi %bases_11, %bases_12 : i32
        %14 = arith.cmpi eq, %13, %constant0 : i32
        %15 = arith.select %14, %one, %zero : i32
        %16 = arith.addi %best_10, %15 : i32
        %17 = arith.maxsi %best_9, %16 : i32
        affine.store %17, %best[symbol(%n) - 1 - %r, %j] : memref<?x?xi32>
      }
      affine.for %k = affine_map<(r)[n] -> (n - r)>(%r)[%n] to affine_map<(j) -> (j)>(%j) {
        %best_19 = affine.load %best[symbol(%n) - 1 - %r, %j] : memref<?x?xi32>
        %best_20 = affine.load %best[symbol(%n) - 1 - %r, %k] : memref<?x?xi32>
        %best_21 = affine.load %best[%k + 1, %j] : memref<?x?xi32>
        %22 = arith.addi %best_20, %best_21 : i32
        %23 = arith.maxsi %best_19, %22 : i32
        affine.store %23, %best[symbol(%n) - 1 - %r, %j] : memref<?x?xi32>
      }
    }
  }
  return
}
