// A 5 x 5 filter over an image
func.func @convolution(%image: memref<?x?xf32>, %weights: memref<5x5xf32>, %out: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %h = memref.dim %out, %c0 : memref<?x?xf32>
  %w = memref.dim %out, %c1 : memref<?x?xf32>
  affine.for %y = 0 to %h {
    affine.for %x = 0 to %w {
      %s_3 = affine.for %i = 0 to 5 iter_args(%s3 = %zero) -> (f32) {
        %s_4 = affine.for %j = 0 to 5 iter_args(%s4 = %s3) -> (f32) {
          %image_5 = affine.load %image[%y + %i, %x + %j] : memref<?x?xf32>
          %weights_6 = affine.load %weights[%i, %j] : memref<5x5xf32>
          %7 = arith.mulf %image_5, %weights_6 : f32
          %8 = arith.addf %s4, %7 : f32
          affine.yield %8 : f32
        }
        affine.yield %s_4 : f32
      }
      affine.store %s_3, %out[%y, %x] : memref<?x?xf32>
    }
  }
  return
}
