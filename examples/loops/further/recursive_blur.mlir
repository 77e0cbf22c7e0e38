// A second-order recursive filter along each row, and then down each column
func.func @recursive_blur(%image: memref<?x?xf32>, %rows: memref<?x?xf32>, %out: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %constant1 = arith.constant 0.25 : f32
  %h = memref.dim %image, %c0 : memref<?x?xf32>
  %w = memref.dim %image, %c1 : memref<?x?xf32>
  affine.for %y = 0 to %h {
    %last_2, %before_2 = affine.for %x = 0 to %w iter_args(%last2 = %zero, %before2 = %zero) -> (f32, f32) {
      %image_3 = affine.load %image[%y, %x] : memref<?x?xf32>
      %4 = arith.mulf %constant1, %image_3 : f32
      %5 = arith.addf %4, %last2 : f32
      %6 = arith.mulf %constant1, %before2 : f32
      %7 = arith.subf %5, %6 : f32
      affine.store %7, %rows[%y, %x] : memref<?x?xf32>
      affine.yield %7, %last2 : f32, f32
    }
  }
  affine.for %x = 0 to %w {
    %last_9, %before_9 = affine.for %y = 0 to %h iter_args(%last9 = %zero, %before9 = %zero) -> (f32, f32) {
      %rows_10 = affine.load %rows[%y, %x] : memref<?x?xf32>
      %11 = arith.mulf %constant1, %rows_10 : f32
      %12 = arith.addf %11, %last9 : f32
      %13 = arith.mulf %constant1, %before9 : f32
      %14 = arith.subf %12, %13 : f32
      affine.store %14, %out[%y, %x] : memref<?x?xf32>
      affine.yield %14, %last9 : f32, f32
    }
  }
  return
}
